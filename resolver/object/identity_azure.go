package object

import (
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/internal/strict"
)

// AzureIdentity is an AzureSharedIdentity. Its IDs are in lower case.
type AzureIdentity struct {
	TenantID string
	// ClientID is empty unless it is a GUID.
	ClientID          string
	AdditionalTenants []string
	Allowed           Namespaces
	// Secret is zero if the identity uses the broker's own token. An empty namespace
	// means the broker's.
	Secret Key
}

func parseAzureIdentity(o *Object, raw any) {
	var spec v1alpha1.AzureSharedIdentitySpec
	decodeSpec(o, raw, &spec)
	id := &AzureIdentity{
		TenantID: parseTenant(o, "spec.tenantID", spec.TenantID),
		Allowed:  parseAllowedNamespaces(o, spec.AllowedNamespaces),
	}
	if clientID := strings.ToLower(strings.TrimSpace(spec.ClientID)); IsGUID(clientID) {
		id.ClientID = clientID
	} else {
		o.Problems.Add("spec.clientID", "must be a GUID, as in 00000000-0000-0000-0000-000000000000")
	}
	for i, tenant := range spec.AdditionalTenants {
		id.AdditionalTenants = append(id.AdditionalTenants, parseTenant(o, strict.ItemPath("spec.additionalTenants", i), tenant))
	}
	if spec.SecretRef != nil {
		id.Secret = parseSecretRef(o, *spec.SecretRef)
	}
	o.AzureIdentity = id
}

func parseTenant(o *Object, field, text string) string {
	tenant := strings.ToLower(strings.TrimSpace(text))
	if !IsTenant(tenant) {
		o.Problems.Add(field, "must be one Entra tenant's GUID or domain")
	}
	return tenant
}
