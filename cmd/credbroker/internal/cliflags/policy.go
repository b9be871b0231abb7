package cliflags

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/object"
)

// Policy holds the flags that decide what objects mean. serve and check share them,
// so that a check reaches the verdict that the server would.
type Policy struct {
	config resolver.Config

	azureCloud                              string
	authorityHost, armEndpoint, armAudience string
	ownerKinds, secretNames                 []string
	awsIdentities, awsSecretNamespace       string
	ServiceAccountTokens                    string
}

// Bind adds the flags to a command.
func (f *Policy) Bind(flags *pflag.FlagSet) {
	c := &f.config
	flags.StringVar(&c.BrokerNamespace, "broker-namespace", resolver.DefaultBrokerNamespace, "the broker's own `namespace`")
	flags.StringSliceVar(&c.FederationServiceAccounts, "federation-service-accounts", []string{"aso-workload", "aws-workload"},
		"the only ServiceAccount `names` that tokens are requested for, or * for any")
	flags.StringSliceVar(&f.secretNames, "secret-names", nil,
		"read only aso-credential and the Secrets with these `names`, outside the broker's namespace (default: every Secret)")
	flags.StringVar(&f.ServiceAccountTokens, "service-account-tokens", "", "with manifests, a `folder` that has each ServiceAccount's token at NAMESPACE/NAME")

	flags.StringVar(&f.azureCloud, "azure-cloud", "", "the Azure `cloud`: public, usgov or china (default public)")
	flags.StringVar(&f.authorityHost, "azure-authority-host", "", "the `URL` of Entra ID in a custom cloud")
	flags.StringVar(&f.armEndpoint, "azure-arm-endpoint", "", "the `URL` of Azure Resource Manager in a custom cloud")
	flags.StringVar(&f.armAudience, "azure-arm-audience", "", "the `audience` of Azure Resource Manager in a custom cloud")
	flags.StringVar(&c.AzureGlobalSecret, "azure-global-secret", "",
		"the global credential, as `NAMESPACE/NAME` (default: aso-controller-settings in the broker's namespace)")
	flags.StringSliceVar(&f.ownerKinds, "azure-owner-kinds", []string{"AzureResourceGroup.credbroker.dev", "ResourceGroup.resources.azure.com"},
		"the `kinds`, as Kind.group, that the walk up to a resource group may pass through")
	flags.StringSliceVar(&c.AzureSharedFederation, "azure-shared-federation", nil,
		"`namespaces`, or *, whose workload identity uses the broker's own token; they can use one another's identities")
	flags.StringVar(&c.AzureFederationAudience, "azure-federation-audience", "", "the `audience` of the tokens of tenants' ServiceAccounts (default: the cloud's)")
	flags.BoolVar(&c.AzureAllowPodIdentity, "azure-allow-pod-identity", false,
		"allow AUTH_MODE=podidentity, with which any tenant can use the managed identities of the broker's node")

	flags.StringVar(&f.awsIdentities, "aws-identities", "credbroker", "whose identity `kinds` to read: credbroker or capa")
	flags.StringVar(&f.awsSecretNamespace, "aws-secret-namespace", "capa-system", "the `namespace` of the Secrets of CAPA's static identities")
	flags.StringSliceVar(&c.AWSAudiences, "aws-audiences", []string{"sts.amazonaws.com"}, "the `audiences` that an AWSServiceAccountIdentity may ask for")
}

// Parse validates the flags, and returns what a resolver and its Reader need.
func (f *Policy) Parse() (config resolver.Config, kinds resolver.Kinds, err error) {
	config = f.config
	switch custom := f.authorityHost+f.armEndpoint+f.armAudience != ""; {
	case custom && f.azureCloud != "":
		err = errors.New("--azure-cloud cannot be combined with --azure-authority-host, --azure-arm-endpoint or --azure-arm-audience")
	case custom:
		config.AzureCloud, err = resolver.CustomAzureCloud(f.authorityHost, f.armEndpoint, f.armAudience)
	default:
		config.AzureCloud, err = resolver.NamedAzureCloud(cmp.Or(f.azureCloud, "public"))
	}
	if err != nil {
		return config, kinds, err
	}
	if f.awsIdentities != "credbroker" && f.awsIdentities != "capa" {
		return config, kinds, fmt.Errorf("--aws-identities: %q is not credbroker or capa", f.awsIdentities)
	}
	kinds = resolver.Kinds{CAPA: f.awsIdentities == "capa", CAPASecretNamespace: f.awsSecretNamespace, SecretNames: f.secretNames, BrokerNamespace: config.BrokerNamespace}
	if namespace, name, ok := strings.Cut(config.AzureGlobalSecret, "/"); ok && kinds.CheckRead(object.Key{Kind: object.KindSecret, Namespace: namespace, Name: name}) != nil {
		return config, kinds, fmt.Errorf("--secret-names: add %q, since --azure-global-secret is outside the broker's namespace", name)
	}
	for _, kind := range f.ownerKinds {
		kinds.AzureOwners = append(kinds.AzureOwners, schema.ParseGroupKind(strings.TrimSpace(kind)))
	}
	return config, kinds, config.Validate()
}

// SecretNamespaces returns where the operator's own Secrets are.
func (f *Policy) SecretNamespaces() []string {
	global, _, _ := strings.Cut(f.config.AzureGlobalSecret, "/")
	return []string{f.config.BrokerNamespace, global}
}
