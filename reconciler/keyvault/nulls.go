package keyvault

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/lastapplied"
)

// limitingFields are those without which a new vault admits more.
var limitingFields = append([]string{"networkAcls", "bypass", "publicNetworkAccess", "enableRbacAuthorization", "enablePurgeProtection"}, policyFields...)

// policyFields are those without which an access policy admits more, also in a live vault.
var policyFields = []string{"applicationId", "applicationIdFromConfig"}

// appliedNull returns one of fields that was null in the manifest, if any. The CRD cannot
// refuse it, because client-side kubectl apply does not send nulls.
func appliedNull(kv *v1alpha1.KeyVault, fields []string) string {
	spec, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&kv.Spec) // It was decoded from the API.
	return nullIn(lastapplied.Spec(kv, spec), fields)
}

func nullIn(value any, fields []string) string {
	children, _ := value.([]any)
	object, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if object[key] == nil && slices.Contains(fields, key) {
			return key
		}
		children = append(children, object[key])
	}
	for _, child := range children {
		if key := nullIn(child, fields); key != "" {
			return key
		}
	}
	return ""
}
