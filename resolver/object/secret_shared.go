package object

import (
	"slices"
	"strings"
)

// parseSharedIdentityReference reads a tenant's Secret that names an AzureSharedIdentity.
func parseSharedIdentityReference(s *Secret, problems *Problems) *AzureSecret {
	c := &AzureSecret{SubscriptionID: strings.ToLower(s.text(keySubscriptionID)), SharedIdentity: s.text(KeySharedIdentity)}
	if !IsGUID(c.SubscriptionID) {
		problems.Add(keySubscriptionID, "is missing or not a GUID: give the subscription that this namespace's resources are in")
	}
	if !IsObjectName(c.SharedIdentity) {
		problems.Add(KeySharedIdentity, "must be the bare name of an AzureSharedIdentity")
	}
	for _, key := range s.azureKeysBesides(keySubscriptionID, KeySharedIdentity) {
		problems.Add(key, "cannot be combined with %s, since the identity supplies all but the subscription: remove one", KeySharedIdentity)
	}
	return c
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
		c.useCertificate(s, problems)
	default:
		problems.Add(keyClientSecret, "is missing or blank: add it or %s%s", keyCertificate, s.renameHint(keyClientSecret))
	}
	return c
}

func (s *Secret) azureKeysBesides(expected ...string) []string {
	return slices.DeleteFunc(slices.Clone(azureKeys), func(key string) bool { return !s.has(key) || slices.Contains(expected, key) })
}
