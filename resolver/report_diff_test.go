package resolver_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

const (
	vaultScope  = "https://vault.azure.net/.default"
	tenantsApp  = "spiffe://cluster.local/ns/{namespace}/sa/app"
	outsider    = "spiffe://cluster.local/ns/elsewhere/sa/controller"
	otherTenant = "71000000-0000-0000-0000-000000000000"
)

// maxChoices is more than drawManifests uses.
const maxChoices = 250

// drawManifests turns numbers into an input. Each number decides one thing, so changing one is a
// small edit. Namespaces a and b are in the input, and x and y are not.
func drawManifests(choices []int) []string {
	pick := func(options ...string) string {
		option := options[choices[0]%len(options)]
		choices = choices[1:]
		return option
	}
	sometimes := func(fields ...string) []string {
		return slices.DeleteFunc(fields, func(string) bool { return pick("keep", "drop") == "drop" })
	}
	usually := func(document string) string {
		return pick(append(slices.Repeat(list(document), 14), "", fx.Disabled(document))...)
	}
	set := func(all string) string {
		return pick(append(slices.Repeat(list(all), 6), "{list: [a]}", "{list: [a, b]}", "{list: [b, x]}", "{selector: {matchLabels: {env: prod}}}",
			"{selector: {matchLabels: {env: prod, team: shop}}}", "{selector: {matchExpressions: [{key: team, operator: Exists}]}}",
			"{list: [a], selector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}}")...)
	}
	azure := func(namespace, name string) string {
		own := fx.AzureSecret(namespace, name, "own", sometimes("AZURE_ADDITIONAL_TENANTS: "+otherTenant)...)
		own = strings.Replace(own, fx.GUID("own"), fx.GUID(pick("one", "two")), 1)
		own = strings.Replace(own, fx.Subscription("own"), fx.Subscription(pick("one", "two")), 1)
		return usually(pick("", own, own, fx.SharedReference(namespace, name, "shared")))
	}
	role := func(name string, sources ...string) string {
		document := fx.Role(name, pick(sources...), set("{}"), sometimes(
			"policyARNs: ['arn:aws:iam::aws:policy/"+pick("ReadOnly", "Admin")+"']", "tags: {"+name+": "+pick("x", "'{namespace}'")+"}",
			"sessionName: "+pick("ci", "'ns-{namespace}'"), "sourceIdentity: "+pick("ci", "admin"),
			`inlinePolicy: '{"Statement":[{"Effect":"Allow","Resource":"*","Action":"`+pick("s3:*", "*")+`"}]}'`)...)
		return usually(strings.Replace(document, fx.RoleARN(name), fx.RoleARN(pick(name, name, "admin")), 1))
	}
	grant := func(name string) string {
		return usually(fx.Grant(name, pick(fx.Caller, tenantsApp), append(sometimes(
			"azure: {"+strings.Join(sometimes("allowGlobal: true", "allowIdentities: [shared]", "scopes: ['"+vaultScope+"']"), ", ")+"}",
			"aws: {"+pick("", "allowSources: ['*']", "allowSources: [AWSClusterRoleIdentity/jump]")+"}",
			"awsRoleIdentities: "+pick("[r]", "[r, s]", "[s, jump]"), "allowEnrollment: true", "allowSTSEndpoint: true",
			"explainOnly: "+pick("false", "false", "true")), "namespaces: "+set("{all: true}"))...))
	}
	namespace := func(name string) string { return usually(fx.Namespace(name, sometimes("env: prod", "team: shop")...)) }
	return list(
		namespace("a"), namespace("b"), grant("first"), grant("second"), grant("third"),
		azure("a", fx.NamespaceSecret), azure("a", "extra"), azure("b", fx.NamespaceSecret),
		role("jump", "", "Static/root"), role("r", "Role/jump", "Static/root", ""), role("s", "Role/jump", "Static/root", "Role/r"),
		usually(fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, pick("global", "one"))),
		usually(fx.SharedIdentity("shared", set("{}"), sometimes("additionalTenants: ["+otherTenant+"]")...)),
		usually(fx.Controller(set("{}"))), usually(fx.Static("root", set("{}"))), usually(fx.Keys("root", pick("old", "new"))),
		usually(fx.WebIdentity("b", pick("web", "admin"))),
	)
}

// grantedToken is what the resolver allows one request.
type grantedToken struct {
	caller, via, namespace, source, scope string
	principal                             string // the client ID or the ARN
	details                               string // all else that the token can do
}

// tokensFrom makes every request that can succeed, as a server would.
func tokensFrom(t *testing.T, r *resolver.Resolver, namespaces ...string) map[grantedToken]bool {
	tokens := map[grantedToken]bool{}
	ways := map[string]*resolver.Resolver{"certificate": r, "enrollment": r.ForEnrolled(), "sts-endpoint": r.ForSTSEndpoint()}
	for _, namespace := range namespaces {
		var requests []resolver.Request
		for _, identity := range list("", "Static/root", "Role/jump", "Role/r", "Role/s", "ServiceAccount/aws-workload") {
			requests = append(requests, testenv.Must(r.Parse(fx.AWS(namespace, identity), nil)))
		}
		for _, target := range list(nil, fx.From("extra"), fx.From("hidden")) {
			for _, options := range list(&brokerv1.AzureTokenOptions{}, &brokerv1.AzureTokenOptions{TenantId: otherTenant}) {
				for _, options.Scopes = range list(nil, list(vaultScope)) {
					requests = append(requests, testenv.Must(r.Parse(fx.Azure(namespace, target), azureOptions(options))))
				}
			}
		}
		for home, caller := range map[string]string{"platform": fx.Caller, "elsewhere": outsider, namespace: strings.Replace(tenantsApp, "{namespace}", namespace, 1)} {
			for via, way := range ways {
				if via == "sts-endpoint" && home != namespace || via == "enrollment" && r.CheckEnrollment(t.Context(), caller, home) != nil {
					continue
				}
				for _, req := range requests {
					p, err := way.Resolve(t.Context(), caller, &req)
					if err == nil && via == "sts-endpoint" {
						_, err = r.SelectRole(t.Context(), caller, namespace, p.AWS().Role.ARN.Text)
					}
					if err == nil {
						tokens[tokenOf(p, grantedToken{caller: caller, via: via, namespace: namespace})] = true
					}
				}
			}
		}
	}
	return tokens
}

func tokenOf(p *plan.Plan, token grantedToken) grantedToken {
	token.source = p.Identity().GetSource()
	switch {
	case p.Azure() != nil:
		token.principal, token.scope = p.Azure().ClientID, p.Azure().Scope
		token.details = fmt.Sprint(p.Azure().TenantID, p.SubscriptionID, p.LastCredential)
	case p.AWS().Keys != nil:
		token.details = p.AWS().Keys.AccessKeyID
	case p.AWS().Role != nil:
		token.principal = p.AWS().Role.ARN.Text
		for link := p.AWS(); link != nil; link = link.Parent {
			token.details += link.Source
			if role := link.Role; role != nil {
				token.details += fmt.Sprint(role.ARN, role.InlinePolicy, role.PolicyARNs, role.Tags, role.SessionName, role.SourceIdentity)
			}
		}
	}
	return token
}

func onlyIn(a, b map[grantedToken]bool) []grantedToken {
	return slices.DeleteFunc(slices.Collect(maps.Keys(a)), func(token grantedToken) bool { return b[token] })
}

func shows(row resolver.AccessRow, token grantedToken) bool {
	return row.Caller == token.caller && row.Via == token.via && row.Namespace == token.namespace &&
		row.Source == token.source && row.Scope == token.scope && strings.Contains(row.Identity, token.principal)
}

// version is one state of the input, and what the resolver gives from it.
type version struct {
	documents []string
	resolver  *resolver.Resolver
	// inside is for the input's namespaces, and outside for a cluster that has more namespaces, Secrets and grants.
	inside, outside map[grantedToken]bool
}

func newVersion(t *testing.T, documents []string) version {
	others := list(fx.Namespace("x"), fx.Namespace("y", "env: prod", "team: shop"),
		fx.AzureSecret("x", "extra", "x"), fx.SharedReference("y", "extra", "shared"), fx.SharedReference("a", "hidden", "shared"),
		fx.Grant("elsewhere", outsider, "namespaces: {list: [a]}", "azure: {allowIdentities: [shared]}", "aws: {}"))
	input := newResolver(t, open(t, resolver.Kinds{}, documents...), resolver.Config{})
	cluster := newResolver(t, open(t, resolver.Kinds{}, slices.Concat(documents, others)...), resolver.Config{})
	return version{documents, input, tokensFrom(t, input, "a", "b"), tokensFrom(t, cluster, "a", "x", "y")}
}

// wantRows checks that rows show what has gives and lacks does not. It counts the changes in seen.
func wantRows(t *testing.T, rows []resolver.AccessRow, has, lacks version, seen map[string]int) {
	t.Helper()
	changed := onlyIn(has.inside, lacks.inside)
	for _, token := range changed {
		seen[token.via]++
		if !slices.ContainsFunc(rows, func(row resolver.AccessRow) bool { return shows(row, token) }) {
			t.Errorf("no row shows %+v", token)
		}
	}
	for _, row := range rows {
		if row.Rule == "" && row.Namespace != fx.BrokerNamespace && !slices.ContainsFunc(changed, func(token grantedToken) bool { return shows(row, token) }) {
			t.Errorf("nothing changed for %+v", row)
		}
	}
	for _, token := range onlyIn(has.outside, lacks.outside) {
		seen["outside"]++
		if !slices.ContainsFunc(rows, func(row resolver.AccessRow) bool {
			return row.Namespace == "" || row.Namespace == token.namespace
		}) {
			t.Errorf("no row or rule shows %+v", token)
		}
	}
}

// isBusy reports whether enough is granted for most edits to matter.
func (v version) isBusy() bool {
	has := func(via, source string) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(v.inside)), func(token grantedToken) bool {
			return token.via == via && strings.HasPrefix(token.source, source)
		})
	}
	return has("sts-endpoint", "AWS") && has("enrollment", "Secret") && has("certificate", "AWSClusterStatic")
}

func TestADiffShowsExactlyWhatAnEditChangesForSomeCaller(t *testing.T) {
	const seeds = 2
	seen := map[string]int{}
	for seed := range uint64(seeds) {
		random, choices := rand.New(rand.NewPCG(seed, 0)), make([]int, maxChoices)
		var before version
		for !before.isBusy() {
			for i := range choices {
				choices[i] = random.IntN(1 << 20)
			}
			before = newVersion(t, drawManifests(choices))
		}
		for i := range choices {
			edited := slices.Clone(choices)
			edited[i] += 1 + 2*random.IntN(8) // An odd step changes every choice between two.
			documents := drawManifests(edited)
			if slices.Equal(documents, before.documents) {
				continue
			}
			after := newVersion(t, documents)
			gains, losses, err := after.resolver.Diff(t.Context(), before.resolver)
			testenv.NoError(t, err)
			wantRows(t, gains, after, before, seen)
			wantRows(t, losses, before, after, seen)
			if t.Failed() {
				t.Fatalf("seed %d, with the edit:\n%s", seed, cmp.Diff(before.documents, after.documents))
			}
		}
	}
	for _, kind := range list("certificate", "enrollment", "sts-endpoint", "outside") {
		if seen[kind] < 10 {
			t.Errorf("only %d changes were of the kind %s", seen[kind], kind)
		}
	}
}

func TestADiffOfRulesTellsWideningFromNarrowing(t *testing.T) {
	const prod, prodShop = "{selector: {matchLabels: {env: prod}}}", "{selector: {matchLabels: {env: prod, team: shop}}}"
	for _, c := range []struct {
		name, before, after string
		gains, losses       []string
	}{
		{"no change", prod, prod, nil, nil},
		{"all to a selector", "{}", prod, nil, list("any other namespace")},
		{"a requirement is added", prod, prodShop, nil, list("any other namespace labelled env=prod")},
		{"a requirement is dropped", prodShop, prod, list("any other namespace labelled env=prod"), nil},
		{"a list grows", "{list: [x]}", "{list: [x, y]}", list("y listed, and not in the input"), nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			load := func(allowed string) *resolver.Resolver {
				return newResolver(t, open(t, resolver.Kinds{}, fx.Controller("{}"), fx.Role("r", "", allowed)), resolver.Config{})
			}
			rules := func(rows []resolver.AccessRow) (texts []string) {
				for _, row := range rows {
					texts = append(texts, strings.TrimSpace(row.Namespace+" "+row.Rule))
				}
				return texts
			}
			gains, losses, err := load(c.after).Diff(t.Context(), load(c.before))
			testenv.NoError(t, err)
			if !slices.Equal(rules(gains), c.gains) || !slices.Equal(rules(losses), c.losses) {
				t.Errorf("the gains are %q and the losses %q, want %q and %q", rules(gains), rules(losses), c.gains, c.losses)
			}
		})
	}
}

func TestADiffShowsANewRightToACredentialThatIsNotInTheInput(t *testing.T) {
	const onlyA = "namespaces: {list: [a]}"
	load := func(documents ...string) *resolver.Resolver {
		return newResolver(t, open(t, resolver.Kinds{}, append(documents, fx.Namespace("a"))...), resolver.Config{})
	}
	grant := func(fields ...string) string { return fx.Grant("g", fx.Caller, append(fields, onlyA)...) }
	for _, c := range []struct {
		name          string
		before, after []string
		gains         []string
	}{
		{"Azure", nil, list(grant("azure: {}")), list("the namespace's own Azure credentials")},
		{"the global credential", list(grant("azure: {}")), list(grant("azure: {allowGlobal: true}")), list("the global Azure credential")},
		{"a shared identity", list(grant("azure: {}")), list(grant("azure: {allowIdentities: [s]}")), list("AzureSharedIdentity/s")},
		{"AWS", nil, list(grant("aws: {}")), list("each AWS identity that admits the namespace")},
		{"a role", nil, list(grant("awsRoleIdentities: [r]")), list(roleSource)},
		{"a role that does not admit the namespace", list(fx.Role("r", "", "{list: []}")), list(fx.Role("r", "", "{list: []}"), grant("awsRoleIdentities: [r]")), nil},
		{"a Secret is removed", list(grant("azure: {}"), fx.AzureSecret("a", fx.NamespaceSecret, "a")), list(grant("azure: {}")), nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			rows, _, err := load(c.after...).Diff(t.Context(), load(c.before...))
			testenv.NoError(t, err)
			var gains []string
			for _, row := range rows {
				gains = append(gains, row.Identity)
			}
			if !slices.Equal(gains, c.gains) {
				t.Errorf("the gains are %q, want %q", gains, c.gains)
			}
		})
	}
}

func TestADiffShowsAGainThatNeedsAnObjectKeptElsewhere(t *testing.T) {
	const onlyA, none = "{list: [a]}", "{list: []}"
	sealed := "{apiVersion: bitnami.com/v1alpha1, kind: SealedSecret, metadata: {namespace: a, name: aso-credential}, spec: {encryptedData: {key: AgB1}}}"
	own := fx.AzureSecret("a", fx.NamespaceSecret, "a")
	bySelector := fx.Grant("g", fx.Caller, "namespaces: {selector: {matchLabels: {env: prod}}}", "azure: {}", "aws: {}")
	grant := func(fields string) string { return fx.Grant("g", fx.Caller, "namespaces: "+onlyA, fields) }
	allowsShared := grant("azure: {allowIdentities: [s]}")
	for _, c := range []struct {
		name             string
		documents        []string
		from, to         string
		caller, identity string
	}{
		{"a role is repointed where the labels are unknown", list(own, bySelector, fx.Controller("{}"), fx.Role("r", "", onlyA)), fx.RoleARN("r"), fx.RoleARN("admin"), "", fx.RoleARN("admin")},
		{"a Secret changes where there is no grant", list(own), fx.GUID("a"), fx.GUID("admin"), "", fx.GUID("admin")},
		{"a shared identity is repointed", list(sealed, allowsShared, fx.SharedIdentity("s", onlyA)), fx.GUID("s"), fx.GUID("admin"), fx.Caller, fx.GUID("admin")},
		{"a shared identity admits the namespace", list(sealed, allowsShared, fx.SharedIdentity("s", none)), none, onlyA, fx.Caller, fx.GUID("s")},
		{"a shared identity is granted", list(sealed, grant("azure: {}"), fx.SharedIdentity("s", onlyA)), "azure: {}", "azure: {allowIdentities: [s]}", fx.Caller, fx.GUID("s")},
		{"AWS is granted beside a source identity", list(own, grant("azure: {}"), fx.Controller("{}")), "azure: {}", "azure: {}, aws: {}", fx.Caller, "each AWS identity"},
	} {
		t.Run(c.name, func(t *testing.T) {
			load := func(text string) *resolver.Resolver {
				return newResolver(t, open(t, resolver.Kinds{}, text), resolver.Config{})
			}
			before := fx.Join(c.documents...)
			gains, _, err := load(strings.Replace(before, c.from, c.to, 1)).Diff(t.Context(), load(before))
			testenv.NoError(t, err)
			if !slices.ContainsFunc(gains, func(a resolver.AccessRow) bool {
				return a.Namespace == "a" && a.Caller == c.caller && strings.Contains(a.Identity, c.identity)
			}) {
				t.Errorf("the gains are %+v", gains)
			}
		})
	}
}
