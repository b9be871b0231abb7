package vault

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// Settings are what a PUT writes. It replaces all of them at once.
type Settings struct {
	Location   string
	Tags       map[string]*string
	Properties armkeyvault.VaultProperties
}

func settingsOf(live *armkeyvault.Vault) Settings {
	s := Settings{valueOf(live.Location), live.Tags, *live.Properties}
	if s.Properties.AccessPolicies == nil {
		s.Properties.AccessPolicies = []*armkeyvault.AccessPolicyEntry{} // A PUT needs the list.
	}
	return s
}

func (s Settings) withTags(tags map[string]*string) Settings {
	s.Tags = tags
	return s
}

// settingsFor returns the settings that the vault should have. A live vault keeps whatever Azure
// cannot change and whatever the spec omits, so an omission never opens or locks the vault.
func (g Goal) settingsFor(live *armkeyvault.Vault) Settings {
	spec := g.Properties
	tags, kept := map[string]*string{creatorTag: &g.Owner}, armkeyvault.VaultProperties{TenantID: &g.TenantID}
	if live != nil {
		tags, kept = live.Tags, *live.Properties
	} else if spec.NetworkACLs != nil {
		kept.NetworkACLs = &armkeyvault.NetworkRuleSet{DefaultAction: new(armkeyvault.NetworkRuleActionDeny)}
	}
	// Add each new property to normalized in drift.go too, or a change to it never causes an update.
	p := armkeyvault.VaultProperties{
		TenantID:                     cmp.Or(optional(spec.TenantID), kept.TenantID),
		SKU:                          &armkeyvault.SKU{Family: new(armkeyvault.SKUFamilyA), Name: new(armkeyvault.SKUName(spec.SKU.Name))},
		EnableRbacAuthorization:      cmp.Or(spec.EnableRBACAuthorization, kept.EnableRbacAuthorization, new(false)), // Azure's default is true, and ASO's false.
		EnabledForDeployment:         cmp.Or(spec.EnabledForDeployment, kept.EnabledForDeployment, new(false)),
		EnabledForDiskEncryption:     cmp.Or(spec.EnabledForDiskEncryption, kept.EnabledForDiskEncryption, new(false)),
		EnabledForTemplateDeployment: cmp.Or(spec.EnabledForTemplateDeployment, kept.EnabledForTemplateDeployment, new(false)),
		EnableSoftDelete:             new(true),
		EnablePurgeProtection:        optional(valueOf(spec.EnablePurgeProtection) || valueOf(kept.EnablePurgeProtection)), // Azure refuses false.
		SoftDeleteRetentionInDays:    cmp.Or(kept.SoftDeleteRetentionInDays, spec.SoftDeleteRetentionInDays),
		NetworkACLs:                  firewall(spec.NetworkACLs, kept.NetworkACLs),
		PublicNetworkAccess:          cmp.Or(optional(spec.PublicNetworkAccess), kept.PublicNetworkAccess),
	}
	p.AccessPolicies = listOrLive(spec.AccessPolicies, kept.AccessPolicies, func(policy v1alpha1.KeyVaultAccessPolicy) *armkeyvault.AccessPolicyEntry {
		return accessPolicy(policy, p.TenantID)
	})
	return Settings{g.Location, g.tagsFor(tags), p}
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

// FirewallWarning is empty unless the spec has rules that restrict nothing.
func (g Goal) FirewallWarning(s Settings) string {
	spec := valueOf(g.Properties.NetworkACLs)
	action := valueOf(valueOf(s.Properties.NetworkACLs).DefaultAction)
	if len(spec.IPRules)+len(spec.VirtualNetworkRules) == 0 || strings.EqualFold(string(action), string(armkeyvault.NetworkRuleActionDeny)) {
		return ""
	}
	return "Its firewall rules restrict nothing: set spec.properties.networkAcls.defaultAction to Deny."
}

// policyWarning is empty unless the spec has access policies that Azure ignores.
func (g Goal) policyWarning(s Settings) string {
	if len(g.Properties.AccessPolicies) == 0 || !valueOf(s.Properties.EnableRbacAuthorization) {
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
func (g Goal) unchangeable(live *armkeyvault.VaultProperties) (fields []string) {
	want, have := g.Properties.SoftDeleteRetentionInDays, live.SoftDeleteRetentionInDays
	if want != nil && have != nil && *want != *have {
		fields = append(fields, fmt.Sprintf("spec.properties.softDeleteRetentionInDays is %d, but the vault already has %d", *want, *have))
	}
	if want := g.Properties.EnablePurgeProtection; want != nil && !*want && valueOf(live.EnablePurgeProtection) {
		fields = append(fields, "spec.properties.enablePurgeProtection is false, but the vault has it on")
	}
	return fields
}
