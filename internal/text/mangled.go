package text

import (
	"encoding/base64"
	"regexp"
	"strings"
)

var (
	quoted = regexp.MustCompile(`^(".*"|'.*')$`)
	// unfilled matches the placeholders of shells, templates and the tools that fetch secrets.
	unfilled = regexp.MustCompile(`\$\{\w+(:?[-=?][^}]*)?\}|\$\(\w+\)|\{\{.*\}\}|^\$[A-Z][A-Z_0-9]+$|^<.+>$|^ENC\[|^vault:|^(op|ref\+\w+)://`)
)

// minEncoded is a length at which no random secret decodes to text by chance.
const minEncoded = 24

// Mangled says how a tool seems to have changed a value, or returns "". The result continues a
// sentence that the value's name begins, and quotes nothing. It is a guess, so it explains a refusal
// and must never cause one.
func Mangled(value string) string {
	switch value = strings.TrimSpace(value); {
	case quoted.MatchString(value):
		return "has quotes around it, which kustomize and kubectl keep from a .env file: remove them"
	case unfilled.MatchString(value):
		return "is a placeholder that was not filled in: render the manifests first"
	}
	decoded, err := base64.StdEncoding.DecodeString(value)
	if err == nil && len(value) >= minEncoded && !strings.ContainsFunc(strings.TrimSpace(string(decoded)), func(r rune) bool { return r < ' ' || r > '~' }) {
		return "is base64 of other text: encode it once under data, and not at all under stringData"
	}
	return ""
}
