package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// enrollmentGrant lets each namespace's ServiceAccount app enroll, and have that namespace's Azure tokens.
func enrollmentGrant() string {
	return fx.Grant("pods", podCaller("{namespace}", "app"), "namespaces: {all: true}", "azure: {}", "allowEnrollment: true")
}

func (e *environment) enrolledApp(namespace string) brokerv1.BrokerServiceClient {
	config, err := e.enroll(e.podToken(namespace, "app", enrollAudience, time.Hour))
	testenv.NoError(e.t, err)
	return brokerv1.NewBrokerServiceClient(e.dial(config))
}

func TestAnEnrolledCallerGetsOnlyWhatGrantsWithAllowEnrollmentGive(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		name := podCaller("a", "app")
		e.start(append(e.tenants(), enrollmentGrant(), fx.Grant("older", name, "namespaces: {all: true}", "aws: {}"))...)
		e.broker = e.enrolledApp("a")
		e.token(fx.Azure("a", nil))
		e.refused(fx.Azure("b", nil), brokerv1.ReasonCallerNotGranted)
		e.refused(fx.AWS("a", "Role/r"), brokerv1.ReasonCallerNotGranted, "allowEnrollment")
		e.watch(fx.AWS("a", "Role/r"), nil).ends(brokerv1.ReasonCallerNotGranted)
		if who := testenv.Must(e.broker.WhoAmI(t.Context(), &brokerv1.WhoAmIRequest{})); !who.GetEnrolled() || !slices.Equal(who.GetGrants(), list("pods")) {
			t.Errorf("got %v", who)
		}
		enrolled, served := e.auditLines()[0], e.auditLines()[1]
		if enrolled["rpc"] != "Enroll" || enrolled["pod"] != "pod" || enrolled["serial"] == "" || served["serial"] != enrolled["serial"] {
			t.Errorf("the audit log does not tie the token to the pod: %v, %v", enrolled, served)
		}

		e.broker = e.as(name)
		e.token(fx.AWS("a", "Role/r"))
	})
}

func TestAGrantWithoutTheNewFieldsOpensNeitherListener(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), fx.Grant("older", podCaller("a", "app"), "namespaces: {all: true}", "azure: {allowGlobal: true}", "aws: {allowSources: ['*']}"))...)
		_, err := e.enroll(e.podToken("a", "app", enrollAudience, time.Hour))
		wantRefusal(t, err, brokerv1.ReasonCallerNotGranted, "allowEnrollment")
		if got := e.assumeRole(e.podToken("a", "app", stsAudience, time.Hour), fx.RoleARN("r")); got.Code != "AccessDenied" {
			t.Errorf("got %+v", got)
		}
		if reviews, audit := e.reviews.Load(), e.audit.String(); reviews > 0 || audit != "" {
			t.Errorf("strangers caused %d reviews, and this audit log: %s", reviews, audit)
		}
	})
}

func TestTheEnrollmentCACannotSignAnAdministratorsName(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		e.broker = brokerv1.NewBrokerServiceClient(e.dial(e.tlsFor(e.enrollmentCA, year, fx.Caller)))
		if _, err := e.try(fx.Azure("a", nil), nil); status.Code(err) != codes.Unavailable {
			t.Errorf("got %v, want a failed handshake", err)
		}
	})
}

func TestOnlyTheKeyOfACSRCounts(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(enrollmentGrant())
		enroll := func(csr string) (*brokerv1.EnrollResponse, error) {
			return e.enrollment.Enroll(t.Context(), &brokerv1.EnrollRequest{Token: e.podToken("a", "app", enrollAudience, time.Hour), Csr: csr})
		}
		greedy := newCSR(newKey(), &x509.CertificateRequest{Subject: pkix.Name{CommonName: "admin"}, DNSNames: list("broker")})
		reply := testenv.Must(enroll(greedy))
		block, _ := pem.Decode([]byte(reply.GetCertificate()))
		cert := testenv.Must(x509.ParseCertificate(block.Bytes))
		if cert.IsCA || cert.Subject.CommonName != "" || len(cert.DNSNames) > 0 || cert.URIs[0].String() != podCaller("a", "app") ||
			!slices.Equal(cert.ExtKeyUsage, list(x509.ExtKeyUsageClientAuth)) {
			t.Errorf("got %+v", cert)
		}
		if life, renewal := time.Until(cert.NotAfter), time.Until(reply.GetRenewAt().AsTime()); life != time.Hour || (renewal-life/2).Abs() > 3*time.Minute {
			t.Errorf("it lasts %v, and is renewed after %v", life, renewal)
		}

		tampered, _ := pem.Decode([]byte(greedy))
		tampered.Bytes[len(tampered.Bytes)-1] ^= 1
		for says, csr := range map[string]string{
			"is not PEM":            "",
			"larger than":           greedy + strings.Repeat(" ", 8<<10),
			"not signed by its own": string(pem.EncodeToMemory(tampered)),
			"not a PKCS#10":         reply.GetCertificate(),
			"RSA of 2,048":          newCSR(testenv.Must(rsa.GenerateKey(rand.Reader, 1024)), &x509.CertificateRequest{}),
			"ECDSA on P-256":        newCSR(testenv.Must(ecdsa.GenerateKey(elliptic.P224(), rand.Reader)), &x509.CertificateRequest{}),
		} {
			_, err := enroll(csr)
			wantRefusal(t, err, brokerv1.ReasonInvalidRequest, says)
		}
	})
}

func TestTheReviewDecidesAndNotTheTokensOwnClaims(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(enrollmentGrant())
		for says, edit := range map[string]func(*authenticationv1.TokenReviewStatus){
			"rejected":         func(s *authenticationv1.TokenReviewStatus) { s.Authenticated = false },
			"that it names":    func(s *authenticationv1.TokenReviewStatus) { s.User.Username = "system:serviceaccount:b:app" },
			"is not confirmed": func(s *authenticationv1.TokenReviewStatus) { s.Audiences = nil },
			"not bound":        func(s *authenticationv1.TokenReviewStatus) { s.User.Extra = nil },
		} {
			token := e.podToken("a", "app", enrollAudience, time.Hour)
			value, _ := e.validTokens.Load(token)
			review := value.(authenticationv1.TokenReviewStatus)
			edit(&review)
			e.validTokens.Store(token, review)
			_, err := e.enroll(token)
			wantRefusal(t, err, brokerv1.ReasonUnauthenticated, says)
		}

		token := e.podToken("a", "app", enrollAudience, time.Hour)
		e.validTokens.Store(token, authenticationv1.TokenReviewStatus{Error: "[invalid bearer token, etcdserver: request timed out]"})
		e.etcdIsAway.Store(true)
		_, err := e.enroll(token)
		wantRefusal(t, err, brokerv1.ReasonNotSynced)
	})
}

func TestForgedTokensCauseFewReviewsAndDoNotStopOtherNames(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const forged, burst = 100, 20
		e.start(enrollmentGrant())
		for range forged {
			if _, err := e.enroll(forgedToken("b", "app", enrollAudience, time.Hour)); err == nil {
				t.Fatal("a forged token was accepted")
			}
		}
		if reviews := e.reviews.Load(); reviews > burst {
			t.Errorf("%d forged tokens caused %d reviews", forged, reviews)
		}
		e.enrolledApp("a")
	})
}

type fullDisk struct{ io.Writer }

func (fullDisk) Write([]byte) (int, error) { return 0, io.ErrShortWrite }

func TestNeitherListenerAnswersWithoutItsAuditLine(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.sink = fullDisk{}
		e.start(append(e.tenants(), enrollmentGrant(), stsGrant("r"))...)
		_, err := e.enroll(e.podToken("a", "app", enrollAudience, time.Hour))
		wantRefusal(t, err, brokerv1.ReasonAuditUnavailable)
		if got := e.assumeRole(e.podToken("a", "app", stsAudience, time.Hour), fx.RoleARN("r")); got.Code != "ServiceUnavailable" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestAnEnrolledTenantsAuditLinesAreRateLimited(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const burst = 60
		e.options.Limits.PodRequestRate = 1
		e.start(append(e.tenants(), enrollmentGrant())...)
		e.broker = e.enrolledApp("a")
		if got := e.served("--pod-request-rate", func(int) *brokerv1.Target { return fx.Azure("a", nil) }); got != burst {
			t.Errorf("it was limited after %d tokens, want %d", got, burst)
		}
	})
}

func TestEachListenerServesOnlyItsOwnMethods(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), enrollmentGrant())...)
		for _, method := range e.servedMethods() {
			if _, err := firstReply(t.Context(), e.dialEnrollment(), method); status.Code(err) != codes.Unimplemented {
				t.Errorf("%s, on the enrollment listener: got %v", method.FullName(), err)
			}
		}
		_, err := brokerv1.NewEnrollmentServiceClient(e.dial(e.tlsFor(e.ca, year, fx.Caller))).Enroll(t.Context(), &brokerv1.EnrollRequest{})
		if status.Code(err) != codes.Unimplemented || brokertest.ReasonOf(err) != "" {
			t.Errorf("Enroll, on the main listener: got %v", err)
		}
	})
}
