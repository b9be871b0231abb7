package server_test

import (
	"crypto/sha256"
	"encoding/hex"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"

	"google.golang.org/protobuf/types/known/durationpb"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

func (e *environment) entraCalls() int { return e.Entra.Count(cloudsim.Any, cloudsim.Any) }

func TestEachAzureMethodYieldsATokenAndIsNamed(t *testing.T) {
	t.Setenv("IDENTITY_ENDPOINT", "http://127.0.0.1"+cloudsim.IdentityPath)
	t.Setenv("IDENTITY_HEADER", cloudsim.IdentityHeader)
	cert, key := fx.ClientCertificate()
	certPEM, keyPEM := fx.ClientCertificatePEM()
	simulate(t, func(t *testing.T, e *environment) {
		trust := e.serviceAccount("a", "aso-workload", azureAudience)
		for _, name := range list("secret", "pem", "pfx", "bare", "aso-credential") {
			e.app(name, trust)
		}
		// The SDK keeps managed identities' tokens for the process, so each run has its own.
		e.Entra.SetApp(cloudsim.App{TenantID: fx.Tenant, ClientID: fx.GUID(e.dir), ManagedIdentity: true})
		e.start(
			fx.AzureSecret("a", "secret", "secret"), fx.WithCertificate(fx.AzureIDs("a", "pem", "pem"), []byte(certPEM+keyPEM)),
			fx.WithCertificate(fx.AzureIDs("a", "pfx", "pfx", "AZURE_CLIENT_CERTIFICATE_PASSWORD: p"), testenv.Must(pkcs12.Modern2023.Encode(key, cert, nil, "p"))),
			fx.AzureIDs("a", "bare", "bare"), fx.Group("a", "group", "bare"), fx.AzureIDs("a", fx.NamespaceSecret, "aso-credential"),
			fx.AzureIDs(fx.BrokerNamespace, fx.GlobalSecret, e.dir),
		)
		for _, row := range []struct {
			target *brokerv1.Target
			app    string
			method brokerv1.Method
		}{
			{fx.Azure("a", fx.From("secret")), "secret", brokerv1.Method_METHOD_CLIENT_SECRET},
			{fx.Azure("a", fx.From("pem")), "pem", brokerv1.Method_METHOD_CLIENT_CERTIFICATE},
			{fx.Azure("a", fx.From("pfx")), "pfx", brokerv1.Method_METHOD_CLIENT_CERTIFICATE},
			{fx.Azure("a", fx.From("bare")), "bare", brokerv1.Method_METHOD_WORKLOAD_IDENTITY},
			{fx.Azure("a", fx.In("group")), "bare", brokerv1.Method_METHOD_WORKLOAD_IDENTITY},
			{fx.Azure("a", nil), "aso-credential", brokerv1.Method_METHOD_WORKLOAD_IDENTITY},
			{fx.Azure("b", nil), e.dir, brokerv1.Method_METHOD_MANAGED_IDENTITY},
		} {
			token := e.token(row.target)
			digest := sha256.Sum256([]byte(token.GetAzure().GetAccessToken()))
			if client, _ := e.whose(token); client != fx.GUID(row.app) || token.GetIdentity().GetMethod() != row.method ||
				token.GetIdentity().GetSubscriptionId() != fx.Subscription(row.app) || token.GetFingerprint() != hex.EncodeToString(digest[:8]) {
				t.Errorf("%v: got a token of %s, as %v", row.target, client, token.GetIdentity())
			}
		}

		old := e.token(fx.Azure("b", nil))
		if renewed := testenv.Must(e.try(fx.Azure("b", nil), &brokerv1.TokenOptions{RejectedFingerprint: old.GetFingerprint()})); renewed.GetFingerprint() == old.GetFingerprint() {
			t.Error("a managed identity's rejected token came back from the SDK's own cache")
		}
	})
}

func TestCopyingAnotherNamespacesIDsGetsNothing(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.app("a", e.serviceAccount("a", "aso-workload", azureAudience))
		e.serviceAccount("b", "aso-workload", azureAudience)
		e.start(fx.AzureIDs("a", fx.NamespaceSecret, "a"), fx.AzureIDs("b", fx.NamespaceSecret, "a"))
		e.token(fx.Azure("a", nil))
		e.refused(fx.Azure("b", nil), brokerv1.ReasonCloudRefused, "Secret/b/aso-credential", "AADSTS700213", issuerURL, "system:serviceaccount:b:aso-workload", azureAudience)
	})
}

func TestAHundredRequestsAtOnceMakeOneCallToEntra(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		e.Entra.Inject(cloudsim.Fault{Delay: time.Second})
		atOnce(100, func(int) { testenv.Must(e.try(fx.Azure("a", nil), nil)) })
		if e.entraCalls() != 1 || len(e.auditLines()) != 100 {
			t.Errorf("%d calls, %d audit lines", e.entraCalls(), len(e.auditLines()))
		}
	})
}

func TestANamedCloudChangesEveryEndpointTogether(t *testing.T) {
	for name, want := range map[string][4]string{
		"public": {"login.microsoftonline.com", "https://management.azure.com", "https://management.core.windows.net/", "api://AzureADTokenExchange"},
		"usgov":  {"login.microsoftonline.us", "https://management.usgovcloudapi.net", "https://management.core.usgovcloudapi.net/", "api://AzureADTokenExchangeUSGov"},
		"china":  {"login.chinacloudapi.cn", "https://management.chinacloudapi.cn", "https://management.core.chinacloudapi.cn/", "api://AzureADTokenExchangeChina"},
	} {
		simulate(t, func(t *testing.T, e *environment) {
			e.config.AzureCloud = testenv.Must(resolver.NamedAzureCloud(name))
			e.app("a", e.serviceAccount("a", "aso-workload", want[3]))
			e.start(fx.AzureIDs("a", fx.NamespaceSecret, "a"))
			config := testenv.Must(e.broker.GetClientConfig(t.Context(), &brokerv1.GetClientConfigRequest{Target: fx.Azure("a", nil)})).GetAzure()
			explained := testenv.Must(e.broker.Explain(t.Context(), &brokerv1.ExplainRequest{Target: fx.Azure("a", nil)})).GetFederation()
			facts, _ := e.Entra.Lookup(e.token(fx.Azure("a", nil)).GetAzure().GetAccessToken())

			got := [4]string{e.Entra.Calls(cloudsim.Any, cloudsim.Any)[0].Host, config.GetArmEndpoint(), facts.Audience, strings.Join(explained.GetAudiences(), ",")}
			if got != want || config.GetCloud() != name || !strings.Contains(config.GetAuthorityHost(), want[0]) || config.GetArmAudience() != want[2] || e.entraCalls() != 1 {
				t.Errorf("%s: got %v and %v, in %d calls", name, got, config, e.entraCalls())
			}
		})
	}
}

func TestTheBrokersOwnTokenIsReadAgainAfterItRotates(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		rotate := func() string {
			token := e.issuer.Token(fx.BrokerNamespace, "credbroker", azureAudience, time.Hour)
			testenv.NoError(e.t, os.WriteFile(e.options.AzureFederatedTokenFile, []byte(token+"\n"), 0o600))
			return token
		}
		rotate()
		e.app("global", cloudsim.Federation{Issuer: issuerURL, Subject: cloudsim.Subject(fx.BrokerNamespace, "credbroker")})
		e.start(fx.AzureIDs(fx.BrokerNamespace, fx.GlobalSecret, "global", "USE_WORKLOAD_IDENTITY_AUTH: true"))
		e.token(fx.Azure("a", nil))
		time.Sleep(2 * time.Hour)
		want := rotate()
		e.token(fx.Azure("a", nil))
		if calls := e.Entra.Calls(cloudsim.Any, cloudsim.Any); len(calls) != 2 || calls[1].Params.Get("client_assertion") != want {
			t.Errorf("the new token was not sent, in %d calls", len(calls))
		}
		explained := testenv.Must(e.broker.Explain(t.Context(), &brokerv1.ExplainRequest{Target: fx.Azure("a", nil), IncludeTrust: true}))
		testenv.WantMentions(t, explained.GetTrust()[0].GetDocument(), `"audiences":["api://AzureADTokenExchange"]`,
			`"issuer":"`+issuerURL+`"`, `"name":"credbroker-`, `"subject":"system:serviceaccount:credbroker-system:credbroker"`)
		if trust := explained.GetFederation(); trust.GetIssuer() != issuerURL || trust.GetSubject() != "system:serviceaccount:credbroker-system:credbroker" {
			t.Errorf("Explain says to trust %v", trust)
		}
	})
}

func TestMinValidityMakesARealSecondCall(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		e.token(fx.Azure("a", nil))
		time.Sleep(50 * time.Minute)
		token := testenv.Must(e.try(fx.Azure("a", nil), &brokerv1.TokenOptions{MinValidity: durationpb.New(20 * time.Minute)}))
		if left := time.Until(token.GetExpiresAt().AsTime()); e.entraCalls() != 2 || left < 20*time.Minute {
			t.Errorf("%d calls, and %v left", e.entraCalls(), left)
		}
	})
}

func TestAzureOptionsReachEntra(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		other := fx.GUID("other tenant")
		e.app("a")
		e.start(fx.AzureSecret("a", fx.NamespaceSecret, "a", "AZURE_ADDITIONAL_TENANTS: "+other),
			fx.Grant("vaults", fx.Caller, "namespaces: {all: true}", "azure: {scopes: ['https://vault.azure.net/.default']}"))
		ask := func(options *brokerv1.AzureTokenOptions) cloudsim.Token {
			facts, _ := e.Entra.Lookup(testenv.Must(e.try(fx.Azure("a", nil), &brokerv1.TokenOptions{Azure: options})).GetAzure().GetAccessToken())
			return facts
		}
		for _, spelling := range list("https://management.azure.com/.default", "https://management.azure.com//.default", "https://management.core.windows.net/.default") {
			if ask(&brokerv1.AzureTokenOptions{Scopes: list(spelling)}); e.entraCalls() != 1 {
				t.Errorf("%s has a token of its own", spelling)
			}
		}
		got := ask(&brokerv1.AzureTokenOptions{Scopes: list("https://vault.azure.net/.default"), TenantId: other, EnableCae: true, Claims: `{"access_token":{"nbf":{"essential":true}}}`})
		if got.Audience != "https://vault.azure.net" || got.TenantID != other || !got.CAE || !strings.Contains(got.Claims, "nbf") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestEntrasErrorsAreSortedByWhatTheyMean(t *testing.T) {
	const refused, unavailable = brokerv1.ReasonCloudRefused, brokerv1.ReasonCloudUnavailable
	for _, row := range []struct {
		fault  cloudsim.Fault
		reason brokerv1.Reason // "": the caller gets a token
		calls  int
		wait   time.Duration
	}{
		{cloudsim.Fault{Code: "AADSTS700213", Times: 1}, "", 2, 0},
		{cloudsim.Fault{Code: "AADSTS700024", Times: 1}, "", 2, 0},
		{cloudsim.Fault{Code: "AADSTS70021"}, refused, 2, time.Second},
		{cloudsim.Fault{Code: "AADSTS7000222", Status: 401}, refused, 1, time.Second},
		{cloudsim.Fault{Code: "AADSTS90002", Action: cloudsim.Discovery}, refused, 0, time.Second},
		{cloudsim.Fault{Status: 429, RetryAfter: time.Minute}, unavailable, 1, time.Minute},
		{cloudsim.Fault{Status: 500}, unavailable, 1, time.Second},
	} {
		simulate(t, func(t *testing.T, e *environment) {
			e.app("a", e.serviceAccount("a", "aso-workload", azureAudience))
			e.start(fx.AzureIDs("a", fx.NamespaceSecret, "a"))
			e.Entra.Inject(row.fault)
			_, err := e.try(fx.Azure("a", nil), nil)
			if reasonOf(err) != row.reason || e.entraCalls() != row.calls || retryDelayOf(err) < row.wait || retryDelayOf(err) > row.wait*5/4 {
				t.Errorf("%+v: got %v after %d calls, to be retried in %v", row.fault, err, e.entraCalls(), retryDelayOf(err))
			}
			if err != nil {
				wantRefusal(t, err, row.reason, "Secret/a/aso-credential", row.fault.Code, "request ID")
			}
		})
	}
}
