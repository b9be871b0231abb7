package server_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const globalSecret = "Secret/" + fx.BrokerNamespace + "/" + fx.GlobalSecret

func TestNothingThatAnotherNamespaceDoesChangesWhatACallerSees(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const other, otherCaller, viewer = "elsewhere", "spiffe://t/elsewhere", "spiffe://t/viewer"
		e.app("global")
		e.app("shared")
		e.role("both", "*")
		ours := append(e.tenants(), statusGrant(viewer, "{list: [a]}"), fx.Namespace(other),
			fx.Grant("other", otherCaller, "namespaces: {all: true}", `azure: {allowGlobal: true, allowIdentities: ["*"]}`, "aws: {}"),
			fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"), fx.Role("both", "Static/root", "{}", `sessionName: "s-{namespace}"`),
			fx.SharedIdentity("shared", "{}", "secretRef: {name: shared}"), fx.Secret(fx.BrokerNamespace, "shared", "AZURE_CLIENT_SECRET: "+fx.Password("shared")))
		operator, tenant := e.startWithOnCall(ours...), e.statusAs(viewer)
		e.token(fx.AWS("a", "Role/both"))
		before := e.credentials(tenant, "")

		time.Sleep(time.Minute)
		e.apply(append(ours, fx.SharedReference(other, "reference", "shared"), fx.AzureIDs(other, "typo", "a", "AZURE_CLIENT_SECERT: x"), fx.WebIdentity(other, "w"),
			fx.Role(other, "Static/root", "{list: [elsewhere]}"), fx.Role("behind", "Role/"+other, "{}"), fx.SharedIdentity(other, "{list: [elsewhere]}"),
			fx.Role("broken", "Static/root", "{list: [elsewhere, Not_A_Name]}"))...)
		caller := e.as(otherCaller)
		ask := func(target *brokerv1.Target) error {
			_, err := caller.GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: target})
			return err
		}
		testenv.NoError(t, ask(fx.Azure(other, nil)))
		e.Entra.Inject(cloudsim.Fault{Code: "AADSTS7000222"})
		e.STS.Inject(cloudsim.Fault{Code: "AccessDenied", Status: 403})
		wantRefusal(t, ask(fx.Azure(other, fx.From("reference"))), brokerv1.ReasonCloudRefused)
		wantRefusal(t, ask(fx.AWS(other, "Role/both")), brokerv1.ReasonCloudRefused)

		for _, namespace := range list("", "a") {
			if diff := cmp.Diff(before, e.credentials(tenant, namespace), protocmp.Transform()); diff != "" {
				t.Errorf("the list for %q changed (-before +after):\n%s", namespace, diff)
			}
		}
		all := e.credentials(operator, "")
		if all["AWSClusterRoleIdentity/both"].GetState() != credstatus.Refused || all["AzureSharedIdentity/shared"].GetState() != credstatus.Refused ||
			all[globalSecret].GetState() != credstatus.OK || len(all) != len(before)+6 {
			t.Errorf("the operator does not see what the other namespace did: %v", all)
		}

		// A page token may be made up, and a refusal must not tell whether a namespace exists.
		page := testenv.Must(tenant.ListCredentials(t.Context(), &brokerv1.ListCredentialsRequest{PageToken: other + "/"}))
		if len(page.GetCredentials()) > 0 {
			t.Errorf("a made-up page token gave %v", page)
		}
		for _, namespace := range list(other, "absent") {
			_, err := tenant.ListCredentials(t.Context(), &brokerv1.ListCredentialsRequest{Namespace: namespace})
			wantRefusal(t, err, brokerv1.ReasonCallerNotGranted, "allowStatus")
			_, err = tenant.ProbeCredential(t.Context(), &brokerv1.ProbeCredentialRequest{Target: fx.AWS(namespace, "Role/both")})
			wantRefusal(t, err, brokerv1.ReasonCallerNotGranted)
		}
	})
}

func TestACredentialAppearsOnlyIfAGrantWithAllowStatusCouldResolveToIt(t *testing.T) {
	const viewer, role, identity = "spiffe://t/ns/a/sa/viewer", "AWSClusterRoleIdentity/r", "AzureSharedIdentity/shared"
	grant := func(spec ...string) string { return fx.Grant("status", viewer, append(spec, "allowStatus: true")...) }
	const inA, everywhere = "namespaces: {list: [a]}", "namespaces: {all: true}"
	cases := map[string]struct {
		grant string
		want  []string
	}{
		"Azure":                 {grant(inA, "azure: {}"), list(secretOfA)},
		"Azure, everywhere":     {grant(everywhere, "azure: {}"), list(secretOfA, secretOfB)},
		"a selector":            {grant("namespaces: {selector: {matchLabels: {kubernetes.io/metadata.name: b}}}", "azure: {}", "aws: {}"), list(secretOfB)},
		"its own namespace":     {fx.Grant("status", "spiffe://t/ns/{namespace}/sa/viewer", everywhere, "azure: {}", "allowStatus: true"), list(secretOfA)},
		"the global one":        {grant(inA, "azure: {allowGlobal: true}"), list(secretOfA, globalSecret)},
		"a shared identity":     {grant(inA, "azure: {allowIdentities: [shared]}"), list(identity, secretOfA)},
		"AWS":                   {grant(inA, "aws: {}"), list(role, "AWSServiceAccountIdentity/a/aws-workload")},
		"a listed role":         {grant(inA, "awsRoleIdentities: [r, jump]"), list(role)},
		"another's by its name": {grant(inA, "awsRoleIdentities: ['{namespace}']"), nil},
		"a source":              {grant("namespaces: {list: [b]}", "aws: {allowSources: [AWSClusterRoleIdentity/jump]}"), list("AWSClusterRoleIdentity/jump")},
		"no cloud":              {grant(everywhere), nil},
	}
	simulate(t, func(t *testing.T, e *environment) {
		// The viewer may have every token, which does not count for status.
		e.start(append(e.tenants(), fx.Grant("tokens", viewer, everywhere, `azure: {allowGlobal: true, allowIdentities: ["*"]}`, `aws: {allowSources: ["*"]}`),
			fx.AzureSecret("b", fx.NamespaceSecret, "a"), fx.SharedReference("b", "dangling", "absent"), fx.WebIdentity("a", "w"),
			fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"), fx.SharedIdentity("shared", "{}"))...)
		status := e.statusAs(viewer)
		_, err := status.ListCredentials(t.Context(), &brokerv1.ListCredentialsRequest{})
		wantRefusal(t, err, brokerv1.ReasonCallerNotGranted, "allowStatus")
		for name, c := range cases {
			e.write("status.yaml", c.grant)
			if got := slices.Sorted(maps.Keys(e.credentials(status, ""))); !slices.Equal(got, c.want) {
				t.Errorf("%s: got %v, want %v", name, got, c.want)
			}
		}
	})
}

func TestAUseIsShownOnlyThroughAGrantThatAllowsItsCredential(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("global")
		e.start(fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"), statusGrant(onCall, "{list: [a]}"),
			fx.Grant("narrow", onCall, "namespaces: {list: [b]}", "aws: {}", "allowStatus: true"))
		e.token(fx.Azure("a", nil))
		e.token(fx.Azure("b", nil))
		uses := e.credentials(e.statusAs(onCall), "")[globalSecret].GetUses()
		if len(uses) != 1 || uses[0].GetNamespace() != "a" {
			t.Errorf("the uses are %v", uses)
		}
	})
}

func TestAnotherNamespacesRequestsForASharedTokenDoNotChangeAStatus(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("global")
		status := e.startWithOnCall(fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"))
		e.token(fx.Azure("a", nil))
		before := e.credentials(status, "a")
		for range 90 {
			time.Sleep(time.Minute)
			e.token(fx.Azure("b", nil))
		}
		if diff := cmp.Diff(before, e.credentials(status, "a"), protocmp.Transform()); diff != "" {
			t.Errorf("the status changed (-before +after):\n%s", diff)
		}
	})
}
