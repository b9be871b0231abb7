package keyvault

import (
	"fmt"

	"k8s.io/utils/ptr"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// The limits on a spec, of which the first three are above Azure's own. They are not
// in the schema, which would then refuse changes to objects that are already stored.
const (
	maxPermissions         = 64 // in one list
	maxIPRules             = 2000
	maxVirtualNetworkRules = 400
	maxConfigMaps          = 64
)

// exceededLimit describes the first limit that properties exceed, if any.
func exceededLimit(p *v1alpha1.KeyVaultProperties) string {
	describe := func(field string, length, limit int) string {
		return fmt.Sprintf("spec.properties.%s has %d items, and the limit is %d.", field, length, limit)
	}
	for i, policy := range p.AccessPolicies {
		lists := [][]string{policy.Permissions.Certificates, policy.Permissions.Keys, policy.Permissions.Secrets, policy.Permissions.Storage}
		for j, name := range []string{"certificates", "keys", "secrets", "storage"} {
			if len(lists[j]) > maxPermissions {
				return describe(fmt.Sprintf("accessPolicies[%d].permissions.%s", i, name), len(lists[j]), maxPermissions)
			}
		}
	}
	switch firewall, configMaps := ptr.Deref(p.NetworkACLs, v1alpha1.KeyVaultNetworkACLs{}), len(configFields(p)); {
	case len(firewall.IPRules) > maxIPRules:
		return describe("networkAcls.ipRules", len(firewall.IPRules), maxIPRules)
	case len(firewall.VirtualNetworkRules) > maxVirtualNetworkRules:
		return describe("networkAcls.virtualNetworkRules", len(firewall.VirtualNetworkRules), maxVirtualNetworkRules)
	case configMaps > maxConfigMaps:
		return fmt.Sprintf("spec.properties names %d ConfigMaps, and the limit is %d.", configMaps, maxConfigMaps)
	default:
		return ""
	}
}
