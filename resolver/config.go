package resolver

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/resolver/object"
)

// DefaultBrokerNamespace is where the broker runs unless told otherwise.
const DefaultBrokerNamespace = "credbroker-system"

// The names that Azure Service Operator uses.
const (
	globalSecretName      = "aso-controller-settings"
	namespaceSecretName   = object.NamespaceSecretName
	defaultServiceAccount = "aso-workload"
)

// Config is the operator's policy. Its zero value is the most cautious one.
type Config struct {
	// BrokerNamespace is the broker's own. Empty means DefaultBrokerNamespace.
	BrokerNamespace string

	// AzureCloud is where Azure tokens come from. Zero means the public cloud.
	AzureCloud AzureCloud
	// AzureGlobalSecret is the global credential, as "NAMESPACE/NAME". Empty means
	// aso-controller-settings in BrokerNamespace.
	AzureGlobalSecret string
	// AzureSharedFederation lists the namespaces, or "*", whose workload identity
	// uses the broker's own token. They can use one another's identities.
	AzureSharedFederation []string
	// AzureFederationAudience is that of the tokens of tenants' ServiceAccounts. Empty means the cloud's.
	AzureFederationAudience string
	// AzureAllowPodIdentity lets any tenant use the managed identities that are
	// attached to the broker's node or pod.
	AzureAllowPodIdentity bool

	// AWSAudiences are those that an AWSServiceAccountIdentity may ask for. Nil
	// means sts.amazonaws.com.
	AWSAudiences []string

	// FederationServiceAccounts are the only names, or "*", that tokens are
	// requested for. Nil means aso-workload and aws-workload.
	FederationServiceAccounts []string
}

// Validate returns the error that New would. It names the flag of the field at fault.
func (c Config) Validate() error {
	_, err := c.complete()
	return err
}

// complete returns c with its defaults filled in.
func (c Config) complete() (Config, error) {
	c.BrokerNamespace = cmp.Or(c.BrokerNamespace, DefaultBrokerNamespace)
	c.AzureGlobalSecret = cmp.Or(c.AzureGlobalSecret, c.BrokerNamespace+"/"+globalSecretName)
	c.AzureCloud = cmp.Or(c.AzureCloud, azureClouds[0])
	if c.AWSAudiences == nil {
		c.AWSAudiences = []string{object.DefaultAWSAudience}
	}
	if c.FederationServiceAccounts == nil {
		c.FederationServiceAccounts = []string{defaultServiceAccount, "aws-workload"}
	}

	if !object.IsNamespaceName(c.BrokerNamespace) {
		return c, fmt.Errorf("--broker-namespace: %q cannot name a namespace", c.BrokerNamespace)
	}
	if key := c.globalSecret(); !object.IsNamespaceName(key.Namespace) || !object.IsObjectName(key.Name) {
		return c, fmt.Errorf("--azure-global-secret: %q is not NAMESPACE/NAME", c.AzureGlobalSecret)
	}
	if !object.IsPrintable(c.AzureFederationAudience) {
		return c, fmt.Errorf("--azure-federation-audience: %q has a space, or a character that is not ASCII", c.AzureFederationAudience)
	}
	for _, name := range c.AzureSharedFederation {
		if name != "*" && !object.IsNamespaceName(name) {
			return c, fmt.Errorf("--azure-shared-federation: %q is neither a namespace nor *", name)
		}
	}
	for _, name := range c.FederationServiceAccounts {
		if name != "*" && !object.IsObjectName(name) {
			return c, fmt.Errorf("--federation-service-accounts: %q is neither a ServiceAccount's name nor *", name)
		}
	}
	return c, nil
}

// SharingFlag returns a flag under which tenants' Secrets may rely on the broker's own identity, or "".
func (c Config) SharingFlag() string {
	switch {
	case len(c.AzureSharedFederation) > 0:
		return "--azure-shared-federation"
	case c.AzureAllowPodIdentity:
		return "--azure-allow-pod-identity"
	}
	return ""
}

func (c Config) globalSecret() object.Key {
	namespace, name, _ := strings.Cut(c.AzureGlobalSecret, "/")
	return secretKey(namespace, name)
}

func secretKey(namespace, name string) object.Key {
	return object.Key{Kind: object.KindSecret, Namespace: namespace, Name: name}
}

func listsOrAll(list []string, name string) bool {
	return slices.Contains(list, name) || slices.Contains(list, "*")
}
