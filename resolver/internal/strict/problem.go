package strict

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Problem is something wrong with one field. It never quotes a secret value.
type Problem struct {
	Field, Message string
	// Temporary says that the field could not be read yet, and may well be right.
	Temporary bool
	// undecoded says that Decode left the field empty, so checks of its value would mislead.
	undecoded bool
}

func (p Problem) String() string { return strings.TrimSpace(p.Field + " " + p.Message) }

// Problems is a list of problems.
type Problems []Problem

// maxProblems bounds what one object keeps, since a problem is many times larger than its cause.
const maxProblems = 50

// Add appends a problem, unless the list is full or field could not be decoded. The message
// continues a sentence that field begins.
func (ps *Problems) Add(field, format string, args ...any) {
	explains := func(p Problem) bool { return p.undecoded && isWithin(field, p.Field) }
	if !ps.IsFull() && !slices.ContainsFunc(*ps, explains) {
		*ps = append(*ps, Problem{Field: field, Message: fmt.Sprintf(format, args...)})
	}
}

// IsFull reports whether there may be more problems than are listed.
func (ps Problems) IsFull() bool { return len(ps) >= maxProblems }

// MayEnd reports whether the problems are all temporary. It is true if there are none.
func (ps Problems) MayEnd() bool {
	return !slices.ContainsFunc(ps, func(p Problem) bool { return !p.Temporary })
}

// FieldPath returns the path of a key under parent. A key is a user's text, so
// an unusual one is quoted.
func FieldPath(parent, key string) string {
	if len(key) > 253 || strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		key = fmt.Sprintf("%+.64q", key)
	}
	if parent == "" {
		return key
	}
	return parent + "." + key
}

// ItemPath returns the path of a list's item.
func ItemPath(parent string, i int) string { return fmt.Sprintf("%s[%d]", parent, i) }

// isWithin reports whether path is parent, or one of its keys or items at any depth.
func isWithin(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Walk visits, in order, all that is neither a map nor a list in value, which is at path.
func Walk(path string, value any, visit func(path string, value any)) {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			Walk(FieldPath(path, key), value[key], visit)
		}
	case []any:
		for i, item := range value {
			Walk(ItemPath(path, i), item, visit)
		}
	default:
		visit(path, value)
	}
}
