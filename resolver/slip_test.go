package resolver_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

// slipExceptions are the slips that may give somebody more. Each pattern matches "HOW KIND PATH".
var slipExceptions = []struct{ pattern, reason string }{
	{
		`^drop .* spec\.(inlinePolicy|policyARNs|tags.*|durationSeconds|sourceIdentityRef|secretRef\.namespace|explainOnly|loginsOnly|awsSession.*|.*\.selector\..*)$`,
		"A folder has no earlier version to compare with, so deleting the line is how a person lifts a limit. An API server refuses that edit.",
	},
	{
		`^blank .* spec\.(allowedNamespaces|policyARNs|tags.*|secretRef\.namespace|.*\.selector\.match\w+)$`,
		`Somebody wrote [], {} or "" there, which has a documented meaning.`,
	},
	{`^misspell .* spec\.(tags\..*|.*\.matchLabels\..*)$`, "Those keys are the user's own words, so the broker cannot tell."},
	{`^(null|blank|drop) .* metadata\.annotations(\.credbroker.dev/disabled)?$`, "Removing the annotation is how a stop is lifted."},
	{`^(\w+ Namespace metadata\.labels.*|drop Namespace )$`, "NotIn admits whatever lacks the label, and a namespace with no manifest is not stopped."},
	{`^drop Secret $`, "allowGlobal says that a namespace with no Secret gets the global credential."},
	{`^(blank|null) Secret stringData\.AZURE_CLIENT_ID$`, "In ASO's global Secret, that is the system-assigned identity."},
}

// alwaysTried matches the slips in a grant's own limits, which a sample would often miss.
var alwaysTried = regexp.MustCompile(`spec\.(awsSession|logins)`)

func TestNoSlipGivesAnybodyMore(t *testing.T) {
	const worlds, slipsEach = 12, 60
	testenv.InVirtualTime(t, func(t *testing.T) {
		narrowed := 0
		for seed := range uint64(worlds) {
			random := rand.New(rand.NewPCG(seed, 0))
			world := randomWorld(random)
			r := newEdited(t, "# Each object has a file, so that a slip parses only one again.")
			write := func(i int, document string) { fx.Write(t, r.dir, fmt.Sprint(i, ".yaml"), document) }
			for i, document := range world {
				write(i, document)
			}
			testenv.Must(r.Reader().View(t.Context(), true))
			before := accessOf(t, r.Resolver)
			slips := slipsOf(world)
			random.Shuffle(len(slips), func(i, j int) { slips[i], slips[j] = slips[j], slips[i] })
			for i, s := range slips {
				if i >= slipsEach && !alwaysTried.MatchString(s.String()) {
					continue
				}
				write(s.object, s.apply(world[s.object]))
				_, err := r.Reader().View(t.Context(), true)
				after := accessOf(t, r.Resolver)
				write(s.object, world[s.object])
				if testenv.Must(r.Reader().View(t.Context(), true)); err != nil {
					continue // The file is refused.
				}
				if len(after) < len(before) {
					narrowed++
				}
				maps.DeleteFunc(after, func(access string, _ bool) bool { return before[access] })
				excepted := func(e struct{ pattern, reason string }) bool {
					return regexp.MustCompile(e.pattern).MatchString(s.String())
				}
				if len(after) > 0 && !slices.ContainsFunc(slipExceptions, excepted) {
					t.Errorf("seed %d: %s gives %s", seed, s, slices.Min(slices.Collect(maps.Keys(after))))
				}
			}
		}
		if narrowed < worlds*slipsEach/4 {
			t.Errorf("only %d slips took access away, so the worlds give too little to test", narrowed)
		}
	})
}

// randomWorld returns valid objects, with most fields that narrow access in use.
func randomWorld(random *rand.Rand) []string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	maybeStopped := func(o string) string { return pick(o, o, o, o, fx.Disabled(o)) }
	some := func() string {
		return pick("{list: [a]}", "{selector: {matchLabels: {env: prod, team: a}}}",
			"{selector: {matchLabels: {env: prod}, matchExpressions: [{key: team, operator: NotIn, values: [b]}]}}")
	}
	return list(
		fx.Namespace("a", "env: prod", "team: a"), maybeStopped(fx.Namespace("b", "env: prod", "team: b")), fx.Namespace("c", "env: test", "team: a"),
		fx.Grant("all", fx.Caller, everywhere, "azure: {allowGlobal: true, allowIdentities: [previews]}", "aws: {}"),
		maybeStopped(fx.Grant("some", deployerOfA, "namespaces: "+some(), "azure: {}", "awsRoleIdentities: [r]", allowEndpoint)),
		fx.Grant("on-call", "on-call.example", everywhere, "aws: {}", "explainOnly: true"),
		fx.Grant("narrow", "narrow.example", everywhere, "aws: {}", "awsSession: {durationSeconds: 900, "+
			pick(`inlinePolicy: '{"Statement": []}'}`, "policyARNs: ['arn:aws:iam::aws:policy/ReadOnlyAccess']}")),
		fx.Grant("logins", "logins.example", everywhere, "aws: {}", "logins: {clusters: [c]}", "loginsOnly: true"),
		fx.Role("open", "Role/jump", "{all: true}"),
		fx.Controller("{}"), fx.Keys("root", "of-the-broker"),
		fx.Object("AWSClusterStaticIdentity", "name: root", "allowedNamespaces: {}", "secretRef: {name: root-keys, namespace: c}"),
		strings.Replace(fx.Keys("root", "root"), fx.BrokerNamespace, "c", 1),
		fx.Role("jump", "Static/root", "{}"),
		maybeStopped(fx.Role("r", "Role/jump", some(), "durationSeconds: 900", "tags: {team: a}",
			pick(`inlinePolicy: '{"Statement": []}'`, "policyARNs: ['arn:aws:iam::aws:policy/ReadOnlyAccess']"))),
		fx.WebIdentity("a", "w", `inlinePolicy: '{"Statement": []}'`),
		maybeStopped(fx.SharedIdentity("previews", some())), fx.SharedReference("b", fx.NamespaceSecret, "previews"),
		maybeStopped(ofNamespace), pick(global, fx.AzureIDs(fx.BrokerNamespace, fx.GlobalSecret, "global")),
	)
}

// accessOf describes each request that is allowed, with all that limits its token.
func accessOf(t *testing.T, r *resolver.Resolver) map[string]bool {
	access := map[string]bool{}
	for _, namespace := range list("a", "b", "c") {
		targets := list(fx.Azure(namespace, nil))
		for _, identity := range list("", "Static/root", "Role/jump", "Role/r", "Role/open", "ServiceAccount/aws-workload") {
			targets = append(targets, fx.AWS(namespace, identity))
		}
		for _, target := range targets {
			for _, caller := range list(fx.Caller, deployerOfA, "on-call.example", "narrow.example", "logins.example") {
				if got := describeToken(t, r, caller, target); got != "" {
					access[fmt.Sprint(caller, " in ", namespace, ": ", got)] = true
				}
			}
		}
	}
	return access
}

func describeToken(t *testing.T, r *resolver.Resolver, caller string, target *brokerv1.Target) (text string) {
	p, err := r.Resolve(t.Context(), caller, new(testenv.Must(r.Parse(target, nil))))
	if err != nil {
		return ""
	}
	if c := p.Azure(); c != nil {
		return fmt.Sprint(c.Source, " client ", c.ClientID, " of ", c.TenantID)
	}
	for link := p.AWS(); link != nil; link = link.Parent {
		if text += link.Source + " "; link.Keys != nil {
			text += link.Keys.AccessKeyID
		} else if role := link.Role; role != nil {
			text += fmt.Sprint(role.ARN.Text, role.InlinePolicy, role.PolicyARNs, role.Tags, role.DurationSeconds, " from ")
		}
	}
	return text
}

// slip is one mistake at one place in one object. Its path holds keys and indexes.
type slip struct {
	how    string
	object int
	kind   string
	path   []any
}

func (s slip) String() string {
	var path []string
	for _, step := range s.path {
		if key, ok := step.(string); ok {
			path = append(path, key)
		}
	}
	return s.how + " " + s.kind + " " + strings.Join(path, ".")
}

func decodeObject(document string) (fields map[string]any) {
	if err := yaml.Unmarshal([]byte(document), &fields); err != nil {
		panic(err)
	}
	return fields
}

func slipsOf(world []string) (slips []slip) {
	for i, document := range world {
		fields := decodeObject(document)
		kind := fields["kind"].(string)
		slips = append(slips, slip{"drop", i, kind, nil})
		var walk func(value any, path []any)
		visit := func(value any, path []any, hows ...string) {
			for _, how := range hows {
				slips = append(slips, slip{how, i, kind, path})
			}
			walk(value, path)
		}
		walk = func(value any, path []any) {
			items, _ := value.([]any)
			for n, item := range items {
				visit(item, append(slices.Clip(path), n), "null", "blank", "drop")
			}
			entries, _ := value.(map[string]any)
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				// A name or a kind that is lost makes the whole file unusable, and those would be most of the slips.
				if !slices.Contains(list("apiVersion", "kind", "name"), key) || len(path) > 1 {
					visit(entries[key], append(slices.Clip(path), key), "null", "blank", "drop", "misspell")
				}
			}
		}
		walk(fields, nil)
	}
	return slips
}

func (s slip) apply(document string) string {
	if s.path == nil {
		return "# dropped"
	}
	return string(testenv.Must(yaml.Marshal(s.edit(decodeObject(document), s.path))))
}

// edit returns value with the slip at path. As in YAML's block style, a map or a list that loses
// its last entry becomes null.
func (s slip) edit(value any, path []any) any {
	if len(path) == 0 {
		return map[string]any{"blank": blankLike(value)}[s.how]
	}
	last := len(path) == 1
	if items, ok := value.([]any); ok {
		n := path[0].(int)
		if !last || s.how != "drop" {
			items[n] = s.edit(items[n], path[1:])
		} else if items = slices.Delete(items, n, n+1); len(items) == 0 {
			return nil
		}
		return items
	}
	entries, key := value.(map[string]any), path[0].(string)
	switch {
	case last && s.how == "misspell":
		entries[key[:len(key)-1]] = entries[key]
		delete(entries, key)
	case last && s.how == "drop":
		if delete(entries, key); len(entries) == 0 {
			return nil
		}
	default:
		entries[key] = s.edit(entries[key], path[1:])
	}
	return entries
}

func blankLike(value any) any {
	switch value.(type) {
	case map[string]any:
		return map[string]any{}
	case []any:
		return []any{}
	case float64:
		return 0
	}
	return ""
}
