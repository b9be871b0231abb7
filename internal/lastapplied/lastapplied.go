// Package lastapplied recovers the nulls that kubectl apply leaves out of an object.
//
// An unset template value renders as a null. kubectl does not send it, so the API server cannot
// tell it from a field that was left out on purpose. kubectl's annotation still has it.
package lastapplied

import (
	"encoding/json"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Spec returns an object's spec, as decoded from JSON, with a null for each key that was applied as
// null and is still absent. It does not change spec.
func Spec(meta metav1.Object, spec any) any {
	annotation := meta.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	var applied struct{ Spec any }
	if !strings.Contains(annotation, "null") || json.Unmarshal([]byte(annotation), &applied) != nil {
		return spec
	}
	return withNulls(spec, applied.Spec)
}

func withNulls(stored, applied any) any {
	switch stored := stored.(type) {
	case map[string]any:
		written, _ := applied.(map[string]any)
		merged := maps.Clone(stored)
		for key, value := range written {
			if kept, ok := stored[key]; ok || value == nil {
				merged[key] = withNulls(kept, value)
			}
		}
		return merged
	case []any:
		written, _ := applied.([]any)
		if len(written) != len(stored) { // Something else has written it since.
			return stored
		}
		merged := make([]any, len(stored))
		for i := range stored {
			merged[i] = withNulls(stored[i], written[i])
		}
		return merged
	}
	return stored
}
