package resolver_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

const (
	globalSource = "Secret/credbroker-system/aso-controller-settings"
	notFound     = brokerv1.ReasonCredentialNotFound
	invalid      = brokerv1.ReasonCredentialInvalid
)

func records(name string) func(*testing.T, *plan.Plan) {
	return func(t *testing.T, p *plan.Plan) {
		if p.LastCredential != name {
			t.Errorf("the credential to record is %q, want %q", p.LastCredential, name)
		}
	}
}

func TestTheFirstAzureLevelThatAppliesWins(t *testing.T) {
	withGroup := func(edit func(*brokerv1.AzureTarget)) *brokerv1.Target {
		fields := fx.In("group")
		edit(fields)
		return fx.Azure("a", fields)
	}
	decide(t, list(
		fx.GrantAll(), fx.Namespace("b"), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"),
		fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.AzureSecret("a", "of-resource", "r"), fx.AzureSecret("a", "of-group", "g"),
		fx.Group("a", "group", "of-group"), fx.Object("AzureResourceGroup", "name: plain, namespace: a"),
	), []decision{
		{
			name: "resource", target: withGroup(func(f *brokerv1.AzureTarget) { f.CredentialFrom = new("of-resource") }),
			source: "Secret/a/of-resource", level: brokerv1.Level_LEVEL_RESOURCE, verify: records("of-resource"),
		},
		{name: "group", target: fx.Azure("a", fx.In("group")), source: "Secret/a/of-group", level: brokerv1.Level_LEVEL_RESOURCE_GROUP, verify: records("of-group")},
		{name: "a group with no annotation", target: fx.Azure("a", fx.In("plain")), source: "Secret/a/aso-credential", level: brokerv1.Level_LEVEL_NAMESPACE},
		{name: "global", target: fx.Azure("b", nil), source: globalSource, level: brokerv1.Level_LEVEL_GLOBAL, verify: records("")},
		{name: "an unknown namespace", target: fx.Azure("c", nil), reason: brokerv1.ReasonNamespaceNotFound, says: list("Namespace/c")},
		{name: "an invalid namespace", objects: list(fx.Namespace("c", "tier: ｇold")), target: fx.Azure("c", nil), reason: invalid, says: list("metadata.labels.tier")},
		{name: "another namespace's Secret", target: fx.Azure("b", fx.From("of-resource")), reason: notFound, says: list("Secret/b/of-resource")},
		{name: "an absent owner", target: fx.Azure("a", fx.In("gone")), reason: brokerv1.ReasonOwnerNotFound, says: list("AzureResourceGroup/a/gone")},

		{
			name: "the recorded subscription, in any case", source: "Secret/a/aso-credential",
			target: fx.Azure("a", &brokerv1.AzureTarget{SubscriptionId: strings.ToUpper(fx.Subscription("a"))}),
		},
		{
			name: "another subscription", target: fx.Azure("a", &brokerv1.AzureTarget{SubscriptionId: fx.Subscription("g")}),
			reason: brokerv1.ReasonSubscriptionMismatch, says: list(fx.Subscription("a"), fx.Subscription("g")),
		},

		{name: "a last credential bars the global one", target: fx.Azure("b", &brokerv1.AzureTarget{LastCredential: "x"}), reason: notFound, says: list(`"x"`)},
		{name: "but chooses nothing", target: withGroup(func(f *brokerv1.AzureTarget) { f.LastCredential = "of-resource" }), source: "Secret/a/of-group"},
		{
			name: "until the resource is deleted", target: withGroup(func(f *brokerv1.AzureTarget) { f.LastCredential, f.Deleting = "of-resource", true }),
			source: "Secret/a/of-resource", level: brokerv1.Level_LEVEL_LAST_USED,
		},
		{
			name: "when credential-from still comes first", source: "Secret/a/of-resource",
			target: fx.Azure("a", &brokerv1.AzureTarget{CredentialFrom: new("of-resource"), LastCredential: "of-group", Deleting: true}),
		},
		{name: "a last credential that is gone", target: withGroup(func(f *brokerv1.AzureTarget) { f.LastCredential, f.Deleting = "gone", true }), reason: notFound},
		{name: "deleting, with nothing recorded and no owner", target: withGroup(func(f *brokerv1.AzureTarget) { f.Owner.Name, f.Deleting = "gone", true }), source: "Secret/a/aso-credential"},
	})
}

func TestNoCredentialAtAnyLevelNamesBothSecrets(t *testing.T) {
	both := list("Secret/a/aso-credential", globalSource)
	decide(t, list(fx.GrantAll(), fx.Namespace("a")), []decision{
		{name: "no global Secret", target: fx.Azure("a", nil), reason: notFound, says: both},
		{
			name: "a blank subscription", target: fx.Azure("a", nil), reason: notFound, says: both,
			objects: list(fx.Secret(fx.BrokerNamespace, fx.GlobalSecret, `AZURE_SUBSCRIPTION_ID: ""`, "AZURE_SYNC_PERIOD: 1h")),
		},
		{
			name: "unless the global Secret was moved", target: fx.Azure("a", nil), source: "Secret/aso/settings",
			objects: list(fx.AzureSecret("aso", "settings", "global")), config: resolver.Config{AzureGlobalSecret: "aso/settings"},
		},
	})
}

func TestOwnerReferencesAreFollowedToTheResourceGroup(t *testing.T) {
	kinds := resolver.Kinds{AzureOwners: list(
		schema.GroupKind{Group: "resources.azure.com", Kind: "ResourceGroup"}, schema.GroupKind{Group: "network.azure.com", Kind: "Subnet"})}
	const toGroup = "{apiVersion: resources.azure.com/v1api20200601, kind: ResourceGroup, name: group"
	toSubnet := func(i int) string {
		return fmt.Sprintf("{apiVersion: network.azure.com/v1, kind: Subnet, name: s%d}", i)
	}
	subnet := func(i int, owners string) string {
		return fmt.Sprintf("apiVersion: network.azure.com/v1\nkind: Subnet\nmetadata: {name: s%d, namespace: a, ownerReferences: [%s]}", i, owners)
	}
	line := func(subnets int) (objects []string) {
		for i := range subnets - 1 {
			objects = append(objects, subnet(i, toSubnet(i+1)))
		}
		return append(objects, subnet(subnets-1, toGroup+"}"))
	}
	rows := []decision{
		{name: "eight steps", objects: line(7), source: "Secret/a/of-group"},
		{name: "a ninth step", objects: line(8), reason: invalid, says: list("8 steps")},
		{name: "a cycle", objects: list(subnet(0, toSubnet(0))), reason: invalid},
		{name: "a line that ends in no group", objects: list(subnet(0, "")), source: "Secret/a/aso-credential"},
		{name: "a gap in the line", objects: list(subnet(0, toSubnet(1))), reason: brokerv1.ReasonOwnerNotFound, says: list("Subnet/a/s1")},
		{name: "the controller among several", objects: list(subnet(0, toSubnet(1)+", "+toGroup+", controller: true}")), source: "Secret/a/of-group"},
		{name: "several and no controller", objects: list(subnet(0, toSubnet(1)+", "+toGroup+"}")), reason: invalid, says: list("ownerReferences")},
		{name: "a kind that is not read", objects: list(subnet(0, "{apiVersion: apps/v1, kind: Deployment, name: d}")), reason: invalid, says: list("Deployment.apps", "--azure-owner-kinds")},
	}
	for i := range rows {
		rows[i].kinds = kinds
		rows[i].target = fx.Azure("a", &brokerv1.AzureTarget{Owner: &brokerv1.Owner{ApiVersion: "network.azure.com/v2", Kind: "Subnet", Name: "s0"}})
	}
	decide(t, list(
		fx.GrantAll(), fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.AzureSecret("a", "of-group", "g"),
		"apiVersion: resources.azure.com/v1api20200601\nkind: ResourceGroup\nspec: {location: westus}\n"+
			"metadata: {name: group, namespace: a, annotations: {serviceoperator.azure.com/credential-from: of-group}}",
	), rows)
}

func TestASecretThatIsNotReadNeverLooksAbsent(t *testing.T) {
	kinds, says := resolver.Kinds{SecretNames: list("of-resource"), BrokerNamespace: fx.BrokerNamespace}, list("--secret-names")
	decide(t, append(list(fx.GrantAll(), fx.Namespace("b")), everything...), []decision{
		{name: "a listed one", kinds: kinds, target: fx.Azure("a", fx.From("of-resource")), source: "Secret/a/of-resource"},
		{name: "the namespace's", kinds: kinds, target: fx.Azure("a", nil), source: "Secret/a/aso-credential"},
		{name: "the broker's own", kinds: kinds, target: fx.Azure("b", nil), source: globalSource},
		{name: "another", kinds: kinds, target: fx.Azure("a", fx.From("of-group")), reason: invalid, says: says},
		{name: "a group's", kinds: kinds, target: fx.Azure("a", fx.In("group")), reason: invalid, says: says},
		{name: "by its client ID", kinds: kinds, clientID: fx.GUID("g"), reason: identityNotGranted, says: says},
	})
}
