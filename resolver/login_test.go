package resolver_test

import (
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

func TestALoginNeedsOneGrantForAllOfIt(t *testing.T) {
	const (
		role, secret = "AWSClusterRoleIdentity/r", "Secret/a/aso-credential"
		only, clouds = "loginsOnly: true", "azure: {}, aws: {}"
		inChina      = fx.Account + ".dkr.ecr.cn-north-1.amazonaws.com.cn"
	)
	grant := func(fields ...string) []string { return list(fx.Grant("g", fx.Caller, append(fields, everywhere)...)) }
	beside := func(objects []string, fields ...string) []string {
		return append(objects, fx.Grant("other", fx.Caller, append(fields, everywhere)...))
	}
	hasScope := func(want string) func(*testing.T, *plan.Plan) {
		return func(t *testing.T, p *plan.Plan) {
			if got := p.Login().Parent.(*plan.Azure).Scope; !strings.HasPrefix(got, want) {
				t.Errorf("the token behind the login is for %s", got)
			}
		}
	}
	isNarrowed := func(t *testing.T, p *plan.Plan) {
		if role := p.Underlying().(*plan.AWS).Role; role.DurationSeconds != 900 {
			t.Errorf("the session is %+v", role)
		}
	}
	azure, aws, all := fx.Azure("a", nil), fx.AWS("a", "Role/r"), grant(clouds, fx.Logins, only)
	acr, ecr := client.RegistryLogin(fx.ACR), client.RegistryLogin(fx.ECR)
	notGranted, invalid := brokerv1.ReasonCallerNotGranted, brokerv1.ReasonInvalidRequest
	const short = "awsSession: {durationSeconds: 900}"
	decide(t, list(fx.Namespace("a"), fx.Namespace("b"), fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.Controller("{}"), fx.Role("r", "", "{}"),
		fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global")), []decision{
		{name: "ACR", objects: all, target: azure, options: acr, source: secret, verify: hasScope("https://containerregistry.")},
		{name: "AKS", objects: all, target: azure, options: client.ClusterLogin(fx.Cluster), source: secret, verify: hasScope("6dae42f8-")},
		{name: "RDS", objects: all, target: aws, options: client.DatabaseLogin(fx.Database), source: role},
		{name: "not listed", objects: grant(clouds), target: azure, options: acr, reason: notGranted, says: list("registry " + fx.ACR)},
		{name: "another namespace's", objects: all, target: fx.AWS("b", "Role/r"), options: client.ClusterLogin(fx.Cluster), reason: notGranted},
		{name: "another user's", objects: all, target: aws, options: client.DatabaseLogin("root" + fx.Database[1:]), reason: notGranted},
		{name: "no cloud", objects: grant(fx.Logins), target: azure, options: acr, reason: notGranted},
		{name: "the cloud from another grant", objects: beside(grant(fx.Logins, "azure: {}"), "aws: {}"), target: aws, options: ecr, reason: notGranted},
		{
			name: "the global credential from another grant", objects: beside(all, "azure: {allowGlobal: true}"),
			target: fx.Azure("b", nil), options: client.ClusterLogin("b-prod"), reason: brokerv1.ReasonIdentityNotGranted,
		},
		{name: "the token behind it", objects: all, target: azure, options: scopes("https://containerregistry.azure.net/.default"), reason: notGranted},
		{
			name: "a source that only the logins may use", objects: beside(grant("aws: {allowSources: ['*']}", fx.Logins, only), "aws: {}"),
			target: fx.AWS("a", ""), reason: brokerv1.ReasonIdentityNotGranted,
		},
		{name: "a grant for the token does not widen a login", objects: beside(grant(clouds, fx.Logins, short), clouds), target: aws, options: ecr, source: role, verify: isNarrowed},
		{name: "a grant for logins does not widen the token", objects: beside(all, clouds, short), target: aws, source: role, verify: isNarrowed},

		{name: "the other cloud's", objects: all, target: azure, options: ecr, reason: invalid},
		{name: "another partition's", objects: grant(clouds, "logins: {registries: ["+inChina+"]}"), target: aws, options: client.RegistryLogin(inChina), reason: invalid},
		{name: "another Azure cloud's", objects: all, config: resolver.Config{AzureCloud: testenv.Must(resolver.NamedAzureCloud("china"))}, target: azure, options: acr, reason: invalid},
		{
			name: "an unknown Azure cloud's", objects: all, target: azure, options: acr, reason: invalid,
			config: resolver.Config{AzureCloud: testenv.Must(resolver.CustomAzureCloud("https://a.example", "https://b.example", "https://b.example/"))},
		},
		{name: "no service", objects: grant(clouds), target: azure, options: &brokerv1.TokenOptions{Login: &brokerv1.LoginOptions{}}, reason: invalid},
		{name: "an empty name", objects: grant(clouds), target: azure, options: client.ClusterLogin(""), reason: invalid},
		{name: "with a scope", objects: all, target: azure, options: &brokerv1.TokenOptions{Login: acr.GetLogin(), Azure: scopes("api://x/.default").GetAzure()}, reason: invalid},
		{name: "a grant that lists no registry", objects: grant(clouds, "logins: {registries: [registry.example]}"), target: azure, reason: notGranted},
		{name: "too many", objects: grant(clouds, "logins: {clusters: ["+strings.Repeat("c, ", 256)+"c]}"), target: azure, reason: notGranted},
	})
}
