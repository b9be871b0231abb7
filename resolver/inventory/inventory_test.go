package inventory_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/resolver/inventory"
)

const role = "AWSClusterRoleIdentity/"

func open(t *testing.T, documents ...string) *resolver.Resolver {
	t.Helper()
	grant := fx.Grant("on-call", fx.Caller, "namespaces: {all: true}", "explainOnly: true", "allowStatus: true",
		"azure: {allowGlobal: true, allowIdentities: ['*']}", "aws: {allowSources: ['*']}")
	reader := testenv.Must(folder.Open([]string{fx.Write(t, t.TempDir(), "objects.yaml", append(documents, grant)...)}, folder.Options{}))
	return testenv.Must(resolver.New(reader, resolver.Config{}))
}

func credentials(t *testing.T, r *resolver.Resolver, namespace string) map[string]inventory.Credential {
	t.Helper()
	bySource := map[string]inventory.Credential{}
	for c := range testenv.Must(inventory.For(t.Context(), r, fx.Caller, namespace)).Credentials(inventory.Position{}) {
		bySource[c.Source] = c
	}
	return bySource
}

func annotated(document, annotation string) string {
	return strings.Replace(document, "metadata: {", "metadata: {annotations: {"+annotation+"}, ", 1)
}

func TestTheLinkAtFaultIsNamedForThoseBehindIt(t *testing.T) {
	const root = "AWSClusterStaticIdentity/root"
	r := open(t, fx.Namespace("a"), fx.Static("root", "{}"), fx.Secret(fx.BrokerNamespace, "root-keys", "AccessKeyID: x"),
		fx.Role("jump", "Static/root", "{}"), fx.Role("r", "Role/jump", "{}"),
		fx.Role("orphan", "Role/absent", "{}"), fx.Role("child", "Role/orphan", "{}"), fx.Role("x", "Role/y", "{}"), fx.Role("y", "Role/x", "{}"))
	faults := map[string]string{}
	for source, c := range credentials(t, r, "") {
		if c.Refusal != nil {
			faults[source] = c.Fault
		}
	}
	want := map[string]string{root: "", role + "jump": root, role + "r": root, role + "orphan": "", role + "child": role + "orphan", role + "x": "", role + "y": ""}
	if diff := cmp.Diff(want, faults); diff != "" {
		t.Error(diff)
	}
}

func TestARoleIsInvalidWhereTheNamespaceDoesNotFitItsSessionName(t *testing.T) {
	long := strings.Repeat("n", 63)
	r := open(t, fx.Namespace("a"), fx.Namespace(long), fx.Controller("{}"), fx.Role("r", "", "{}", "sessionName: 'k8s-{namespace}'"))
	for namespace, isInvalid := range map[string]bool{"a": false, long: true, "": true} {
		refused := credentials(t, r, namespace)[role+"r"].Refusal
		if (refused != nil) != isInvalid || isInvalid && refused.Reason != brokerv1.ReasonCredentialInvalid {
			t.Errorf("for %q, the refusal is %v", namespace, refused)
		}
	}
}

func TestEachCredentialHasATargetThatResolvesToIt(t *testing.T) {
	r := open(t, fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.AzureSecret("a", "extra", "a"), fx.Namespace("b"), fx.WebIdentity("b", "w"),
		fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"), fx.SharedIdentity("s", "{}"), fx.SharedReference("b", "ref", "s"),
		fx.SharedIdentity("unnamed", "{}"), fx.Controller("{}"), fx.Role("jump", "", "{list: [b]}"), fx.Role("r", "Role/jump", "{}"))
	all := credentials(t, r, "")
	if len(all) != 9 {
		t.Errorf("there are %d credentials", len(all))
	}
	for source, c := range all {
		if (c.Probe == nil) != (source == "AzureSharedIdentity/unnamed") {
			t.Errorf("%s has the target %v", source, c.Probe)
		} else if c.Probe != nil {
			req := testenv.Must(r.Parse(c.Probe, nil))
			if p := testenv.Must(r.ForStatus().Resolve(t.Context(), fx.Caller, &req)); p.Base().Source != source || p.Base().Revision != c.Revision {
				t.Errorf("%s, with the revision %d, has a target for %+v", source, c.Revision, p.Base())
			}
		}
	}
}

func TestACredentialExpiresWithItsCertificateOrItsAnnotation(t *testing.T) {
	const date = "credbroker.dev/expires: 2100-01-02"
	byDate, soon := time.Date(2100, 1, 2, 0, 0, 0, 0, time.UTC), time.Now().Add(time.Hour).Truncate(time.Second)
	all := credentials(t, open(t, annotated(fx.AzureSecret("a", "dated", "a"), date),
		fx.WithCertificate(annotated(fx.AzureIDs("a", "both", "a"), date), fx.CertificateUntil(soon)),
		fx.Static("root", "{}"), annotated(fx.Keys("root", "root"), date), fx.Role("r", "Static/root", "{}"),
		annotated(fx.SharedIdentity("s", "{}"), "credbroker.dev/expires: '2000-01-01T01:00:00+01:00'")), "")
	for source, want := range map[string]time.Time{
		"Secret/a/dated": byDate, "Secret/a/both": soon, "AWSClusterStaticIdentity/root": byDate, role + "r": {},
		"AzureSharedIdentity/s": time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC),
	} {
		if c := all[source]; !c.ExpiresAt.Equal(want) || c.IsCertificate != want.Equal(soon) || c.Refusal != nil {
			t.Errorf("%s is %+v, want it valid until %v", source, c, want)
		}
	}
}

func TestAListEndsWithItsCaller(t *testing.T) {
	var documents []string
	for i := range 10 {
		documents = append(documents, fx.AzureSecret(fmt.Sprint("t", i), fx.NamespaceSecret, "a"), fx.Role(fmt.Sprint("r", i), "", "{}"))
	}
	for _, leavesAfter := range []int{1, 11} {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var listed []string
		for c := range testenv.Must(inventory.Of(ctx, open(t, slices.Clone(documents)...))).Credentials(inventory.Position{}) {
			if listed = append(listed, c.Source); len(listed) == leavesAfter {
				cancel()
			}
		}
		if len(listed) != leavesAfter {
			t.Errorf("after %d, it went on to %v", leavesAfter, listed)
		}
	}
}
