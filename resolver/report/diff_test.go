package report_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/resolver/report"
)

const (
	vaultScope  = "https://vault.azure.net/.default"
	tenantsApp  = "spiffe://cluster.local/ns/{namespace}/sa/app"
	otherTenant = "71000000-0000-0000-0000-000000000000"
	// grantsAction is in the policies of grants, and in no role's.
	grantsAction = "sqs:"
)

// maxChoices is more than drawManifests uses.
const maxChoices = 300

// drawManifests turns numbers into an input. Each number decides one thing, so changing one is a
// small edit.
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
		return pick(append(slices.Repeat(list(all), 6), "{list: [a]}", "{list: [a, b]}", "{list: [b]}", "{selector: {matchLabels: {env: prod}}}",
			"{selector: {matchLabels: {env: prod, team: shop}}}", "{selector: {matchExpressions: [{key: team, operator: Exists}]}}",
			"{list: [a], selector: {matchExpressions: [{key: env, operator: NotIn, values: [prod]}]}}")...)
	}
	azure := func(namespace, name string) string {
		own := fx.AzureSecret(namespace, name, "own", sometimes("AZURE_ADDITIONAL_TENANTS: "+otherTenant)...)
		own = strings.Replace(own, fx.GUID("own"), fx.GUID(pick("one", "two", "shared")), 1)
		own = strings.Replace(own, fx.Subscription("own"), fx.Subscription(pick("one", "two")), 1)
		return usually(pick("", own, own, strings.Replace(own, "_SECRET", "_SECERT", 1), fx.SharedReference(namespace, name, "shared")))
	}
	role := func(name string, sources ...string) string {
		document := fx.Role(name, pick(sources...), set("{}"), sometimes(
			"policyARNs: ['arn:aws:iam::aws:policy/"+pick("ReadOnly", "Admin")+"']", "tags: {"+name+": "+pick("x", "'{namespace}'")+"}",
			"sessionName: "+pick("ci", "'ns-{namespace}'"), "sourceIdentity: "+pick("ci", "admin"),
			"externalID: "+pick("one", "two"), "durationSeconds: "+pick("900", "43200"),
			`inlinePolicy: '{"Statement":[{"Effect":"Allow","Resource":"*","Action":"`+pick("s3:*", "*")+`"}]}'`)...)
		return usually(strings.Replace(document, fx.RoleARN(name), fx.RoleARN(pick(name, name, "admin")), 1))
	}
	// The grants agree on it. A conflict can be seen only in an input that has both grants.
	session := `awsSession: {inlinePolicy: '{"Action":"` + grantsAction + pick("Get", "*") + `"}', durationSeconds: ` + pick("900", "1800") + "}"
	grant := func(name string) string {
		return usually(fx.Grant(name, pick(fx.Caller, tenantsApp, tenantsApp, strings.Replace(tenantsApp, "/app", "/*", 1)), append(sometimes(
			"azure: {"+strings.Join(sometimes("allowGlobal: true", "allowIdentities: "+pick("[shared]", "['*']", "['*', shared]", "['only-{namespace}']"), "scopes: ['"+vaultScope+"']"), ", ")+"}",
			"aws: {"+pick("", "allowSources: ['*']", "allowSources: [AWSClusterRoleIdentity/jump]")+"}",
			"awsRoleIdentities: "+pick("[r]", "[r, s]", "[s, jump]"), "allowEnrollment: true", "allowSTSEndpoint: true",
			"allowStatus: true", session, "allowEntraEndpoint: true, allowEntraAudience: "+pick("true", "false"),
			"loginsOnly: "+pick("false", "false", "true"),
			"logins: {"+strings.Join(sometimes("registries: ["+fx.ECR+"]", "clusters: ['{namespace}-prod']", "databases: ['"+fx.Database+"']"), ", ")+"}",
			"explainOnly: "+pick("false", "false", "true")), "namespaces: "+set("{all: true}"))...))
	}
	namespace := func(name string) string { return usually(fx.Namespace(name, sometimes("env: prod", "team: shop")...)) }
	return list(
		namespace("a"), namespace("b"), grant("first"), grant("second"), grant("third"),
		azure("a", fx.NamespaceSecret), azure("a", "extra"), azure("b", fx.NamespaceSecret),
		role("jump", "", "Static/root"), role("r", "Role/jump", "Static/root", ""), role("s", "Role/jump", "Static/root", "Role/r"),
		usually(fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, pick("global", "one"))),
		usually(fx.SharedIdentity("shared", set("{}"), sometimes("additionalTenants: ["+otherTenant+"]")...)),
		usually(fx.SharedIdentity("only-a", set("{}"))),
		usually(fx.Controller(set("{}"))), usually(fx.Static("root", set("{}"))), usually(fx.Keys("root", pick("old", "new"))),
		usually(fx.WebIdentity("b", pick("web", "admin"))),
	)
}

// token is what the resolver allows one request.
type token struct {
	caller, via, namespace, source, scope, login string
	details                                      string // all else that it can do
	grantsPolicy                                 string
}

// tokens has the seconds that each lasts, link by link.
type tokens map[token][]int32

// tokensFrom makes every request that can succeed in a cluster that has the documents.
func tokensFrom(t *testing.T, documents []string) tokens {
	r, all := open(t, documents...), tokens{}
	ways := map[string]*resolver.Resolver{"status": r.ForStatus()}
	for _, access := range list(resolver.Certificate, resolver.Enrolled, resolver.STSEndpoint, resolver.EntraEndpoint, resolver.EntraAudience) {
		ways[access.String()] = r.For(access)
	}
	for i, namespace := range list("a", "b") {
		if documents[i] == "" {
			continue
		}
		var requests []resolver.Request
		for _, identity := range list("", "Static/root", "Role/jump", "Role/r", "Role/s", "ServiceAccount/aws-workload") {
			requests = append(requests, testenv.Must(r.Parse(fx.AWS(namespace, identity), nil)))
		}
		cluster := client.ClusterLogin(namespace + "-prod")
		requests = append(requests, testenv.Must(r.Parse(fx.Azure(namespace, nil), cluster)))
		for _, options := range list(cluster, client.RegistryLogin(fx.ECR), client.DatabaseLogin(fx.Database)) {
			requests = append(requests, testenv.Must(r.Parse(fx.AWS(namespace, "Role/r"), options)))
		}
		for _, target := range list(nil, fx.From("extra")) {
			for _, options := range list(&brokerv1.AzureTokenOptions{}, &brokerv1.AzureTokenOptions{TenantId: otherTenant}) {
				for _, options.Scopes = range list(nil, list(vaultScope)) {
					requests = append(requests, testenv.Must(r.Parse(fx.Azure(namespace, target), &brokerv1.TokenOptions{Azure: options})))
				}
			}
		}
		var byClientID []resolver.Request
		for _, app := range list("one", "two", "shared", "only-a") {
			byClientID = append(byClientID, testenv.Must(r.ParseClient(namespace, "app", fx.GUID(app), nil)))
		}
		for _, caller := range list(fx.Caller, strings.Replace(tenantsApp, "{namespace}", namespace, 1)) {
			for via, way := range ways {
				asked := requests
				if strings.HasPrefix(via, "entra") {
					asked = byClientID
				}
				for _, req := range asked {
					if p, err := way.Resolve(t.Context(), caller, &req); err == nil {
						all.add(p, token{caller: caller, via: via, namespace: namespace})
					}
				}
			}
		}
	}
	return all
}

func (all tokens) add(p *plan.Plan, got token) {
	var seconds []int32
	got.source = p.Identity().GetSource()
	if c, ok := p.Underlying().(*plan.Azure); ok {
		got.scope, got.details = c.Scope, fmt.Sprint(c.ClientID, c.TenantID, p.SubscriptionID, p.LastCredential)
	}
	if login := p.Login(); login != nil {
		got.scope, got.login = "", login.Target.String()
	}
	for link, _ := p.Underlying().(*plan.AWS); link != nil; link = link.Parent {
		got.details += link.Source
		if link.Role != nil {
			role := *link.Role
			if strings.Contains(role.InlinePolicy, grantsAction) {
				got.grantsPolicy, role.InlinePolicy = role.InlinePolicy, ""
			}
			got.details += fmt.Sprint(role.ARN, role.InlinePolicy, role.PolicyARNs, role.Tags, role.SessionName, role.SourceIdentity, role.ExternalID.Reveal())
			seconds = append(seconds, role.DurationSeconds)
		} else if link.Keys != nil {
			got.details += link.Keys.AccessKeyID
		}
	}
	all[got] = seconds
}

// beyond returns the tokens that others lack, or have for a shorter time.
func (all tokens) beyond(others tokens) []token {
	return slices.DeleteFunc(slices.Collect(maps.Keys(all)), func(got token) bool {
		whole := got
		whole.grantsPolicy = ""
		return slices.ContainsFunc(list(got, whole), func(other token) bool {
			seconds, had := others[other]
			return had && slices.EqualFunc(all[got], seconds, func(now, before int32) bool { return now <= before })
		})
	})
}

// busy is the variety at which enough is granted for most edits to matter.
const busy = 7

// variety counts the kinds of token that are rare in a random input.
func (all tokens) variety() int {
	kinds := map[string]bool{}
	for got := range all {
		if got.grantsPolicy != "" {
			kinds["narrowed"] = true
		}
		if strings.HasSuffix(got.source, fx.GlobalSecret) && got.via != "status" {
			kinds["global"] = true
		}
		if whole := got; got.login != "" && got.via == "certificate" && strings.HasPrefix(got.source, "AWS") {
			if whole.login = ""; all[whole] == nil {
				kinds["only a login"] = true
			}
		}
		source, wanted := map[string]string{"sts-endpoint": "AWS", "enrollment": "Secret", "entra-audience": "Azure", "certificate": "AWSClusterStatic"}[got.via]
		if wanted && strings.HasPrefix(got.source, source) {
			kinds[got.via] = true
		}
	}
	return len(kinds)
}

// drawBusy redraws a part of the choices at a time, and keeps what is no less varied. Few whole draws are busy.
func drawBusy(t *testing.T, random *rand.Rand) (choices []int, had tokens) {
	choices = make([]int, maxChoices)
	for had.variety() < busy {
		next := slices.Clone(choices)
		for i := range next {
			if had == nil || random.IntN(10) == 0 {
				next[i] = random.IntN(1 << 20)
			}
		}
		if has := tokensFrom(t, drawManifests(next)); has.variety() >= had.variety() {
			choices, had = next, has
		}
	}
	return choices, had
}

// wantGain hides nothing, and then from half to all of what the edit left alone. It wants a gain each time.
func wantGain(t *testing.T, random *rand.Rand, before, after []string, gained []token) {
	t.Helper()
	for _, share := range list(0, 0.5+random.Float64()) {
		old, current := slices.Clone(before), slices.Clone(after)
		for i := range old {
			if old[i] == current[i] && random.Float64() < share {
				old[i], current[i] = "", ""
			}
		}
		diff := compare(t, old, current)
		if len(diff.Gains) == 0 {
			t.Fatalf("no gain shows %+v, with the visible edit:\n%s", gained[0], cmp.Diff(old, current))
		}
		// A report has rows for a namespace with no manifest too, so those are not new.
		if share > 0 || before[0] == "" && after[0] != "" || before[1] == "" && after[1] != "" {
			continue
		}
		var rows []report.Access
		for _, change := range diff.Gains {
			rows = append(rows, change.Gained...)
		}
		for _, got := range gained {
			if got.via == "certificate" && !slices.ContainsFunc(rows, func(a report.Access) bool {
				return strings.Replace(a.Caller, "*", "app", 1) == got.caller && a.Namespace == got.namespace &&
					a.Source == got.source && a.Scope == got.scope && a.Login == got.login
			}) {
				t.Fatalf("no row shows %+v, with the edit:\n%s", got, cmp.Diff(old, current))
			}
		}
	}
}

func TestADiffOfAnyPartShowsEveryGainOfTheWhole(t *testing.T) {
	seeds := 3 // Each takes some seconds. Raise it after a change to the diff.
	if testing.Short() {
		seeds = 2
	}
	seen := map[string]int{}
	for seed := range uint64(seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		choices, had := drawBusy(t, random)
		before := drawManifests(choices)
		if diff := compare(t, before, before); len(diff.Gains)+len(diff.Losses) > 0 {
			t.Errorf("seed %d differs from itself", seed)
		}
		for i := range choices {
			edited := slices.Clone(choices)
			edited[i] += 1 + 2*random.IntN(8) // An odd step changes every choice between two.
			after := drawManifests(edited)
			if slices.Equal(after, before) {
				continue
			}
			has := tokensFrom(t, after)
			gained, lost := has.beyond(had), had.beyond(has)
			if len(gained) > 0 {
				wantGain(t, random, before, after, gained)
			}
			if len(lost) > 0 { // Undoing the edit gives them back.
				wantGain(t, random, after, before, lost)
			}
			for _, got := range slices.Concat(gained, lost) {
				seen[got.via]++
				if got.login != "" {
					seen["logins"]++
				}
				if got.grantsPolicy != "" {
					seen["awsSession"]++
				}
			}
		}
	}
	for _, via := range list("certificate", "enrollment", "sts-endpoint", "entra-endpoint", "entra-audience", "status", "awsSession", "logins") {
		if seen[via] < 10 {
			t.Errorf("only %d changes were for %s", seen[via], via)
		}
	}
}

func TestADiffTellsWideningFromNarrowing(t *testing.T) {
	const prod, prodShop = "{selector: {matchLabels: {env: prod}}}", "{selector: {matchLabels: {env: prod, team: shop}}}"
	role := func(allowed string) []string { return list(fx.Role("r", "", allowed)) }
	marked := func(value string) []string {
		return list(strings.Replace(role(prod)[0], "name: r", "name: r, annotations: {credbroker.dev/jump-role: '"+value+"'}", 1))
	}
	grant := func(field string) []string { return list(fx.Grant("g", fx.Caller, "namespaces: {all: true}", field)) }
	for name, c := range map[string]struct{ narrow, wide []string }{
		"a selector and all":         {role(prod), role("{}")},
		"a further condition":        {role(prodShop), role(prod)},
		"a list":                     {role("{list: [x]}"), role("{list: [x, y]}")},
		"a list and all":             {role("{list: [x]}"), role("{}")},
		"a name and a wildcard":      {grant("azure: {allowIdentities: [s]}"), grant("azure: {allowIdentities: ['*']}")},
		"a cloud":                    {grant("azure: {}"), grant("azure: {}, aws: {}")},
		"explaining only":            {grant("azure: {}, allowStatus: true, explainOnly: true"), grant("azure: {}, allowStatus: true")},
		"an object with a stray key": {grant("aws: {}, stray: x"), grant("aws: {}, stray: x, azure: {}")},
		"Entra's own audience":       {grant("azure: {}, allowEntraEndpoint: true"), grant("azure: {}, allowEntraEndpoint: true, allowEntraAudience: true")},
		"a login":                    {grant("aws: {}"), grant("aws: {}, logins: {clusters: [c]}")},
		"logins only":                {grant("aws: {}, loginsOnly: true"), grant("aws: {}")},
		"a jump role's mark":         {marked("true"), role(prod)},
		"lifting a record":           {role(prod), marked("false")},
		"a stop":                     {list(fx.Disabled(role(prod)[0])), role(prod)},
		"a Secret that is invalid":   {list(fx.AzureSecret("a", "s", "a", "AUTH_MODE: x")), list(fx.AzureSecret("a", "s", "a"))},
	} {
		if diff := compare(t, c.narrow, c.wide); len(diff.Gains) != 1 || len(diff.Losses) != 0 {
			t.Errorf("%s: widening has %d gains and %d losses", name, len(diff.Gains), len(diff.Losses))
		}
		if diff := compare(t, c.wide, c.narrow); len(diff.Gains) != 0 || len(diff.Losses) != 1 {
			t.Errorf("%s: narrowing has %d gains and %d losses", name, len(diff.Gains), len(diff.Losses))
		}
	}
}

func TestNamingAnIdentityIsAGainForEntrasAudienceThoughAWildcardHadIt(t *testing.T) {
	grant := func(identities string) []string {
		return list(fx.Grant("g", tenantsApp, "namespaces: {all: true}", "allowEntraEndpoint: true", "allowEntraAudience: true", "azure: {allowIdentities: "+identities+"}"))
	}
	if gains := compare(t, grant("['*']"), grant("[prod]")).Gains; len(gains) != 1 {
		t.Errorf("the gains are %+v", gains)
	}
}

func TestRemovingWhatRestrictsIsAGain(t *testing.T) {
	const onlyA = "{list: [a]}"
	role, namespace := fx.Role("r", "", onlyA), fx.Namespace("a")
	for name, c := range map[string]struct {
		stays   []string
		removed string
		gain    string
	}{
		"the last role behind a jump role that is kept elsewhere": {nil, fx.Role("r", "Role/jump", onlyA), "AWSClusterRoleIdentity/jump"},
		"a disabled Secret":                                             {list(namespace), fx.Disabled(fx.AzureSecret("a", fx.NamespaceSecret, "a")), "Secret/a/aso-credential"},
		"a Secret that stops a shared identity":                         {list(namespace), fx.Disabled(fx.SharedReference("a", "s", "shared")), "Secret/a/s"},
		"a shared identity, which hides the Secrets with its client ID": {nil, fx.SharedIdentity("s", onlyA), "AzureSharedIdentity/s"},
		"the controller identity":                                       {nil, fx.Controller(onlyA), "AWSClusterControllerIdentity/default"},
		"one of two grants whose sessions differ": {
			list(namespace, fx.Controller(onlyA), role, sessionGrant("g", "durationSeconds: 900")), sessionGrant("h", "durationSeconds: 1800"), "AWSClusterRoleIdentity/r",
		},
		"one of two roles with the same ARN": {
			list(namespace, fx.Controller(onlyA), role, fx.Grant("g", tenantsApp, "namespaces: "+onlyA, "awsRoleIdentities: [r, twin]", "allowSTSEndpoint: true")),
			strings.Replace(role, "name: r", "name: twin", 1), "AWSClusterRoleIdentity/r",
		},
	} {
		if gains := compare(t, append(c.stays, c.removed), c.stays).Gains; len(gains) != 1 || gains[0].Object.String() != c.gain {
			t.Errorf("removing %s has the gains %+v", name, gains)
		}
	}
}

func sessionGrant(name, session string) string {
	return fx.Grant(name, fx.Caller, "namespaces: {all: true}", "aws: {}", "awsSession: {"+session+"}")
}

func TestASessionThatIsRefusedIsAFinding(t *testing.T) {
	base := list(fx.Namespace("a"), fx.Controller("{all: true}"), fx.Role("r", "", "{all: true}", "inlinePolicy: '{}'"))
	for says, grants := range map[string][]string{
		"has its own":        {sessionGrant("g", "inlinePolicy: '{}'")},
		"different sessions": {sessionGrant("g", "durationSeconds: 900"), sessionGrant("h", "durationSeconds: 1800")},
	} {
		rp := newReport(t, append(grants, base...)...)
		if len(rp.Access) > 0 || !slices.ContainsFunc(rp.Warnings, func(f report.Finding) bool {
			return f.Code == "session-refused" && f.Object == "CallerGrant/g" && strings.Contains(f.Message, says)
		}) {
			t.Errorf("%s: got the access %+v and the warnings %+v", says, rp.Access, rp.Warnings)
		}
	}
}
