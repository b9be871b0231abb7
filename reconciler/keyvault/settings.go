package keyvault

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// settings are what a PUT writes. It replaces all of them at once.
type settings struct {
	location   string
	tags       map[string]*string
	properties armkeyvault.VaultProperties
}

func settingsOf(live *armkeyvault.Vault) settings {
	s := settings{valueOf(live.Location), live.Tags, *live.Properties}
	if s.properties.AccessPolicies == nil {
		s.properties.AccessPolicies = []*armkeyvault.AccessPolicyEntry{} // A PUT needs the list.
	}
	return s
}

func (s settings) withTags(tags map[string]*string) settings {
	s.tags = tags
	return s
}

// settings returns the settings that the vault should have. A live vault keeps whatever Azure
// cannot change and whatever the spec omits, so an omission never opens or locks the vault.
func (g goal) settings(live *armkeyvault.Vault) settings {
	spec, off := g.properties, g.explicitFalse
	tags, kept := map[string]*string{creatorTag: &g.owner}, armkeyvault.VaultProperties{TenantID: &g.tenantID}
	if live != nil {
		tags, kept = live.Tags, *live.Properties
	} else if spec.NetworkACLs != nil {
		kept.NetworkACLs = &armkeyvault.NetworkRuleSet{DefaultAction: new(armkeyvault.NetworkRuleActionDeny)}
	}
	// Add each new property to normalized in drift.go too, or a change to it never causes an update.
	p := armkeyvault.VaultProperties{
		TenantID:                     cmp.Or(optional(spec.TenantID), kept.TenantID),
		SKU:                          &armkeyvault.SKU{Family: new(armkeyvault.SKUFamilyA), Name: new(armkeyvault.SKUName(spec.SKU.Name))},
		EnableRbacAuthorization:      switchValue(spec.EnableRBACAuthorization, off.rbac, kept.EnableRbacAuthorization),
		EnabledForDeployment:         switchValue(spec.EnabledForDeployment, off.deployment, kept.EnabledForDeployment),
		EnabledForDiskEncryption:     switchValue(spec.EnabledForDiskEncryption, off.diskEncryption, kept.EnabledForDiskEncryption),
		EnabledForTemplateDeployment: switchValue(spec.EnabledForTemplateDeployment, off.templateDeployment, kept.EnabledForTemplateDeployment),
		EnableSoftDelete:             new(true),
		EnablePurgeProtection:        optional(valueOf(spec.EnablePurgeProtection) || valueOf(kept.EnablePurgeProtection)), // Azure refuses false.
		SoftDeleteRetentionInDays:    cmp.Or(kept.SoftDeleteRetentionInDays, spec.SoftDeleteRetentionInDays),
		NetworkACLs:                  firewall(spec.NetworkACLs, kept.NetworkACLs),
		PublicNetworkAccess:          cmp.Or(optional(spec.PublicNetworkAccess), kept.PublicNetworkAccess),
	}
	p.AccessPolicies = listOrLive(spec.AccessPolicies, kept.AccessPolicies, func(policy v1alpha1.KeyVaultAccessPolicy) *armkeyvault.AccessPolicyEntry {
		return accessPolicy(policy, p.TenantID)
	})
	return settings{g.location, g.tagsFor(tags), p}
}

func accessPolicy(policy v1alpha1.KeyVaultAccessPolicy, vaultTenant *string) *armkeyvault.AccessPolicyEntry {
	return &armkeyvault.AccessPolicyEntry{
		TenantID:      cmp.Or(optional(policy.TenantID), vaultTenant),
		ObjectID:      &policy.ObjectID,
		ApplicationID: optional(policy.ApplicationID),
		Permissions: &armkeyvault.Permissions{
			Certificates: permissions[armkeyvault.CertificatePermissions](policy.Permissions.Certificates),
			Keys:         permissions[armkeyvault.KeyPermissions](policy.Permissions.Keys),
			Secrets:      permissions[armkeyvault.SecretPermissions](policy.Permissions.Secrets),
			Storage:      permissions[armkeyvault.StoragePermissions](policy.Permissions.Storage),
		},
	}
}

func permissions[T ~string](names []string) []*T {
	var list []*T
	for _, name := range names {
		list = append(list, new(T(name)))
	}
	return list
}

func firewall(spec *v1alpha1.KeyVaultNetworkACLs, live *armkeyvault.NetworkRuleSet) *armkeyvault.NetworkRuleSet {
	if spec == nil {
		return live
	}
	rules := valueOf(live)
	rules.Bypass = cmp.Or(optional(armkeyvault.NetworkRuleBypassOptions(spec.Bypass)), rules.Bypass, new(armkeyvault.NetworkRuleBypassOptionsAzureServices))
	rules.DefaultAction = cmp.Or(optional(armkeyvault.NetworkRuleAction(spec.DefaultAction)), rules.DefaultAction, new(armkeyvault.NetworkRuleActionAllow))
	rules.IPRules = listOrLive(spec.IPRules, rules.IPRules, func(rule v1alpha1.KeyVaultIPRule) *armkeyvault.IPRule {
		return &armkeyvault.IPRule{Value: &rule.Value}
	})
	rules.VirtualNetworkRules = listOrLive(spec.VirtualNetworkRules, rules.VirtualNetworkRules, func(rule v1alpha1.KeyVaultVirtualNetworkRule) *armkeyvault.VirtualNetworkRule {
		return &armkeyvault.VirtualNetworkRule{ID: &rule.Reference.ARMID, IgnoreMissingVnetServiceEndpoint: &rule.IgnoreMissingVnetServiceEndpoint}
	})
	return &rules
}

// listOrLive converts the spec's list, even if it is empty. If the spec omits the list, the result
// is the live list. The result is never nil, because a PUT needs the list.
func listOrLive[S, T any](spec []S, live []T, convert func(S) T) []T {
	if spec == nil && live != nil {
		return live
	}
	list := make([]T, len(spec))
	for i, item := range spec {
		list[i] = convert(item)
	}
	return list
}

// firewallWarning is empty unless the spec has rules that restrict nothing.
func (g goal) firewallWarning(s settings) string {
	spec := valueOf(g.properties.NetworkACLs)
	action := valueOf(valueOf(s.properties.NetworkACLs).DefaultAction)
	if len(spec.IPRules)+len(spec.VirtualNetworkRules) == 0 || strings.EqualFold(string(action), string(armkeyvault.NetworkRuleActionDeny)) {
		return ""
	}
	return "Its firewall rules restrict nothing: set spec.properties.networkAcls.defaultAction to Deny."
}

// policyWarning is empty unless the spec has access policies that Azure ignores.
func (g goal) policyWarning(s settings) string {
	if len(g.properties.AccessPolicies) == 0 || !valueOf(s.properties.EnableRbacAuthorization) {
		return ""
	}
	return "Azure ignores spec.properties.accessPolicies, because the vault uses RBAC."
}

// optional returns nil for a zero value, which the SDK then leaves out.
func optional[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// unchangeable describes each field in which Azure will not follow the spec.
func (g goal) unchangeable(live *armkeyvault.VaultProperties) (fields []string) {
	want, have := g.properties.SoftDeleteRetentionInDays, live.SoftDeleteRetentionInDays
	if want != nil && have != nil && *want != *have {
		fields = append(fields, fmt.Sprintf("spec.properties.softDeleteRetentionInDays is %d, but the vault already has %d", *want, *have))
	}
	if want := g.properties.EnablePurgeProtection; want != nil && !*want && valueOf(live.EnablePurgeProtection) {
		fields = append(fields, "spec.properties.enablePurgeProtection is false, but the vault has it on")
	}
	return fields
}
