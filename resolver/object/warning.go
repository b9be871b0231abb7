package object

import "fmt"

// The codes of warnings. Each is permanent, and is listed in docs/reference/check.md.
const (
	CodeAllNamespaces      = "all-namespaces"
	CodeDurationCut        = "duration-cut"
	CodeInvalidExpiry      = "invalid-expiry"
	CodeSTSWillRefuse      = "sts-will-refuse"
	CodeLiteralPlaceholder = "literal-placeholder"
	CodeNoEffect           = "no-effect"
	CodeMisplacedKey       = "misplaced-key"
	CodeRolesBesideAWS     = "roles-beside-aws"
	CodeUnknownKey         = "unknown-key"
	CodeWrongPartition     = "wrong-partition"
)

// Warning is a likely mistake that leaves an object usable. Message continues a sentence that
// Field begins.
type Warning struct {
	Code, Field, Message string
}

func (o *Object) warn(code, field, format string, args ...any) {
	o.Warnings = append(o.Warnings, Warning{Code: code, Field: field, Message: fmt.Sprintf(format, args...)})
}
