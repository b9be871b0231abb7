// Package text turns the bytes of a file or a Secret into text, and makes text safe to print.
package text

import (
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode removes a byte order mark from data and, if it is UTF-16's, converts the rest
// to UTF-8. Data with no mark is not changed.
func Decode(data []byte) []byte {
	decoded, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // These decoders never fail.
	return decoded
}

// Printable spells out whatever a terminal would act on, line breaks included.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
