package object

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/internal/azurecert"
	"github.com/credbroker/credbroker/resolver/internal/strict"
)

// The keys of Azure Service Operator's credential Secrets.
const (
	keySubscriptionID      = "AZURE_SUBSCRIPTION_ID"
	keyTenantID            = "AZURE_TENANT_ID"
	keyClientSecret        = "AZURE_CLIENT_SECRET"
	keyCertificate         = "AZURE_CLIENT_CERTIFICATE"
	keyCertificatePassword = azurecert.PasswordKey
	keyUseWorkloadIdentity = "USE_WORKLOAD_IDENTITY_AUTH"
	// keyUserAssignedCredentials is read only to be refused. Ignored, it would select another method.
	keyUserAssignedCredentials = "AZURE_USER_ASSIGNED_IDENTITY_CREDENTIALS"

	KeyClientID          = "AZURE_CLIENT_ID"
	KeyAuthMode          = "AUTH_MODE"
	KeyServiceAccount    = "AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT"
	KeyAdditionalTenants = "AZURE_ADDITIONAL_TENANTS"
	KeyAuthorityHost     = "AZURE_AUTHORITY_HOST"
	KeyARMEndpoint       = "AZURE_RESOURCE_MANAGER_ENDPOINT"
	KeyARMAudience       = "AZURE_RESOURCE_MANAGER_AUDIENCE"
)

// NamespaceSecretName is the Secret that holds a namespace's own Azure credential.
const NamespaceSecretName = "aso-credential"

// KeySharedIdentity names an AzureSharedIdentity. Azure Service Operator does not read it.
const KeySharedIdentity = "AZURE_SHARED_IDENTITY"

var azureKeys = []string{
	keySubscriptionID, keyTenantID, KeyClientID, keyClientSecret, keyCertificate, keyCertificatePassword,
	keyUseWorkloadIdentity, KeyAuthMode, KeyServiceAccount, KeyAdditionalTenants,
	KeyAuthorityHost, KeyARMEndpoint, KeyARMAudience, KeySharedIdentity, keyUserAssignedCredentials,
}

const unsupportedMethod = "selects a method that the broker does not have: remove it, and use workload identity, a client secret or a certificate"

// AzureSecret is an Azure credential. Its IDs are in lower case.
type AzureSecret struct {
	SubscriptionID, TenantID, ClientID string
	AdditionalTenants                  []string
	// SharedIdentity names an AzureSharedIdentity. With it, only SubscriptionID is set.
	SharedIdentity string
	// ByClientID says that the Secret stands for the AzureSharedIdentity that has ClientID. With it,
	// only SubscriptionID and ClientID are set.
	ByClientID bool

	Method brokerv1.Method
	// Material is the client secret, or the certificate and its key as PEM.
	Material secret.Value
	// NotAfter is when the certificate expires. It is zero for every other method.
	NotAfter time.Time
	// ServiceAccount is the one named for workload identity, if any.
	ServiceAccount string

	// The endpoints that the Secret expects, if it says. It never chooses them.
	AuthorityHost, ARMEndpoint, ARMAudience string
}

// IsReference reports whether the Secret stands for an AzureSharedIdentity.
func (c *AzureSecret) IsReference() bool { return c.SharedIdentity != "" || c.ByClientID }

func parseTenantSecret(s *Secret, problems *Problems) *AzureSecret {
	for _, key := range s.keys {
		switch suggestion := suggestAzureKey(key); {
		case key == keyCertificatePassword, key == keyUserAssignedCredentials: // These may be blank.
		case s.has(key) && slices.Contains(azureKeys, key) && s.text(key) == "":
			problems.Add(key, "is blank: fill it in, or remove the key")
		case suggestion != "":
			problems.Add(strict.FieldPath("", key), "is not a key that the broker reads: did you mean %s?", suggestion)
		case strings.HasPrefix(key, "AZURE_") && (strings.HasSuffix(key, "_FILE") || strings.HasSuffix(key, "_PATH")):
			problems.Add(strict.FieldPath("", key), "names a file, which a tenant's Secret cannot choose: remove it")
		}
	}
	if len(*problems) > 0 {
		return nil
	}
	if s.has(KeySharedIdentity) {
		return parseSharedIdentityReference(s, problems)
	}
	if strings.EqualFold(s.text(keyTenantID), tenantADFS) {
		return parseClientIDReference(s, problems)
	}

	c := parseAzureIDs(s, problems)
	mode := strings.ToLower(s.text(KeyAuthMode))
	if mode != "" && mode != "workloadidentity" && mode != "podidentity" {
		s.addMalformed(problems, KeyAuthMode, "must be workloadidentity or podidentity")
	}
	switch {
	case s.has(keyClientSecret):
		c.useClientSecret(s, problems)
	case s.has(keyCertificate):
		c.Method = brokerv1.Method_METHOD_CLIENT_CERTIFICATE
	case s.text(keyUserAssignedCredentials) != "":
		problems.Add(keyUserAssignedCredentials, unsupportedMethod)
	case s.has(keyCertificatePassword):
		problems.Add(keyCertificate, "is missing, though its password is there: add it, or remove %s", keyCertificatePassword)
	case mode == "podidentity":
		c.Method = brokerv1.Method_METHOD_MANAGED_IDENTITY
	default:
		c.Method, c.ServiceAccount = brokerv1.Method_METHOD_WORKLOAD_IDENTITY, s.text(KeyServiceAccount)
		if c.ServiceAccount != "" && !IsObjectName(c.ServiceAccount) {
			s.addMalformed(problems, KeyServiceAccount, "must be the bare name of a ServiceAccount in the same namespace")
		}
	}
	return c
}

// parseGlobalSecret is lenient about keys, since this Secret also holds ASO's
// settings, and its chart writes unused keys as empty strings. A blank
// SubscriptionID means that there is no global credential.
func parseGlobalSecret(s *Secret, problems *Problems) *AzureSecret {
	if s.text(keySubscriptionID) == "" {
		return &AzureSecret{ClientID: strings.ToLower(s.text(KeyClientID))}
	}
	c := parseAzureIDs(s, problems)
	if s.text(KeySharedIdentity) != "" {
		problems.Add(KeySharedIdentity, "is for tenants' Secrets, not the global one: remove it")
	}
	federated, err := strconv.ParseBool(s.text(keyUseWorkloadIdentity))
	if err != nil && s.text(keyUseWorkloadIdentity) != "" {
		s.addMalformed(problems, keyUseWorkloadIdentity, "must be true or false")
	}
	switch {
	case federated:
		c.Method = brokerv1.Method_METHOD_WORKLOAD_IDENTITY
	case s.text(keyCertificate) != "":
		c.Method = brokerv1.Method_METHOD_CLIENT_CERTIFICATE
	case s.text(keyClientSecret) != "":
		c.useClientSecret(s, problems)
	case s.text(keyUserAssignedCredentials) != "":
		problems.Add(keyUserAssignedCredentials, unsupportedMethod)
	default:
		c.Method = brokerv1.Method_METHOD_MANAGED_IDENTITY
		// A blank client ID is the system-assigned identity. A missing one may be misspelt.
		if s.has(KeyClientID) && c.ClientID == "" {
			*problems = slices.DeleteFunc(*problems, func(p Problem) bool { return p.Field == KeyClientID })
		}
	}
	return c
}

// parseAzureIDs quotes no value in its problems: people do paste a secret under
// the wrong key.
func parseAzureIDs(s *Secret, problems *Problems) *AzureSecret {
	id := func(key string, valid func(string) bool, shape string) string {
		value := strings.ToLower(s.text(key))
		if value == "" {
			problems.Add(key, "is missing: add it")
		} else if !valid(value) {
			s.addMalformed(problems, key, "must be "+shape)
		}
		return value
	}
	const guid = "a GUID, as in 00000000-0000-0000-0000-000000000000"
	c := &AzureSecret{
		SubscriptionID: id(keySubscriptionID, IsGUID, guid),
		TenantID:       id(keyTenantID, IsTenant, guid+", or the tenant's domain"),
		ClientID:       id(KeyClientID, IsGUID, guid),
		AuthorityHost:  s.text(KeyAuthorityHost),
		ARMEndpoint:    s.text(KeyARMEndpoint),
		ARMAudience:    s.text(KeyARMAudience),
	}
	for tenant := range strings.SplitSeq(strings.ToLower(s.text(KeyAdditionalTenants)), ",") {
		if tenant = strings.TrimSpace(tenant); tenant != "" && len(c.AdditionalTenants) == maxAdditionalTenants {
			problems.Add(KeyAdditionalTenants, "has more than %d tenants, which is the limit", maxAdditionalTenants)
			break
		}
		if IsTenant(tenant) {
			c.AdditionalTenants = append(c.AdditionalTenants, tenant)
		} else if tenant != "" {
			s.addMalformed(problems, KeyAdditionalTenants, "must be tenant IDs with commas between them, and no wildcard")
			break
		}
	}
	return c
}

// addMalformed adds a problem with a key's value, and names the tool's mistake if there seems to be one.
func (s *Secret) addMalformed(problems *Problems, key, message string) {
	problems.Add(key, "%s", cmp.Or(text.Mangled(s.text(key)), message))
}

func (c *AzureSecret) useClientSecret(s *Secret, problems *Problems) {
	value := s.text(keyClientSecret)
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' }) {
		problems.Add(keyClientSecret, "has a line break or a control character inside: paste it again, as UTF-8")
	}
	c.Method, c.Material = brokerv1.Method_METHOD_CLIENT_SECRET, secret.New(value)
}

var guidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// IsGUID reports whether s is a GUID in lower case.
func IsGUID(s string) bool { return guidPattern.MatchString(s) }

// IsTenant reports whether s, in lower case, names one Entra tenant. Aliases such
// as "common" and "adfs" do not.
func IsTenant(s string) bool { return IsGUID(s) || strings.Contains(s, ".") && IsObjectName(s) }

// suggestAzureKey returns the known key that key nearly matches, or "". Unnoticed,
// a misspelt client secret would be taken for workload identity.
func suggestAzureKey(key string) string {
	if slices.Contains(CredentialKeys, key) {
		return ""
	}
	folded := foldKey(key)
	bare := strings.TrimPrefix(strings.TrimPrefix(folded, "AZURE"), "ARM")
	for _, known := range azureKeys {
		if want := foldKey(known); text.IsTypoOf(folded, want) || bare == strings.TrimPrefix(want, "AZURE") {
			return known
		}
	}
	switch azureLike := bare != folded || strings.HasPrefix(bare, "CLIENT"); {
	case azureLike && strings.Contains(bare, "CERT"):
		return keyCertificate
	case azureLike && (strings.Contains(bare, "SECRET") || strings.Contains(bare, "PASSWORD")):
		return keyClientSecret
	}
	return ""
}

// foldKey drops the case and the separators of a key.
func foldKey(key string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_-. ", r) {
			return -1
		}
		return r
	}, strings.ToUpper(key))
}
