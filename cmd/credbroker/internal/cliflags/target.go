package cliflags

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/plan"
)

// cloudFlags lists the flags that mean something for one cloud only.
var cloudFlags = map[string][]string{
	"azure": {"credential-from", "owner", "subscription-id", "last-credential", "deleting", "scope", "tenant-id", "enable-cae", "claims"},
	"aws":   {"identity", "account-id", "region"},
}

// Target has a flag for each field of a target.
type Target struct {
	flags *pflag.FlagSet

	namespace, object               string
	consistentRead, isAzure, isAWS  bool
	credentialFrom, owner, identity string
	azure                           brokerv1.AzureTarget
	aws                             brokerv1.AWSTarget
}

// Bind adds the flags to a command.
func (f *Target) Bind(flags *pflag.FlagSet) {
	f.flags = flags
	flags.StringVarP(&f.namespace, "namespace", "n", "", "the `namespace` of the object that needs a credential")
	flags.StringVar(&f.object, "object", "", "that object as `KIND/NAME`, for the audit record")
	flags.BoolVar(&f.consistentRead, "consistent-read", false, "make the broker read the API server, not its watches")

	flags.BoolVar(&f.isAzure, "azure", false, "ask about Azure")
	flags.StringVar(&f.credentialFrom, "credential-from", "", "Azure: the `Secret` in the object's credential-from annotation")
	flags.StringVar(&f.owner, "owner", "", "Azure: the object's owner, as `GROUP/VERSION/KIND/NAME` or AzureResourceGroup/NAME")
	flags.StringVar(&f.azure.SubscriptionId, "subscription-id", "", "Azure: refuse a credential for any subscription but this `ID`")
	flags.StringVar(&f.azure.LastCredential, "last-credential", "", "Azure: the `Secret` that the object last used")
	flags.BoolVar(&f.azure.Deleting, "deleting", false, "Azure: the object is being deleted")

	flags.BoolVar(&f.isAWS, "aws", false, "ask about AWS")
	flags.StringVar(&f.identity, "identity", "", "AWS: the identity, as `KIND/NAME` (default: the controller identity)")
	flags.StringVar(&f.aws.AccountId, "account-id", "", "AWS: refuse an identity in any account but this `ID`")
	flags.StringVar(&f.aws.Region, "region", "", "AWS: the `region` to put in the client configuration")
}

// Target returns the target of a command that asks about one cloud.
func (f *Target) Target() (*brokerv1.Target, error) {
	if f.isAzure && f.isAWS {
		return nil, errors.New("give --azure or --aws, not both")
	}
	azure, aws, err := f.Targets()
	if f.isAzure {
		return azure, err
	}
	return aws, err
}

// Targets returns a target for each cloud that was asked for, and nil for the other.
func (f *Target) Targets() (azure, aws *brokerv1.Target, err error) {
	if f.namespace == "" {
		return nil, nil, errors.New("--namespace is required")
	}
	if !f.isAzure && !f.isAWS {
		return nil, nil, errors.New("give --azure or --aws")
	}
	for cloud, asked := range map[string]bool{"azure": f.isAzure, "aws": f.isAWS} {
		for _, name := range cloudFlags[cloud] {
			if !asked && f.flags.Changed(name) {
				return nil, nil, fmt.Errorf("--%s needs --%s", name, cloud)
			}
		}
	}
	shared := &brokerv1.Target{Namespace: f.namespace, Object: f.object, ConsistentRead: f.consistentRead}
	if f.isAzure {
		azure = proto.CloneOf(shared)
		if azure.Cloud, err = f.azureTarget(); err != nil {
			return nil, nil, err
		}
	}
	if f.isAWS {
		aws = proto.CloneOf(shared)
		if aws.Cloud, err = f.awsTarget(); err != nil {
			return nil, nil, err
		}
	}
	return azure, aws, nil
}

func (f *Target) azureTarget() (*brokerv1.Target_Azure, error) {
	if f.flags.Changed("credential-from") {
		f.azure.CredentialFrom = &f.credentialFrom
	}
	if f.flags.Changed("owner") {
		parts := strings.Split(f.owner, "/")
		if len(parts) == 2 && parts[0] == "AzureResourceGroup" {
			parts = slices.Insert(parts, 0, v1alpha1.GroupVersion.String())
		}
		kind := len(parts) - 2
		if kind != 1 && kind != 2 {
			return nil, fmt.Errorf("--owner %q is neither AzureResourceGroup/NAME nor GROUP/VERSION/KIND/NAME", f.owner)
		}
		f.azure.Owner = &brokerv1.Owner{ApiVersion: strings.Join(parts[:kind], "/"), Kind: parts[kind], Name: parts[kind+1]}
	}
	return &brokerv1.Target_Azure{Azure: &f.azure}, nil
}

func (f *Target) awsTarget() (*brokerv1.Target_Aws, error) {
	if f.flags.Changed("identity") {
		kind, name, _ := strings.Cut(f.identity, "/")
		if kind == "" || name == "" {
			return nil, fmt.Errorf("--identity %q is not KIND/NAME, such as AWSClusterRoleIdentity/prod", f.identity)
		}
		f.aws.IdentityRef = &brokerv1.IdentityRef{Kind: kind, Name: name}
	}
	return &brokerv1.Target_Aws{Aws: &f.aws}, nil
}

// TokenOptions has a flag for each field of a token's options.
type TokenOptions struct {
	azure       brokerv1.AzureTokenOptions
	minValidity time.Duration
	rejected    string
	login       plan.LoginName
}

// Bind adds the flags to a command.
func (f *TokenOptions) Bind(flags *pflag.FlagSet) {
	flags.StringArrayVar(&f.azure.Scopes, "scope", nil, "Azure: the token's `scope` (default: Azure Resource Manager's)")
	flags.StringVar(&f.azure.TenantId, "tenant-id", "", "Azure: the `ID` of one of the credential's additional tenants")
	flags.BoolVar(&f.azure.EnableCae, "enable-cae", false, "Azure: ask for continuous access evaluation")
	flags.StringVar(&f.azure.Claims, "claims", "", "Azure: the `JSON` of a claims challenge")
	flags.DurationVar(&f.minValidity, "min-validity", 0, "have a new token fetched if the cached one expires sooner than this")
	flags.StringVar(&f.rejected, "rejected-fingerprint", "", "the `fingerprint` of a token that the cloud refused")
	flags.Var(loginFlag{plan.Registry, &f.login}, "registry", "ask for a login to the ECR or ACR registry at this `HOST`, in place of the token")
	flags.Var(loginFlag{plan.Cluster, &f.login}, "cluster", "ask for a login to the EKS or AKS cluster of this `NAME`")
	flags.Var(loginFlag{plan.Database, &f.login}, "database", "ask for a login to the RDS database at this `USER@HOST:PORT`")
}

// Options returns the options that the flags describe.
func (f *TokenOptions) Options() *brokerv1.TokenOptions {
	options := &brokerv1.TokenOptions{RejectedFingerprint: f.rejected, Login: f.login.Options()}
	if proto.Size(&f.azure) > 0 {
		options.Azure = &f.azure
	}
	if f.minValidity != 0 {
		options.MinValidity = durationpb.New(f.minValidity)
	}
	return options
}

// loginFlag is one of the flags that share a login, of which only one may be set.
type loginFlag struct {
	service plan.Service
	login   *plan.LoginName
}

func (f loginFlag) Set(name string) error {
	if other := f.login.Service; other != "" && other != f.service {
		return fmt.Errorf("it cannot go with --%s", other)
	}
	*f.login = plan.LoginName{Service: f.service, Name: name}
	return nil
}

func (f loginFlag) String() string {
	if f.login.Service != f.service {
		return ""
	}
	return f.login.Name
}

func (loginFlag) Type() string { return "string" }
