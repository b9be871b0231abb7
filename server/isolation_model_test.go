package server_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// model is a second, naive statement of who may have which identity. It shares no
// code with the resolver. A name that is absent from a map does not exist.
type model struct {
	jumpRoles map[string]bool // as of the last manifests
	*rand.Rand
	gold, stopped map[string]bool // by namespace
	grants        [4]modelGrant
	secrets       map[string]modelSecret // by "NAMESPACE/NAME"
	groups        map[string]string      // a namespace's group names this Secret
	roles         map[string]modelRole
	shared        map[string]modelShared // by the name of the identity and its app
}

func newModel(seed uint64) *model {
	return &model{
		Rand: rand.New(rand.NewPCG(seed, 1)), gold: map[string]bool{}, stopped: map[string]bool{}, groups: map[string]string{},
		secrets: map[string]modelSecret{}, shared: map[string]modelShared{}, roles: map[string]modelRole{},
	}
}

// modelCaller is a ServiceAccount.
type modelCaller struct{ namespace, serviceAccount string }

func (c modelCaller) name() string { return podCaller(c.namespace, c.serviceAccount) }

// accessMethod is how a caller proves its name.
type accessMethod string

const (
	viaIssuedCertificate accessMethod = "an issued certificate"
	viaEnrollment        accessMethod = "an enrolled certificate"
	viaSTSEndpoint       accessMethod = "the STS endpoint"
)

// modelRequest has either azure and the Secret that it leads to, or a role.
type modelRequest struct {
	caller    modelCaller
	via       accessMethod
	namespace string
	azure     *brokerv1.AzureTarget
	secret    string
	role      string
}

func (r modelRequest) target() *brokerv1.Target {
	if r.azure != nil {
		return fx.Azure(r.namespace, r.azure)
	}
	return fx.AWS(r.namespace, "Role/"+r.role)
}

type modelGrant struct {
	caller                                   string
	where                                    modelSet
	azure, global, aws, sources, explainOnly bool

	// A grant of the first release has none of these.
	enrollment, stsEndpoint bool
	identity                string // the entry of allowIdentities, if any
	roles                   []string
}

type modelSecret struct {
	app    string
	broken bool
	// isReference says that the Secret names the shared identity called app.
	isReference bool
}

type modelShared struct {
	where    modelSet
	disabled bool
}

type modelRole struct {
	source   string // "" is the controller identity
	where    modelSet
	disabled bool
	tagged   bool // it has a transitive tag with the namespace
}

// modelSet is "all", "gold", or the names of namespaces.
type modelSet string

var (
	modelNamespaces = list("a", "b", "c")
	modelCallers    = []modelCaller{{"a", "app"}, {"b", "app"}, {"c", "ops"}}
	modelSecrets    = list(fx.NamespaceSecret, "x")
	modelRoles      = list("p", "q", "r", "s")
	modelIdentities = list("one", "two")
	modelApps       = list("one", "two", "three", "four", "five", "six")
)

const modelGlobal = fx.BrokerNamespace + "/" + fx.GlobalSecret

func pick[T any](m *model, items ...T) T { return items[m.IntN(len(items))] }

func (m *model) usually() bool { return m.IntN(5) > 0 }

func (m *model) edit() {
	namespace, where := pick(m, modelNamespaces...), pick[modelSet](m, "all", "all", "gold", "a", "a, b", "c", "")
	switch secret, role := pick(m, namespace+"/"+pick(m, modelSecrets...), namespace+"/x", modelGlobal), pick(m, modelRoles...); m.IntN(14) {
	case 0:
		m.gold[namespace] = !m.gold[namespace]
	case 1, 2:
		m.grants[m.IntN(4)] = m.newGrant(where)
	case 3, 4, 5:
		m.secrets[secret] = modelSecret{app: pick(m, modelApps...), broken: !m.usually()}
	case 6:
		delete(m.secrets, secret)
		delete(m.roles, role)
	case 7:
		m.groups[namespace] = pick(m, modelSecrets...)
	case 8:
		m.secrets[namespace+"/"+pick(m, modelSecrets...)] = modelSecret{app: pick(m, modelIdentities...), broken: !m.usually(), isReference: true}
	case 9:
		m.shared[pick(m, modelIdentities...)] = modelShared{where: where, disabled: !m.usually()}
	case 10:
		m.stopped[namespace] = !m.usually()
	default:
		m.roles[role] = modelRole{source: pick(m, "", "", pick(m, modelRoles...)), where: where, disabled: !m.usually(), tagged: m.IntN(2) == 0}
	}
}

func (m *model) newGrant(where modelSet) modelGrant {
	g := modelGrant{
		caller: pick(m, append(modelCallers, modelCaller{"{namespace}", "app"})...).name(), where: where, explainOnly: !m.usually(),
		azure: m.usually(), global: m.IntN(2) == 0, aws: m.IntN(3) > 0, sources: m.IntN(2) == 0,
	}
	if m.usually() {
		g.enrollment, g.stsEndpoint = m.IntN(3) > 0, m.IntN(3) > 0
		g.identity = pick(m, "", "*", "*", "*", pick(m, modelIdentities...))
		g.roles = pick(m, nil, list(pick(m, modelRoles...)), modelRoles, modelRoles)
	}
	return g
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
		manifest := fx.Namespace(namespace, fmt.Sprintf("gold: '%v'", m.gold[namespace]))
		objects = append(objects, when(m.stopped[namespace], fx.Disabled(manifest), manifest))
		if secret, ok := m.groups[namespace]; ok {
			objects = append(objects, fx.Group(namespace, "group", secret))
		}
	}
	for i, g := range m.grants {
		objects = append(objects, fx.Grant(fmt.Sprint("g", i), g.caller, "namespaces: "+g.where.yaml("{all: true}"), fmt.Sprint("explainOnly: ", g.explainOnly),
			"azure: "+when(g.azure, fmt.Sprintf("{allowGlobal: %v, allowIdentities: [%s]}", g.global, when(g.identity == "*", "'*'", g.identity)), "null"),
			fmt.Sprint("allowEnrollment: ", g.enrollment), fmt.Sprint("allowSTSEndpoint: ", g.stsEndpoint),
			"awsRoleIdentities: ["+strings.Join(g.roles, ", ")+"]", "aws: "+when(g.aws, "{allowSources: ["+when(g.sources, "'*'", "")+"]}", "null")))
	}
	for _, key := range slices.Sorted(maps.Keys(m.secrets)) {
		namespace, name, _ := strings.Cut(key, "/")
		s := m.secrets[key]
		extra := when(s.broken, "AZURE_ADDITIONAL_TENANTS: '*'", "note: fine")
		objects = append(objects, when(s.isReference, fx.SharedReference(namespace, name, s.app, extra), fx.AzureSecret(namespace, name, s.app, extra)))
	}
	for _, name := range slices.Sorted(maps.Keys(m.shared)) {
		identity := fx.SharedIdentity(name, m.shared[name].where.yaml("{}"), "secretRef: {name: "+name+"}")
		objects = append(objects, when(m.shared[name].disabled, fx.Disabled(identity), identity),
			fx.Secret(fx.BrokerNamespace, name, "AZURE_CLIENT_SECRET: "+fx.Password(name)))
	}
	was := m.jumpRoles
	m.jumpRoles = map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(m.roles)) {
		r := m.roles[name]
		// A role stays a jump role for as long as it exists.
		m.jumpRoles[name] = was[name] || slices.ContainsFunc(slices.Collect(maps.Values(m.roles)), func(other modelRole) bool { return other.source == name })
		role := fx.Role(name, when(r.source == "", "", "Role/"+r.source), r.where.yaml("{}"),
			when(r.tagged, fmt.Sprintf("tags: {%s: '{namespace}'}, transitiveTags: [%[1]s]", name), "tags: {}"))
		objects = append(objects, when(r.disabled, fx.Disabled(role), role))
	}
	return objects
}

// names reports whether g has caller, when it acts for namespace.
func (g modelGrant) names(caller, namespace string) bool {
	return strings.Replace(g.caller, "{namespace}", namespace, 1) == caller
}

func (m *model) mayEnroll(caller modelCaller) bool {
	return !m.stopped[caller.namespace] && slices.ContainsFunc(m.grants[:], func(g modelGrant) bool {
		return g.enrollment && (g.caller == caller.name() || g.names(caller.name(), caller.namespace) && m.has(g.where, caller.namespace))
	})
}

func (m *model) granted(r modelRequest, allows func(modelGrant) bool) bool {
	return !m.stopped[r.namespace] && slices.ContainsFunc(m.grants[:], func(g modelGrant) bool {
		counts := r.via == viaIssuedCertificate || r.via == viaEnrollment && g.enrollment && !m.stopped[r.caller.namespace] || r.via == viaSTSEndpoint && g.stsEndpoint
		return counts && g.names(r.caller.name(), r.namespace) && m.has(g.where, r.namespace) && !g.explainOnly && allows(g)
	})
}

// request returns a random request.
func (m *model) request() modelRequest {
	r := modelRequest{
		caller: pick(m, modelCallers...), namespace: pick(m, modelNamespaces...),
		via: pick(m, viaIssuedCertificate, viaIssuedCertificate, viaEnrollment, viaSTSEndpoint),
	}
	if r.via == viaSTSEndpoint {
		r.namespace = r.caller.namespace
	}
	if r.via == viaSTSEndpoint || m.IntN(2) == 0 {
		r.role = pick(m, modelRoles...)
		return r
	}
	r.azure, r.secret = &brokerv1.AzureTarget{}, r.namespace+"/"+fx.NamespaceSecret
	switch name := pick(m, modelSecrets...); m.IntN(5) {
	case 0:
		r.azure, r.secret = fx.From(name), r.namespace+"/"+name
	case 1:
		r.azure, r.secret = fx.In("group"), r.namespace+"/"+m.groups[r.namespace]
	case 2:
		r.azure.LastCredential, r.azure.Deleting = name, m.usually()
		if r.azure.Deleting {
			r.secret = r.namespace + "/" + name
		}
	default:
		if _, ok := m.secrets[r.secret]; !ok {
			r.secret = modelGlobal
		}
	}
	return r
}

// want returns the client ID or the session that r must get, or "".
func (m *model) want(r modelRequest) string {
	if r.azure != nil {
		return m.wantFromAzure(r)
	}
	return m.wantFromAWS(r)
}

func (m *model) wantFromAzure(r modelRequest) string {
	secret, ok := m.secrets[r.secret]
	ok = ok && !secret.broken && m.granted(r, func(g modelGrant) bool {
		return g.azure && (g.global || r.secret != modelGlobal) && (!secret.isReference || g.identity == "*" || g.identity == secret.app)
	})
	identity := m.shared[secret.app]
	if secret.isReference {
		ok = ok && !identity.disabled && m.has(identity.where, r.namespace)
	}
	return when(ok, fx.GUID(secret.app), "")
}

func (m *model) wantFromAWS(r modelRequest) string {
	isSource := m.jumpRoles[r.role]
	ok := m.granted(r, func(g modelGrant) bool {
		allRoles := g.aws && r.via != viaSTSEndpoint
		return allRoles && g.sources || (allRoles || slices.Contains(g.roles, r.role)) && !isSource
	})
	tags := map[string]string{}
	for name, links := r.role, 0; ok && name != ""; links++ {
		role, exists := m.roles[name]
		if role.tagged {
			tags[name] = r.namespace
		}
		ok, name = exists && !role.disabled && m.has(role.where, r.namespace) && links < len(modelRoles), role.source
	}
	return when(ok, describeSession(fx.RoleARN(r.role), tags), "")
}

// describeSession is an identity's name, and its tags if it has any.
func describeSession(identity string, tags map[string]string) string {
	return identity + when(len(tags) > 0, fmt.Sprint(" with ", tags), "")
}
