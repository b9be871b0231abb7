package server_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// model is a second, naive statement of who may have which identity. It shares no
// code with the resolver. A name that is absent from a map does not exist.
type model struct {
	*rand.Rand
	gold    map[string]bool // by namespace
	grants  [4]modelGrant
	secrets map[string]modelSecret // by "NAMESPACE/NAME"
	groups  map[string]string      // a namespace's group names this Secret
	roles   map[string]modelRole
}

type modelGrant struct {
	caller                            string
	where                             modelSet
	azure, global, aws, sources, mute bool
}

type modelSecret struct {
	app    string
	broken bool
}

type modelRole struct {
	source   string // "" is the controller identity
	where    modelSet
	disabled bool
}

// modelSet is "all", "gold", or the names of namespaces.
type modelSet string

var (
	modelNamespaces = list("a", "b", "c")
	modelCallers    = list("spiffe://t/a", "spiffe://t/b", "spiffe://t/ops")
	modelSecrets    = list(fx.NamespaceSecret, "x")
	modelRoles      = list("p", "q", "r", "s")
	modelApps       = list("one", "two", "three", "four", "five", "six")
)

const modelGlobal = fx.BrokerNamespace + "/" + fx.GlobalSecret

func pick[T any](m *model, items ...T) T { return items[m.IntN(len(items))] }

func (m *model) usually() bool { return m.IntN(5) > 0 }

func (m *model) edit() {
	namespace, where := pick(m, modelNamespaces...), pick[modelSet](m, "all", "all", "gold", "a", "a, b", "c", "")
	switch secret, role := pick(m, namespace+"/"+pick(m, modelSecrets...), namespace+"/x", modelGlobal), pick(m, modelRoles...); m.IntN(11) {
	case 0:
		m.gold[namespace] = !m.gold[namespace]
	case 1, 2:
		m.grants[m.IntN(4)] = modelGrant{pick(m, append(modelCallers, "spiffe://t/{namespace}")...), where, m.usually(), m.IntN(2) == 0, m.usually(), m.IntN(2) == 0, !m.usually()}
	case 3, 4, 5:
		m.secrets[secret] = modelSecret{pick(m, modelApps...), !m.usually()}
	case 6:
		delete(m.secrets, secret)
		delete(m.roles, role)
	case 7:
		m.groups[namespace] = pick(m, modelSecrets...)
	default:
		m.roles[role] = modelRole{pick(m, "", "", pick(m, modelRoles...)), where, !m.usually()}
	}
}

func (m *model) has(set modelSet, namespace string) bool {
	return set == "all" || set == "gold" && m.gold[namespace] || slices.Contains(strings.Split(string(set), ", "), namespace)
}

func (set modelSet) yaml(all string) string {
	switch set {
	case "all":
		return all
	case "gold":
		return "{selector: {matchLabels: {gold: 'true'}}}"
	}
	return "{list: [" + string(set) + "]}"
}

func when(condition bool, yes, no string) string {
	return map[bool]string{true: yes, false: no}[condition]
}

func (m *model) manifests() []string {
	objects := list(fx.Controller("{}"))
	for _, namespace := range modelNamespaces {
		objects = append(objects, fx.Namespace(namespace, fmt.Sprintf("gold: '%v'", m.gold[namespace])))
		if secret, ok := m.groups[namespace]; ok {
			objects = append(objects, fx.Group(namespace, "group", secret))
		}
	}
	for i, g := range m.grants {
		objects = append(objects, fx.Grant(fmt.Sprint("g", i), g.caller, "namespaces: "+g.where.yaml("{all: true}"), fmt.Sprint("explainOnly: ", g.mute),
			"azure: "+when(g.azure, fmt.Sprintf("{allowGlobal: %v}", g.global), "null"), "aws: "+when(g.aws, "{allowSources: ["+when(g.sources, "'*'", "")+"]}", "null")))
	}
	for _, key := range slices.Sorted(maps.Keys(m.secrets)) {
		namespace, name, _ := strings.Cut(key, "/")
		objects = append(objects, fx.AzureSecret(namespace, name, m.secrets[key].app, when(m.secrets[key].broken, "AZURE_ADDITIONAL_TENANTS: '*'", "note: fine")))
	}
	for _, name := range slices.Sorted(maps.Keys(m.roles)) {
		r := m.roles[name]
		role := fx.Role(name, when(r.source == "", "", "Role/"+r.source), r.where.yaml("{}"))
		objects = append(objects, when(r.disabled, fx.Disabled(role), role))
	}
	return objects
}

func (m *model) granted(caller, namespace string, allows func(modelGrant) bool) bool {
	return slices.ContainsFunc(m.grants[:], func(g modelGrant) bool {
		return strings.Replace(g.caller, "{namespace}", namespace, 1) == caller && m.has(g.where, namespace) && !g.mute && allows(g)
	})
}

// azure returns a random request and the client ID that it must get, or "".
func (m *model) azure(caller, namespace string) (*brokerv1.Target, string) {
	fields, key := &brokerv1.AzureTarget{}, namespace+"/"+fx.NamespaceSecret
	switch name := pick(m, modelSecrets...); m.IntN(5) {
	case 0:
		fields, key = fx.From(name), namespace+"/"+name
	case 1:
		fields, key = fx.In("group"), namespace+"/"+m.groups[namespace]
	case 2:
		if fields.LastCredential, fields.Deleting = name, m.usually(); fields.Deleting {
			key = namespace + "/" + name
		}
	default:
		if _, ok := m.secrets[key]; !ok {
			key = modelGlobal
		}
	}
	secret, ok := m.secrets[key]
	ok = ok && !secret.broken && m.granted(caller, namespace, func(g modelGrant) bool { return g.azure && (g.global || key != modelGlobal) })
	return fx.Azure(namespace, fields), when(ok, fx.GUID(secret.app), "")
}

// aws returns a random request and the role that it must get, or "".
func (m *model) aws(caller, namespace string) (*brokerv1.Target, string) {
	leaf := pick(m, modelRoles...)
	isSource := slices.ContainsFunc(slices.Collect(maps.Values(m.roles)), func(r modelRole) bool { return r.source == leaf })
	ok := m.granted(caller, namespace, func(g modelGrant) bool { return g.aws && (g.sources || !isSource) })
	for name, links := leaf, 0; ok && name != ""; links++ {
		r, exists := m.roles[name]
		ok, name = exists && !r.disabled && m.has(r.where, namespace) && links < len(modelRoles), r.source
	}
	return fx.AWS(namespace, "Role/"+leaf), when(ok, fx.RoleARN(leaf), "")
}

// The clouds accept every identity here, and say whose each token is, so only the
// broker keeps tenants apart.
func TestNoTokenCrossesTenants(t *testing.T) {
	outcomes := map[brokerv1.Reason]int{}
	for seed := range uint64(8) {
		simulate(t, func(t *testing.T, w *world) {
			m := &model{Rand: rand.New(rand.NewPCG(seed, 1)), gold: map[string]bool{}, secrets: map[string]modelSecret{}, groups: map[string]string{}, roles: map[string]modelRole{}}
			for _, app := range modelApps {
				w.app(app)
			}
			for _, role := range modelRoles {
				w.role(role, "*")
			}
			w.start()
			w.write("grant.yaml")
			w.write("namespaces.yaml")
			clients := map[string]brokerv1.BrokerServiceClient{}
			for _, caller := range modelCallers {
				clients[caller] = w.as(caller)
			}
			for range 40 {
				m.edit()
			}
			for step := range 40 {
				m.edit()
				w.apply(m.manifests()...)
				time.Sleep(pick(m, 0, time.Minute, 20*time.Minute))
				for range 20 {
					caller, namespace := pick(m, modelCallers...), pick(m, modelNamespaces...)
					target, want := pick(m, m.azure, m.aws)(caller, namespace)
					reply, err := clients[caller].GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: target})
					if got, _ := w.whose(reply.GetToken()); got != want || (err == nil) != (want != "") {
						t.Fatalf("seed %d, step %d: %s asked for %v, and got %q (%v), want %q, from:\n%s", seed, step, caller, target, got, err, want, fx.Join(m.manifests()...))
					}
					outcomes[reasonOf(err)]++
				}
			}
		})
	}
	if len(outcomes) < 9 || outcomes[""] < 400 {
		t.Errorf("the requests were not varied enough: %v", outcomes)
	}
}
