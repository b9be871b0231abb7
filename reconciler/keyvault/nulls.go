package keyvault

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/lastapplied"
)

// limitingFields are those without which a new vault admits more.
var limitingFields = []string{"networkAcls", "bypass", "publicNetworkAccess", "applicationId", "applicationIdFromConfig", "enableRbacAuthorization", "enablePurgeProtection"}

// appliedNull returns one of limitingFields that was null in the manifest, if any. The CRD cannot
// refuse it, because client-side kubectl apply does not send nulls.
func appliedNull(kv *v1alpha1.KeyVault) string {
	spec, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&kv.Spec) // It was decoded from the API.
	return nullIn(lastapplied.Spec(kv, spec))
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
