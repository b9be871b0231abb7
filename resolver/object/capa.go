package object

import (
	"maps"

	"github.com/credbroker/credbroker/resolver/internal/strict"
)

// fromCAPA rewrites the spec of one of CAPA's identities as ours, with the
// meaning that CAPA's code gives it.
func fromCAPA(spec any, secretNamespace string) any {
	fields, ok := spec.(map[string]any)
	if !ok {
		return spec
	}
	fields = maps.Clone(fields)
	if fields["inlinePolicy"] == "" {
		delete(fields, "inlinePolicy")
	}
	switch name := fields["secretRef"].(type) {
	case string, strict.Unquoted:
		fields["secretRef"] = map[string]any{"name": name, "namespace": secretNamespace}
	}
	if allowed, ok := fields["allowedNamespaces"].(map[string]any); ok && decodesToZero(allowed) {
		fields["allowedNamespaces"] = map[string]any{}
	}
	return fields
}

// decodesToZero reports whether CAPA would read allowed as its struct's zero
// value, which it takes to mean every namespace.
func decodesToZero(allowed map[string]any) bool {
	for key, value := range allowed {
		selector, isMap := value.(map[string]any)
		switch {
		case (key == "list" || key == "selector") && value == nil:
		case key == "selector" && isMap:
			for term, v := range selector {
				if v != nil || term != "matchLabels" && term != "matchExpressions" {
					return false
				}
			}
		default:
			return false
		}
	}
	return true
}
