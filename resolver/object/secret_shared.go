package object

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// parseSharedIdentityReference reads a tenant's Secret that names an AzureSharedIdentity.
func parseSharedIdentityReference(s *Secret, problems *Problems) *AzureSecret {
	c := &AzureSecret{SubscriptionID: parseSubscription(s, problems), SharedIdentity: s.text(KeySharedIdentity)}
	if !IsObjectName(c.SharedIdentity) {
		s.addMalformed(problems, KeySharedIdentity, "must be the bare name of an AzureSharedIdentity")
	}
	for _, key := range s.azureKeysBesides(keySubscriptionID, KeySharedIdentity) {
		problems.Add(key, "cannot be combined with %s, since the identity supplies all but the subscription: remove one", KeySharedIdentity)
	}
	return c
}

// tenantADFS is the tenant with which Azure's SDKs accept the broker as their authority.
const tenantADFS = "adfs"

// parseClientIDReference reads a tenant's Secret with tenantADFS. It may have the keys that stock ASO
// needs in order to ask the Entra endpoint, and none with which it would sign in by itself.
func parseClientIDReference(s *Secret, problems *Problems) *AzureSecret {
	c := &AzureSecret{SubscriptionID: parseSubscription(s, problems), ClientID: s.clientID(), ByClientID: true}
	if c.ClientID == "" {
		s.addMalformed(problems, KeyClientID, "is missing or not a GUID: give that of an AzureSharedIdentity")
	}
	for _, key := range s.azureKeysBesides(keySubscriptionID, keyTenantID, KeyClientID, KeyServiceAccount, KeyAdditionalTenants) {
		if key != KeyAuthMode || !strings.EqualFold(s.text(key), "workloadidentity") {
			problems.Add(key, "cannot be combined with the tenant %s, which stands for an AzureSharedIdentity: remove it, or give the real tenant", tenantADFS)
		}
	}
	return c
}

func parseSubscription(s *Secret, problems *Problems) string {
	id := strings.ToLower(s.text(keySubscriptionID))
	if !IsGUID(id) {
		s.addMalformed(problems, keySubscriptionID, "is missing or not a GUID: give the subscription that this namespace's resources are in")
	}
	return id
}

// parseSharedIdentitySecret refuses every ID. With a client ID, a request could name
// the Secret itself, and skip the identity's checks.
func parseSharedIdentitySecret(s *Secret, problems *Problems) *AzureSecret {
	for _, key := range s.azureKeysBesides(keyClientSecret, keyCertificate, keyCertificatePassword) {
		problems.Add(key, "does not belong in the Secret of an AzureSharedIdentity, which holds only a client secret or a certificate: remove it")
	}
	c := &AzureSecret{}
	switch {
	case s.text(keyClientSecret) != "":
		c.useClientSecret(s, problems)
	case s.text(keyCertificate) != "":
		c.Method = brokerv1.Method_METHOD_CLIENT_CERTIFICATE
	default:
		problems.Add(keyClientSecret, "is missing or blank: add it or %s%s", keyCertificate, s.renameHint(keyClientSecret))
	}
	return c
}

func (s *Secret) azureKeysBesides(expected ...string) []string {
	return slices.DeleteFunc(slices.Clone(azureKeys), func(key string) bool { return !s.has(key) || slices.Contains(expected, key) })
}
