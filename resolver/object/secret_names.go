package object

import (
	"fmt"
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

func (k Kinds) validateSecretNames() error {
	for _, name := range k.SecretNames {
		if !IsObjectName(name) {
			return fmt.Errorf("--secret-names: %q is not a Secret's name", name)
		}
	}
	if len(k.SecretNames) > 0 && !IsNamespaceName(k.BrokerNamespace) {
		return fmt.Errorf("--broker-namespace: %q cannot name a namespace", k.BrokerNamespace)
	}
	return nil
}

// ReadsByName reports whether only some of a namespace's Secrets are read.
func (k Kinds) ReadsByName(namespace string) bool {
	return len(k.SecretNames) > 0 && namespace != k.BrokerNamespace
}

// CheckRead refuses a Secret that is not read. It may exist, so it must never look absent.
func (k Kinds) CheckRead(key Key) error {
	if key.Kind != KindSecret || !k.ReadsByName(key.Namespace) || key.Name == NamespaceSecretName || slices.Contains(k.SecretNames, key.Name) {
		return nil
	}
	return refusal.New(brokerv1.ReasonCredentialInvalid, key.String(), "has a name that the broker does not read: use one in --secret-names, or have it added")
}
