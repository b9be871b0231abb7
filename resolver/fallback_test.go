package resolver_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Every broader credential is there, works and is granted, so that a fallback would
// succeed.
var broaderCredentials = []string{
	fx.Grant("g", fx.Caller, "namespaces: {selector: {matchLabels: {tier: gold}}}", "azure: {allowGlobal: true, allowIdentities: [previews]}", "aws: {allowSources: [AWSClusterControllerIdentity/default]}"),
	fx.Namespace("a", "tier: gold"), fx.Namespace("b", "tier: gold"), fx.Controller("{}"),
}

var (
	ofResource  = fx.AzureSecret("a", "of-resource", "r")
	group       = fx.Group("a", "group", "of-group")
	ofGroup     = fx.AzureSecret("a", "of-group", "g")
	ofNamespace = fx.AzureSecret("a", fx.NamespaceSecret, "a")
	global      = fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global")
	chain       = list(fx.Role("r", "Role/jump", "{}"), fx.Role("jump", "Static/root", "{}"), fx.Static("root", "{}"), fx.Keys("root", "root"))
	viaShared   = list(fx.SharedReference("a", "shared", "previews"), fx.SharedIdentity("previews", "{}", usesSecret), identitySecret("AZURE_CLIENT_SECRET: PLANTED"))
	everything  = slices.Concat(list(ofResource, group, ofGroup, ofNamespace, global), chain, viaShared)
)

// Each request, and the objects that decide it.
var dependencies = []struct {
	target  *brokerv1.Target
	objects []string
}{
	{fx.Azure("a", fx.From("of-resource")), list(ofResource)},
	{fx.Azure("a", fx.In("group")), list(group, ofGroup)},
	{fx.Azure("a", &brokerv1.AzureTarget{LastCredential: "of-group", Deleting: true}), list(ofGroup)},
	{fx.Azure("a", nil), list(ofNamespace)},
	{fx.Azure("b", nil), list(global)},
	{fx.Azure("a", fx.From("shared")), viaShared},
	{fx.AWS("a", "Role/r"), chain},
}

func TestAMissingBrokenOrDisabledObjectNeverFallsBack(t *testing.T) {
	var rows []decision
	for _, d := range dependencies {
		for _, broken := range d.objects {
			others := slices.DeleteFunc(slices.Clone(everything), func(o string) bool { return o == broken })
			add := func(fault string, reason brokerv1.Reason, replacement ...string) {
				name := fault + " " + strings.Split(broken, "\n")[2]
				rows = append(rows, decision{name: name, objects: slices.Concat(others, replacement), target: d.target, reason: reason})
			}
			add("unknown field in", invalid, broken+"\nsurprise: true")
			switch {
			case broken == group:
				add("missing", brokerv1.ReasonOwnerNotFound)
				add("blank annotation in", invalid, fx.Group("a", "group", ""))
				add("foreign Secret in", invalid, fx.Group("a", "group", "b/x"))
				continue
			case broken != ofNamespace: // the only object whose absence leads to the next level
				add("missing", notFound)
			}
			add("disabled", brokerv1.ReasonCredentialDisabled, fx.Disabled(broken))
			if before, _, isSecret := strings.Cut(broken, "stringData"); isSecret {
				add("garbled", invalid, broken+"\ndata: {x: '%%%'}")
				if broken != global { // where no subscription means no credential
					add("emptied", invalid, before)
				}
			}
		}
	}
	decide(t, broaderCredentials, rows)
}

// unreliable fails its nth read.
type unreliable struct {
	resolver.Reader
	view catalog.View
	n    int
}

var errRead = errors.New("the read failed")

func (u *unreliable) read() error {
	u.n--
	if u.n == 0 {
		return errRead
	}
	return nil
}

func (u *unreliable) View(ctx context.Context, consistent bool) (_ catalog.View, err error) {
	u.view, _ = u.Reader.View(ctx, consistent)
	return u, u.read()
}

func (u *unreliable) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	if err := u.read(); err != nil {
		return nil, err
	}
	return u.view.Get(ctx, key)
}

func (u *unreliable) Find(ctx context.Context, key object.Query) ([]*object.Object, error) {
	if err := u.read(); err != nil {
		return nil, err
	}
	return u.view.Find(ctx, key)
}

func (u *unreliable) IsSource(ctx context.Context, key object.Key) (bool, error) {
	if err := u.read(); err != nil {
		return false, err
	}
	return u.view.IsSource(ctx, key)
}

func (u *unreliable) List(ctx context.Context, kind string) ([]*object.Object, error) {
	return u.view.List(ctx, kind)
}

func TestAnyReadThatFailsRefusesTheRequest(t *testing.T) {
	const pod = "spiffe://cluster.local/ns/a/sa/app"
	federated := fx.AzureIDs("b", "federated", "federated")
	reader := &unreliable{Reader: open(t, resolver.Kinds{}, slices.Concat(broaderCredentials, everything, list(federated,
		fx.Grant("on-call", "on-call", "namespaces: {selector: {matchLabels: {tier: gold}}}", "azure: {}", "aws: {}", "explainOnly: true"),
		fx.Grant("pods", pod, everywhere, "azure: {allowIdentities: [previews]}", "awsRoleIdentities: [r]", "awsSession: {durationSeconds: 900}", allowEndpoint, allowEntra),
	))...)}
	r := newResolver(t, reader, resolver.Config{AzureSharedFederation: list("b")})

	// failEachRead wants ask to succeed if none of its reads fails, and otherwise to return that error.
	failEachRead := func(name string, ask func() error) {
		for n := 1; ; n++ {
			reader.n = n
			err := ask()
			if reader.n > 0 { // There were fewer than n reads.
				if err != nil || n < 4 {
					t.Errorf("%s: got %v with no read failing, of %d", name, err, n-1)
				}
				return
			}
			if err == nil || !errors.Is(refusal.From(err), errRead) {
				t.Errorf("%s: read %d failed, and it got %v", name, n, err)
			}
		}
	}
	decides := func(r *resolver.Resolver, caller string, req resolver.Request) {
		name := fmt.Sprintf("%+v", req)
		failEachRead(name, func() error {
			p, err := r.Resolve(t.Context(), caller, &req)
			if p != nil {
				return nil
			}
			return err
		})
		reader.n = 0
		whole, _, _ := explain(t, r, caller, "", &req)
		failEachRead("explaining "+name, func() error {
			steps, _, err := explain(t, r, caller, "", &req)
			for i := range len(steps) - 1 {
				if !proto.Equal(steps[i], whole[i]) {
					t.Errorf("%s: a failed read leads to the step %v", name, steps[i])
				}
			}
			return err
		})
	}
	for _, d := range dependencies {
		decides(r, fx.Caller, testenv.Must(r.Parse(d.target, nil)))
	}
	decides(r, fx.Caller, testenv.Must(r.Parse(fx.Azure("b", fx.From("federated")), nil)))
	decides(r.For(resolver.STSEndpoint), pod, testenv.Must(r.ParseRole("a", plan.RoleARN{Text: fx.RoleARN("r")})))
	for _, app := range list("a", "previews") {
		decides(r.For(resolver.EntraEndpoint), pod, testenv.Must(r.ParseClient("a", "app", fx.GUID(app), nil)))
	}
	failEachRead("a caller", func() error { return r.For(resolver.STSEndpoint).CheckCaller(t.Context(), pod, "a") })
	failEachRead("explaining for another", func() error {
		_, _, err := explain(t, r, "on-call", fx.Caller, new(testenv.Must(r.Parse(fx.Azure("a", nil), nil))))
		return err
	})
}
