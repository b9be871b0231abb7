package server_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/resolver/report"
)

// panicky panics with a secret: in a handler when asked for an issuer, and in a
// fetch when it is told to.
type panicky struct {
	resolver.Reader
	cloud  http.RoundTripper
	panics bool
}

func (*panicky) Issuer(context.Context, *plan.Federation) string { panic(fx.Password("a handler")) }

func (p *panicky) RoundTrip(r *http.Request) (*http.Response, error) {
	if p.panics {
		panic(fmt.Errorf("%s", fx.Password("a fetch")))
	}
	return p.cloud.RoundTrip(r)
}

func TestNoSecretReachesAnyOutput(t *testing.T) {
	certPEM, keyPEM := fx.ClientCertificatePEM()
	simulate(t, func(t *testing.T, e *environment) {
		spans, trouble := tracetest.NewSpanRecorder(), &panicky{cloud: e.Cloud}
		e.options.Tracing, e.options.Transport = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)), trouble
		e.wrap = func(r resolver.Reader) resolver.Reader { trouble.Reader = r; return trouble }
		e.app("other", e.serviceAccount("a", "aso-workload", azureAudience))
		e.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN("w"), Federations: list(e.serviceAccount("a", "aws-workload", "sts.amazonaws.com"))})
		e.role("external", "*")
		onCall := e.startWithOnCall(append(e.tenants(), fx.Controller("{}"), fx.WebIdentity("a", "w"), fx.Role("external", "", "{}", "externalID: "+fx.Password("external")),
			fx.AzureIDs("a", "federated", "other"), fx.WithCertificate(fx.AzureIDs("a", "certificate", "other"), []byte(certPEM+keyPEM)),
			fx.AzureIDs("a", "wrong", "a", "AZURE_CLIENT_SECRET: "+fx.Password("wrong")), fx.AzureIDs("a", "typo", "a", "AZURE_CLIENT_SECERT: "+fx.Password("typo")),
			fx.AzureIDs("a", "junk", "a", "AZURE_CLIENT_CERTIFICATE: "+fx.Password("junk")), fx.AzureIDs("a", "garbled", "a")+"\ndata: {x: "+fx.Password("garbled")+"}",
		)...)
		targets := append(bothClouds(), fx.AWS("a", ""), fx.AWS("a", "Static/root"), fx.AWS("a", "Role/external"), fx.AWS("a", "ServiceAccount/aws-workload"))
		for _, name := range list("federated", "certificate", "wrong", "typo", "junk", "garbled") {
			targets = append(targets, fx.Azure("a", fx.From(name)))
		}

		// "eyJ" starts every JWT, and so every assertion and Azure token.
		secrets, reasons := list("PLANTED", "eyJ", strings.Split(keyPEM, "\n")[2]), map[brokerv1.Reason]bool{}
		var replies, statuses strings.Builder
		note := func(reply any, err error) {
			reasons[reasonOf(err)] = true
			fmt.Fprintln(&replies, reply, status.Convert(err).Proto())
		}
		// Clouds do quote requests in their errors.
		for round, fault := range []cloudsim.Fault{
			{}, {Code: "AccessDenied", Status: 403, Message: fx.Password("echo")}, {Code: "AADSTS700213", Message: fx.Password("echo")},
			{Code: fx.Password("code"), Status: 500, Message: fx.Password("echo")}, {Redirect: "https://elsewhere.example/" + fx.Password("url")}, {},
		} {
			time.Sleep(3 * time.Hour)
			e.Entra.ClearFaults()
			e.STS.ClearFaults()
			e.inject(fault)
			trouble.panics = round == 5
			for _, target := range targets {
				token, err := e.try(target, nil)
				note(token.GetIdentity(), err)
				if keys := token.GetAws(); keys.GetSessionToken() != "" {
					secrets = append(secrets, keys.GetSecretAccessKey(), keys.GetSessionToken())
				}
				note(e.broker.GetClientConfig(t.Context(), &brokerv1.GetClientConfigRequest{Target: target}))
				note(e.broker.Explain(t.Context(), &brokerv1.ExplainRequest{Target: target}))
				note(onCall.ProbeCredential(t.Context(), &brokerv1.ProbeCredentialRequest{Target: target}))
			}
			fmt.Fprintln(&statuses, e.credentials(onCall, ""))
		}
		if len(reasons) != 5 || !reasons[brokerv1.ReasonInternal] || strings.Count(e.log.String(), "panic: a ") < 2 {
			t.Errorf("the requests met only %v", reasons)
		}

		outputs := map[string]string{
			"replies": replies.String(), "status": statuses.String(), "the log": e.log.String(), "the audit log": e.audit.String(), "metrics": fmt.Sprint(testenv.Must(e.metrics.Gather())),
			"traces": fmt.Sprint(tracetest.SpanStubsFromReadOnlySpans(spans.Ended())), "the report": fmt.Sprint(testenv.Must(report.New(t.Context(), testenv.Must(resolver.New(e.reader, e.config))))),
		}
		for name, output := range outputs {
			if len(output) < 500 {
				t.Errorf("%s has too little to judge by: %q", name, output)
			}
			for _, secret := range secrets {
				if i := strings.Index(strings.ToLower(output), strings.ToLower(secret)); i >= 0 {
					t.Errorf("a secret is in %s: %s", name, output[max(0, i-200):i+len(secret)])
				}
			}
		}
	})
}
