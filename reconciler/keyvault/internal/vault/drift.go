package vault

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"
)

// differences names the fields in which live differs from s.
func (s Settings) differences(live Settings, policyTags []string) (fields []string) {
	have := live.normalized()
	for field, want := range s.normalized() {
		if !strings.EqualFold(want, have[field]) {
			fields = append(fields, "spec.properties."+field)
		}
	}
	slices.Sort(fields)
	for name, value := range s.Tags {
		if !hasTag(live.Tags, name) || tag(live.Tags, name) != valueOf(value) {
			return append(fields, "spec.tags")
		}
	}
	if slices.ContainsFunc(s.ExtraTags(live.Tags), func(name string) bool { return reservedTag(name) || !slices.Contains(policyTags, name) }) {
		return append(fields, "spec.tags")
	}
	return fields
}

// ExtraTags names those of tags that s does not have.
func (s Settings) ExtraTags(tags map[string]*string) (names []string) {
	for name := range tags {
		if !hasTag(s.Tags, name) {
			names = append(names, name)
		}
	}
	return names
}

func hasTag(tags map[string]*string, name string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(tags)), func(key string) bool { return strings.EqualFold(key, name) })
}

// normalized returns each property that can change, in a form that can be compared. Azure fills in
// defaults, reorders lists and changes case, and none of that is drift.
func (s Settings) normalized() map[string]string {
	p := s.Properties
	return map[string]string{
		"tenantId":                     valueOf(p.TenantID),
		"sku":                          string(valueOf(valueOf(p.SKU).Name)),
		"enableRbacAuthorization":      strconv.FormatBool(valueOf(p.EnableRbacAuthorization)),
		"enabledForDeployment":         strconv.FormatBool(valueOf(p.EnabledForDeployment)),
		"enabledForDiskEncryption":     strconv.FormatBool(valueOf(p.EnabledForDiskEncryption)),
		"enabledForTemplateDeployment": strconv.FormatBool(valueOf(p.EnabledForTemplateDeployment)),
		"enablePurgeProtection":        strconv.FormatBool(valueOf(p.EnablePurgeProtection)),
		"softDeleteRetentionInDays":    fmt.Sprint(valueOf(p.SoftDeleteRetentionInDays)),
		"publicNetworkAccess":          cmp.Or(valueOf(p.PublicNetworkAccess), "Enabled"),
		"networkAcls":                  normalizeFirewall(valueOf(p.NetworkACLs)),
		"accessPolicies":               setOf(p.AccessPolicies, normalizePolicy),
	}
}

func normalizeFirewall(f armkeyvault.NetworkRuleSet) string {
	return fmt.Sprintln(
		cmp.Or(valueOf(f.Bypass), armkeyvault.NetworkRuleBypassOptionsAzureServices),
		cmp.Or(valueOf(f.DefaultAction), armkeyvault.NetworkRuleActionAllow),
		setOf(f.IPRules, func(r armkeyvault.IPRule) string { return strings.TrimSuffix(valueOf(r.Value), "/32") }),
		// ignoreMissingVnetServiceEndpoint is left out: it only relaxes a check on the write.
		setOf(f.VirtualNetworkRules, func(r armkeyvault.VirtualNetworkRule) string { return valueOf(r.ID) }),
	)
}

func normalizePolicy(policy armkeyvault.AccessPolicyEntry) string {
	p := valueOf(policy.Permissions)
	return fmt.Sprintln(valueOf(policy.TenantID), valueOf(policy.ObjectID), valueOf(policy.ApplicationID),
		setOf(p.Certificates, asString), setOf(p.Keys, asString), setOf(p.Secrets, asString), setOf(p.Storage, asString))
}

func asString[T ~string](s T) string { return string(s) }

// setOf formats a list without regard to order, case or repeats.
func setOf[T any](items []*T, normalize func(T) string) string {
	var set []string
	for _, item := range items {
		set = append(set, strings.ToLower(normalize(valueOf(item))))
	}
	slices.Sort(set)
	return fmt.Sprintf("%q", slices.Compact(set))
}
