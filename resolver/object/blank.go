package object

import "github.com/credbroker/credbroker/resolver/internal/strict"

// decodeSpec fills spec from raw, and starts o's Problems.
//
// A null is what a template leaves of a value that is not set. Where leaving the field out would give
// more, a null is a problem, and is not read as absent.
func decodeSpec(o *Object, raw, spec any) {
	o.Problems = strict.Decode(raw, "spec", spec)
	fields, _ := raw.(map[string]any)
	for _, key := range []string{"inlinePolicy", "policyARNs", "durationSeconds", "tags", "sourceIdentityRef", "secretRef", "explainOnly", "awsSession", "loginsOnly"} {
		if value, given := fields[key]; given {
			RefuseNulls(&o.Problems, "spec."+key, value)
		}
	}
	for _, key := range []string{"allowedNamespaces", "namespaces"} {
		set, _ := fields[key].(map[string]any)
		// With no term, a selector matches nothing.
		if selector, _ := set["selector"].(map[string]any); selector["matchLabels"] != nil || selector["matchExpressions"] != nil {
			RefuseNulls(&o.Problems, "spec."+key+".selector", selector)
		}
	}
}

// RefuseNulls adds a problem for each null in value, which is at path.
func RefuseNulls(problems *Problems, path string, value any) {
	strict.Walk(path, value, func(path string, value any) {
		if value == nil {
			problems.Add(path, isBlank)
		}
	})
}

const isBlank = "is blank: fill it in, or remove it"
