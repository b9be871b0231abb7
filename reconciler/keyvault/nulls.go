package keyvault

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// limitingFields are those without which a new vault admits more.
var limitingFields = []string{"networkAcls", "bypass", "publicNetworkAccess", "applicationId", "applicationIdFromConfig", "enableRbacAuthorization", "enablePurgeProtection"}

// appliedNull returns one of limitingFields that was null in the manifest, if any. The CRD cannot
// refuse it, because client-side kubectl apply removes nulls, and keeps them only in its annotation.
func appliedNull(kv *v1alpha1.KeyVault) string {
	var applied struct{ Spec struct{ Properties any } }
	_ = json.Unmarshal([]byte(kv.Annotations[corev1.LastAppliedConfigAnnotation]), &applied) // Other tools write none.
	return nullIn(applied.Spec.Properties)
}

func nullIn(value any) string {
	children, _ := value.([]any)
	object, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if object[key] == nil && slices.Contains(limitingFields, key) {
			return key
		}
		children = append(children, object[key])
	}
	for _, child := range children {
		if key := nullIn(child); key != "" {
			return key
		}
	}
	return ""
}
