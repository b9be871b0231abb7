package text

import (
	"strconv"
	"strings"
	"unicode"
)

// Printable spells out whatever a terminal would act on, line breaks included.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
