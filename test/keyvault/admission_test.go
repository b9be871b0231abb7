package keyvault_test

import (
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestBadInputIsRefusedAtAdmission(t *testing.T) {
	t.Parallel()
	cluster := kubetest.Shared(t)
	good := `{apiVersion: credbroker.dev/v1alpha1, kind: KeyVault, metadata: {namespace: ` + cluster.Namespace(t, "admission") + `, name: good},
  spec: {location: westus, owner: {name: group}, tags: {a: b}, properties: {sku: {name: standard}, createMode: default}}}`
	cluster.Apply(t, good)
	for _, c := range []struct{ old, new, want string }{
		{"name: good", "name: a.b", "set spec.azureName"},
		{"name: good", "name: a-name-that-is-much-too-long", "set spec.azureName"},
		{"name: good},\n  spec: {", "name: a.b}, spec: {azureName: Fine-1, ", ""},
		{"name: good},\n  spec: {", "name: b}, spec: {azureName: two--hyphens, ", "spec.azureName"},
		{"name: good},\n  spec: {", "name: b}, spec: {azureName: 1digit, ", "spec.azureName"},
		{"name: good},\n  spec: {", "name: b}, spec: {azureName: hyphen-, ", "spec.azureName"},
		{"spec: {", "spec: {azureName: good, ", ""},
		{"spec: {", "spec: {azureName: other, ", "spec.azureName is immutable"},
		{"westus", "eastus", "spec.location is immutable"},
		{"{name: group}", "{name: other}", "spec.owner is immutable"},
		{"{name: group}", "{name: group, armId: /subscriptions/s/resourceGroups/g}", "exactly one"},
		{"{name: group}", "{armId: rg}", "spec.owner.armId"},
		{"createMode: default", "createMode: purge", "spec.properties.createMode"},
		{"createMode: default", "softDeleteRetentionInDays: 6", "softDeleteRetentionInDays"},
		{"createMode: default", "softDeleteRetentionInDays: 91", "softDeleteRetentionInDays"},
		{"createMode: default", "enableSoftDelete: false", "soft delete"},
		{"createMode: default", "publicNetworkAccess: SecuredByPerimeter", ""},
		{"createMode: default", "accessPolicies: [{permissions: {}}]", "exactly one of objectId"},
		{"createMode: default", "accessPolicies: [{objectId: a, objectIdFromConfig: {name: a, key: b}, permissions: {}}]", "exactly one of objectId"},
		{"createMode: default", "tenantIdFromConfig: {name: ../a, key: b}", "tenantIdFromConfig.name"},
		{"createMode: default", "accessPolicies: [{objectId: a, applicationId: '', permissions: {}}]", "applicationId"},
		{"tags: {a: b}", "networkAcls: {defaultAction: Deny}", "has a key that is not one of"},
		{"{a: b}", "{CredBroker.dev-Disposable: 'true'}", "belong to the reconciler"},
		{"{a: b}", "{app.kubernetes.io/name: b}", "slash"},
		{"{a: b}", "{a: " + strings.Repeat("b", 257) + "}", "spec.tags"},
	} {
		err := cluster.TryApply(t, strings.Replace(good, c.old, c.new, 1))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %q", c.new, err, c.want)
		}
	}
}
