package resolver_test

import (
	"slices"
	"strings"
	"testing"

	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

func TestTheNamespaceIsFilledInOrTheRoleIsRefused(t *testing.T) {
	longest := strings.Repeat("n", 63)
	role := func(spec ...string) []string { return list(fx.Role("r", "", "{}", spec...)) }
	inShop, inLongest := fx.AWS("shop", "Role/r"), fx.AWS(longest, "Role/r")
	decide(t, list(fx.GrantAll(), fx.Controller("{}"), fx.Namespace("shop"), fx.Namespace("a"), fx.Namespace(longest)), []decision{
		{
			name: "every field", target: inShop, source: roleSource,
			objects: role("sessionName: 'k8s-{namespace}'", "sourceIdentity: '{namespace}'", "tags: {ns: '{namespace}/{namespace}', plain: x}"),
			verify: func(t *testing.T, p *plan.Plan) {
				wantTags := []plan.Tag{{Key: "ns", Value: "shop/shop"}, {Key: "plain", Value: "x"}}
				if got := p.AWS().Role; got.SessionName != "k8s-shop" || got.SourceIdentity != "shop" || !slices.Equal(got.Tags, wantTags) {
					t.Errorf("got %+v", got)
				}
			},
		},
		{
			name: "web identity", objects: list(fx.WebIdentity("shop", "w", "sessionName: '{namespace}'")),
			target: fx.AWS("shop", "ServiceAccount/aws-workload"), source: "AWSServiceAccountIdentity/shop/aws-workload",
			verify: func(t *testing.T, p *plan.Plan) {
				if got := p.AWS().Role.SessionName; got != "shop" {
					t.Errorf("the session's name is %q", got)
				}
			},
		},
		{name: "just fits", objects: role("sessionName: 'x{namespace}'"), target: inLongest, source: roleSource},
		{name: "a long name", objects: role("sessionName: 'xx{namespace}'"), target: inLongest, reason: invalid, says: list("spec.sessionName has 65 characters")},
		{name: "a long source identity", objects: role("sourceIdentity: 'xx{namespace}'"), target: inLongest, reason: invalid, says: list("spec.sourceIdentity")},
		{name: "a long tag", objects: role("tags: {ns: '" + strings.Repeat("x", 194) + "{namespace}'}"), target: inLongest, reason: invalid, says: list("spec.tags.ns")},
		{name: "a short name", objects: role("sessionName: '{namespace}'"), target: fx.AWS("a", "Role/r"), reason: invalid, says: list("2 to 64")},
		{name: "another placeholder", objects: role("sessionName: '{cluster}'"), target: inShop, reason: invalid, says: list("spec.sessionName", "{namespace}")},
		{name: "two braces", objects: role("tags: {ns: '{{namespace}}'}"), target: inShop, reason: invalid, says: list("spec.tags.ns")},
		{name: "in a tag's key", objects: role("tags: {'{namespace}': x}"), target: inShop, reason: invalid},
		{name: "in the external ID", objects: role("externalID: '{namespace}'"), target: inShop, reason: invalid},
	})
}

func TestOnlyTheLinksBeforeANamespacesOwnSessionAreShared(t *testing.T) {
	r := newResolver(t, open(t, resolver.Kinds{}, fx.GrantAll(), fx.Controller("{}"), fx.Namespace("a"), fx.Namespace("b"),
		fx.Role("jump", "", "{}"), fx.Role("tagged", "Role/jump", "{}", "tags: {ns: '{namespace}'}"), fx.Role("r", "Role/tagged", "{}")), resolver.Config{})
	a, b := resolve(t, r, fx.AWS("a", "Role/r"), nil).AWS(), resolve(t, r, fx.AWS("b", "Role/r"), nil).AWS()
	for _, wantShared := range list(false, false, true, true) {
		if shared := a.Key() == b.Key(); shared != wantShared {
			t.Errorf("%s: the session is shared: %v", a.Source, shared)
		}
		if shared := a.ConcurrencyKey == b.ConcurrencyKey; shared != wantShared {
			t.Errorf("%s: the limit on calls is shared: %v", a.Source, shared)
		}
		a, b = a.Parent, b.Parent
	}
}
