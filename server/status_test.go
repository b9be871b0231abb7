package server_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/common/expfmt"
	"google.golang.org/protobuf/types/known/durationpb"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const (
	onCall    = "spiffe://t/on-call"
	secretOfA = "Secret/a/aso-credential"
	secretOfB = "Secret/b/aso-credential"
)

// statusGrant lets a caller see every credential in some namespaces, and have no token.
func statusGrant(caller, namespaces string) string {
	return fx.Grant("status-"+fx.GUID(caller), caller, "namespaces: "+namespaces, "explainOnly: true", "allowStatus: true",
		`azure: {allowGlobal: true, allowIdentities: ["*"]}`, `aws: {allowSources: ["*"]}`)
}

// startWithOnCall is start, with a grant that lets onCall see everything.
func (e *environment) startWithOnCall(objects ...string) brokerv1.StatusServiceClient {
	fx.Write(e.t, e.dir, "on-call.yaml", statusGrant(onCall, "{all: true}"))
	e.start(objects...)
	return e.statusAs(onCall)
}

func (e *environment) statusAs(caller string) brokerv1.StatusServiceClient {
	return brokerv1.NewStatusServiceClient(e.dial(e.tlsFor(e.ca, year, caller)))
}

// credentials returns a list that fits in one page, by source.
func (e *environment) credentials(service brokerv1.StatusServiceClient, namespace string) map[string]*brokerv1.CredentialStatus {
	e.t.Helper()
	page, err := service.ListCredentials(e.t.Context(), &brokerv1.ListCredentialsRequest{Namespace: namespace})
	testenv.NoError(e.t, err)
	bySource := map[string]*brokerv1.CredentialStatus{}
	for _, c := range page.GetCredentials() {
		bySource[c.GetSource()] = c
	}
	return bySource
}

// wantStates checks the whole list. The state of a problem is followed by "!".
func (e *environment) wantStates(service brokerv1.StatusServiceClient, namespace string, want map[string]string) {
	e.t.Helper()
	got := map[string]string{}
	for source, c := range e.credentials(service, namespace) {
		got[source] = credstatus.Name(c.GetState())
		if c.GetProblem() {
			got[source] += "!"
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		e.t.Errorf("states (-want +got):\n%s", diff)
	}
}

func TestStatusGivesEachCredentialItsState(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		status := e.startWithOnCall(append(e.tenants(),
			fx.AzureIDs("a", "wrong", "a", "AZURE_CLIENT_SECRET: wrong"), fx.AzureIDs("a", "typo", "a", "AZURE_CLIENT_SECERT: x"),
			fx.AzureSecret("a", "idle", "a"), fx.Disabled(fx.AzureSecret("a", "stopped", "a")), fx.AzureIDs("a", "federated", "a"),
			fx.WithCertificate(fx.AzureIDs("a", "old", "a"), fx.CertificateUntil(time.Now().Add(48*time.Hour))),
			fx.WithCertificate(fx.AzureIDs("a", "new", "a"), fx.CertificateUntil(time.Now().Add(year))),
			fx.Secret("a", "unrelated", "password: x"), fx.Secret("b", fx.NamespaceSecret, "password: x"),
			fx.SharedIdentity("shared", "{list: [a]}"), fx.SharedReference("a", "good", "shared"),
			fx.SharedReference("b", "excluded", "shared"), fx.SharedReference("b", "dangling", "absent"),
			fx.Role("untrusting", "Static/root", "{}"), fx.Role("orphan", "Role/absent", "{}"))...)
		e.token(fx.Azure("a", nil))
		session := e.token(fx.AWS("a", "Role/r"))
		e.refused(fx.Azure("a", fx.From("wrong")), brokerv1.ReasonCloudRefused)
		e.refused(fx.Azure("a", fx.From("federated")), brokerv1.ReasonCredentialNotFound)
		e.refused(fx.AWS("a", "Role/untrusting"), brokerv1.ReasonCloudRefused)

		e.wantStates(status, "", map[string]string{
			secretOfA: "ok", "Secret/a/wrong": "refused!", "Secret/a/typo": "invalid!", "Secret/a/idle": "unused", "Secret/a/stopped": "disabled",
			"Secret/a/federated": "invalid!", "Secret/a/old": "unused!", "Secret/a/new": "unused",
			secretOfB: "invalid!", "Secret/b/excluded": "invalid!", "Secret/b/dangling": "invalid!", "AzureSharedIdentity/shared": "unused",
			"AWSClusterRoleIdentity/r": "ok", "AWSClusterRoleIdentity/jump": "ok", "AWSClusterStaticIdentity/root": "ok",
			"AWSClusterRoleIdentity/untrusting": "refused!", "AWSClusterRoleIdentity/orphan": "invalid!",
		})
		all := e.credentials(status, "")
		role := all["AWSClusterRoleIdentity/r"]
		use := role.GetUses()[0]
		if use.GetNamespace() != "a" || use.GetCallers()[0].GetName() != fx.Caller || role.GetLastSuccessAt() == nil ||
			!role.GetTokenExpiresAt().AsTime().Equal(session.GetExpiresAt().AsTime()) {
			t.Errorf("the role in use is %v", role)
		}
		testenv.WantMentions(t, all["Secret/a/wrong"].GetLastError().GetMessage(), "AADSTS7000215")
		testenv.WantMentions(t, all["Secret/a/typo"].GetConfigError().GetMessage(), "did you mean AZURE_CLIENT_SECRET")

		testenv.WantMentions(t, e.metricsText(), `credbroker_credentials{state="invalid"} 6`, `credbroker_credentials{state="refused"} 2`,
			`credbroker_credentials{state="failing"} 0`,
			fmt.Sprint("credbroker_credential_certificate_expiry_timestamp_seconds ", float64(all["Secret/a/old"].GetCertificateExpiresAt().GetSeconds())))
	})
}

func TestStatusFollowsAnOutageThatCallersHaveNotNoticed(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.app("a")
		status, target := e.startWithOnCall(fx.AzureSecret("a", fx.NamespaceSecret, "a")), fx.Azure("a", nil)
		e.token(target)
		e.inject(cloudsim.Fault{Status: 503})
		for range 45 {
			time.Sleep(time.Minute)
			e.token(target)
		}
		e.wantStates(status, "", map[string]string{secretOfA: "failing!"})

		e.Entra.ClearFaults()
		time.Sleep(2 * time.Minute)
		e.token(target)
		e.wantStates(status, "", map[string]string{secretOfA: "ok"})
		if e.credentials(status, "")[secretOfA].GetLastError() == nil {
			e.t.Error("the last error was forgotten at the recovery")
		}
	})
}

func TestAFailureEndsWhenItsCredentialIsCorrectedOrNobodyAsks(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.app("a")
		good := fx.AzureSecret("a", fx.NamespaceSecret, "a")
		wrongTenant := strings.Replace(good, fx.Tenant, fx.GUID("no such tenant"), 1)
		status, target := e.startWithOnCall(good), fx.Azure("a", nil)
		e.token(target)
		e.apply(wrongTenant)
		e.refused(target, brokerv1.ReasonCloudRefused)
		e.wantStates(status, "", map[string]string{secretOfA: "refused!"})
		e.apply(good)
		e.token(target) // from the cache
		e.wantStates(status, "", map[string]string{secretOfA: "ok"})

		e.apply(wrongTenant)
		e.refused(target, brokerv1.ReasonCloudRefused)
		time.Sleep(61 * time.Minute)
		e.wantStates(status, "", map[string]string{secretOfA: "unused"})
	})
}

func TestACallersOwnClaimsDoNotMakeACredentialAProblem(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("a")
		status, target := e.startWithOnCall(fx.AzureSecret("a", fx.NamespaceSecret, "a")), fx.Azure("a", nil)
		e.token(target)
		e.inject(cloudsim.Fault{Code: "AADSTS901001"})
		_, err := e.try(target, &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{Claims: `{"a":1}`}})
		wantRefusal(t, err, brokerv1.ReasonCloudRefused)
		e.wantStates(status, "", map[string]string{secretOfA: "ok"})
	})
}

func TestADisabledNamespaceHasOnlyDisabledCredentials(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		status := e.startWithOnCall(append(e.tenants(), fx.AzureSecret("b", fx.NamespaceSecret, "a"))...)
		e.token(fx.Azure("a", nil))
		e.write("namespaces.yaml", fx.Disabled(fx.Namespace("a")), fx.Namespace("b"))
		for _, target := range bothClouds() {
			e.refused(target, brokerv1.ReasonCredentialDisabled, "Namespace/a")
		}
		const role, jump, root = "AWSClusterRoleIdentity/r", "AWSClusterRoleIdentity/jump", "AWSClusterStaticIdentity/root"
		e.wantStates(status, "a", map[string]string{secretOfA: "disabled", role: "disabled", jump: "disabled", root: "disabled"})
		e.wantStates(status, "", map[string]string{secretOfA: "disabled", secretOfB: "unused", role: "unused", jump: "unused", root: "unused"})
		if uses := e.credentials(status, "a")[secretOfA].GetUses(); len(uses) != 1 {
			e.t.Errorf("who had a token is no longer shown: %v", uses)
		}
	})
}

func TestTheFirstStatusCoversCertificatesThatNobodyHasRequested(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		expiring := fx.CertificateUntil(time.Now().Add(48 * time.Hour))
		pair := testenv.Must(tls.X509KeyPair(expiring, expiring))
		status := e.startWithOnCall(
			fx.WithCertificate(fx.AzureIDs("a", "pfx", "a"), testenv.Must(pkcs12.Modern2023.Encode(pair.PrivateKey, pair.Leaf, nil, ""))),
			fx.WithCertificate(fx.AzureIDs("a", "base64", "a"), base64.StdEncoding.AppendEncode(nil, expiring)),
			fx.WithCertificate(fx.AzureIDs("b", "damaged", "b"), []byte{0x30, 0x03, 0x02, 0x01, 0x03}))
		e.wantStates(status, "", map[string]string{"Secret/a/pfx": "unused!", "Secret/a/base64": "unused!", "Secret/b/damaged": "invalid!"})
	})
}

func TestPagesHaveEachCredentialOnce(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		status := e.startWithOnCall(slices.Concat(e.tenants(), manySecrets("a", 3), manySecrets("b", 3), manySecrets("a-b", 2), list(fx.WebIdentity("b", "w")))...)
		sourcesBy := func(size int32) (sources []string) {
			for request := (&brokerv1.ListCredentialsRequest{PageSize: size}); ; {
				page := testenv.Must(status.ListCredentials(t.Context(), request))
				if got := len(page.GetCredentials()); got == 0 || got > int(size) {
					t.Fatalf("a page of %d has %d", size, got)
				}
				for _, c := range page.GetCredentials() {
					sources = append(sources, c.GetSource())
				}
				if page.GetNextPageToken() == "" {
					return sources
				}
				request.PageToken = page.GetNextPageToken()
			}
		}
		want := sourcesBy(1000)
		for _, size := range list[int32](1, 2, 3, 13) {
			if got := sourcesBy(size); len(got) != 13 || !slices.Equal(got, want) {
				t.Errorf("pages of %d have %v, want %v", size, got, want)
			}
		}
		for field, request := range map[string]*brokerv1.ListCredentialsRequest{
			"page_token": {PageToken: "junk"}, "page_size": {PageSize: -1}, "namespace": {Namespace: "A b"},
		} {
			_, err := status.ListCredentials(t.Context(), request)
			wantRefusal(t, err, brokerv1.ReasonInvalidRequest, field)
		}
		_, err := status.ListCredentials(t.Context(), &brokerv1.ListCredentialsRequest{Namespace: "absent"})
		wantRefusal(t, err, brokerv1.ReasonNamespaceNotFound)
	})
}

func TestASharedCredentialListsItsWorstUsesAndCountsTheRest(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const tenants = credstatus.MaxUses + 20
		e.discardLogs()
		e.app("global")
		objects := list(fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"))
		for i := range tenants {
			objects = append(objects, fx.Namespace(fmt.Sprint("t", i)))
		}
		status := e.startWithOnCall(objects...)
		e.inject(cloudsim.Fault{Status: 503, Times: 1})
		e.refused(fx.Azure("a", nil), brokerv1.ReasonCloudUnavailable)
		time.Sleep(time.Minute)
		for i := range tenants {
			e.token(fx.Azure(fmt.Sprint("t", i), nil))
		}
		global := e.credentials(status, "")["Secret/"+fx.BrokerNamespace+"/"+fx.GlobalSecret]
		if uses := global.GetUses(); len(uses) != credstatus.MaxUses || global.GetOmittedUses() != 21 || uses[0].GetNamespace() != "a" {
			t.Errorf("%d uses are listed and %d omitted, and the first is %v", len(uses), global.GetOmittedUses(), uses[0])
		}
	})
}

func TestAProbeAsksThroughTheCacheAndIsAudited(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("a")
		status, target := e.startWithOnCall(fx.AzureSecret("a", fx.NamespaceSecret, "a")), fx.Azure("a", nil)
		probe := func(options *brokerv1.TokenOptions) error {
			_, err := status.ProbeCredential(t.Context(), &brokerv1.ProbeCredentialRequest{Target: target, Options: options})
			return err
		}
		testenv.NoError(t, probe(nil))
		testenv.NoError(t, probe(nil))
		lines := e.auditLines()
		if e.entraCalls() != 1 || len(lines) != 2 || lines[1]["rpc"] != "ProbeCredential" || lines[1]["caller"] != onCall || lines[1]["source"] != secretOfA {
			t.Errorf("%d calls to Entra, and the audit log has %v", e.entraCalls(), lines)
		}
		if c := e.credentials(status, "")[secretOfA]; c.GetState() != credstatus.OK || len(c.GetUses()[0].GetCallers()) > 0 {
			t.Errorf("after a probe, which gave nobody a token: %v", c)
		}
		_, err := e.as(onCall).GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: target})
		wantRefusal(t, err, brokerv1.ReasonCallerNotGranted)
		_, err = e.statusAs(fx.Caller).ProbeCredential(t.Context(), &brokerv1.ProbeCredentialRequest{Target: target})
		wantRefusal(t, err, brokerv1.ReasonCallerNotGranted, "allowStatus")
		wantRefusal(t, probe(&brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{Claims: "{}"}}), brokerv1.ReasonInvalidRequest, "claims")

		e.inject(cloudsim.Fault{Code: "AADSTS7000222"})
		wantRefusal(t, probe(&brokerv1.TokenOptions{MinValidity: durationpb.New(24 * time.Hour)}), brokerv1.ReasonCloudRefused, "expired")
	})
}

func TestListsAndProbesAreRateLimitedForEachCaller(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		status := e.startWithOnCall(append(e.tenants(), statusGrant(fx.Caller, "{all: true}"))...)
		for burst, ask := range map[int]func(brokerv1.StatusServiceClient) error{
			100: func(service brokerv1.StatusServiceClient) error {
				_, err := service.ListCredentials(t.Context(), &brokerv1.ListCredentialsRequest{})
				return err
			},
			200: func(service brokerv1.StatusServiceClient) error {
				_, err := service.ProbeCredential(t.Context(), &brokerv1.ProbeCredentialRequest{Target: fx.Azure("a", nil)})
				return err
			},
		} {
			for range burst {
				testenv.NoError(t, ask(status))
			}
			wantRefusal(t, ask(status), brokerv1.ReasonRateLimited)
			testenv.NoError(t, ask(e.statusAs(fx.Caller)))
		}
	})
}

func TestAMetricGivesTheFirstExpiryAmongConnectedCallers(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const metric = "credbroker_caller_certificate_expiry_timestamp_seconds "
		e.start()
		conn := e.connect(e.tlsFor(e.ca, 48*time.Hour, fx.Caller))
		me := testenv.Must(brokerv1.NewBrokerServiceClient(conn).WhoAmI(t.Context(), &brokerv1.WhoAmIRequest{}))
		testenv.WantMentions(t, e.metricsText(), fmt.Sprint(metric, float64(me.GetCertificateExpiresAt().GetSeconds())))
		testenv.NoError(t, conn.Close())
		time.Sleep(time.Minute)
		testenv.WantMentions(t, e.metricsText(), metric+"+Inf")
	})
}

func (e *environment) metricsText() string {
	var text strings.Builder
	for _, family := range testenv.Must(e.metrics.Gather()) {
		testenv.Must(expfmt.MetricFamilyToText(&text, family))
	}
	return text.String()
}

func TestACorrectedCredentialIsUnusedUntilItIsAskedFor(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.app("a")
		status := e.startWithOnCall(fx.AzureIDs("a", fx.NamespaceSecret, "a", "AZURE_CLIENT_SECRET: wrong"))
		e.refused(fx.Azure("a", nil), brokerv1.ReasonCloudRefused)
		e.apply(fx.AzureSecret("a", fx.NamespaceSecret, "a"))
		e.wantStates(status, "", map[string]string{secretOfA: "unused"})
	})
}

func TestTheLinkThatFailsIsTheOnlyProblem(t *testing.T) {
	const role, jump, direct, root = "AWSClusterRoleIdentity/r", "AWSClusterRoleIdentity/jump", "AWSClusterRoleIdentity/direct", "AWSClusterStaticIdentity/root"
	simulate(t, func(_ *testing.T, e *environment) {
		const tenant = "spiffe://t/tenant"
		e.role("direct", "*")
		objects := append(e.tenants(), fx.Role("direct", "Static/root", "{}"),
			fx.Grant("tenant", tenant, "namespaces: {list: [a]}", "awsRoleIdentities: [r]", "allowStatus: true"))
		objects[4] = fx.Keys("root", "unknown")
		status := e.startWithOnCall(objects...)
		e.refused(fx.AWS("a", "Role/r"), brokerv1.ReasonCloudRefused, root)
		e.refused(fx.AWS("a", "Role/direct"), brokerv1.ReasonCloudRefused, root)
		e.wantStates(status, "", map[string]string{secretOfA: "unused", root: "refused!", jump: "refused", role: "refused", direct: "refused"})
		if got := e.credentials(status, "")[role].GetCausedBy(); got != root {
			t.Errorf("the role's failure is caused by %q", got)
		}
		// A caller that may not see the link still has a problem.
		e.wantStates(e.statusAs(tenant), "", map[string]string{role: "refused!"})

		objects[3] = fx.Object("AWSClusterStaticIdentity", "name: root", "allowedNamespaces: {all: true}", "secretRef: {name: absent}")
		e.apply(objects...)
		e.wantStates(status, "", map[string]string{secretOfA: "unused", root: "invalid!", jump: "invalid", role: "invalid", direct: "invalid"})
	})
}

func TestAnAnnotationsDateIsAnExpiryThatRefusesNothing(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("a")
		yesterday := time.Now().UTC().AddDate(0, 0, -1)
		status := e.startWithOnCall(strings.Replace(fx.AzureSecret("a", fx.NamespaceSecret, "a"),
			"metadata: {", `metadata: {annotations: {credbroker.dev/expires: "`+yesterday.Format(time.RFC3339)+`"}, `, 1))
		e.token(fx.Azure("a", nil))
		e.wantStates(status, "", map[string]string{secretOfA: "ok!"})
		testenv.WantMentions(t, e.metricsText(), fmt.Sprint("credbroker_credential_certificate_expiry_timestamp_seconds ", float64(yesterday.Unix())))
	})
}
