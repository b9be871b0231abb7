package server_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"encoding/xml"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/test/bufconn"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/server"
)

const enrollAudience, stsAudience, entraAudience = "credbroker-enroll", "credbroker-sts", "credbroker-entra"

// serviceAccountListeners are enrollment and the two endpoints. An API server cannot run in virtual
// time, so a map answers the reviews here. test/serviceaccounts has the real one.
type serviceAccountListeners struct {
	enrollmentCA   *mtls.CA
	enrollListener *bufconn.Listener
	stsClient      *http.Client
	entraClient    *http.Client
	enrollment     brokerv1.EnrollmentServiceClient

	validTokens       sync.Map     // of TokenReviewStatus, by token
	deletions         atomic.Int64 // Every ServiceAccount exists, and this is its UID.
	etcdIsAway        atomic.Bool
	reviews           atomic.Int64
	apiServerIsAway   atomic.Bool
	reviewIsForbidden atomic.Bool
	reviewDelay       atomic.Int64 // a time.Duration
}

// prepareServiceAccounts returns the functions that serve the listeners.
func (e *environment) prepareServiceAccounts(certificates *mtls.Source) []func(context.Context) error {
	dir := e.t.TempDir()
	certFile, keyFile := filepath.Join(dir, "ca.crt"), filepath.Join(dir, "ca.key")
	e.enrollmentCA = testenv.Must(mtls.NewCA("enrollment", year))
	testenv.NoError(e.t, e.enrollmentCA.Write(certFile, keyFile))
	ca := testenv.Must(mtls.LoadEnrollmentCA(certFile, keyFile, e.options.Logger))
	testenv.NoError(e.t, certificates.TrustEnrolled(ca))

	e.enrollListener = bufconn.Listen(64 << 10)
	e.enrollment = brokerv1.NewEnrollmentServiceClient(e.dialEnrollment())
	stsListener, entraListener := newPipeListener(), newPipeListener()
	e.stsClient, e.entraClient = e.httpClient(stsListener), e.httpClient(entraListener)
	listener := func(l net.Listener, audience, protocol string) server.PodListener {
		return server.PodListener{Listener: l, TLS: certificates.ServerOnlyConfig(protocol), Audience: audience}
	}
	return []func(context.Context) error{
		func(ctx context.Context) error {
			return e.server.ServeEnrollment(ctx, listener(e.enrollListener, enrollAudience, "h2"), ca.Signer, 0)
		},
		func(ctx context.Context) error {
			return e.server.ServeSTS(ctx, listener(stsListener, stsAudience, "http/1.1"))
		},
		func(ctx context.Context) error {
			return e.server.ServeEntra(ctx, listener(entraListener, entraAudience, "http/1.1"))
		},
	}
}

// httpClient returns a client that takes every host to l.
func (e *environment) httpClient(l *pipeListener) *http.Client {
	return &http.Client{Transport: &http.Transport{
		TLSClientConfig: e.anonymousTLS(), DialContext: l.DialContext,
		// The client closes an idle connection first, so it never sends on one that the server is closing.
		IdleConnTimeout: 30 * time.Second,
	}}
}

func (e *environment) anonymousTLS() *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(e.ca.Certificate)
	return &tls.Config{RootCAs: roots, ServerName: "broker"}
}

func (e *environment) dialEnrollment() *grpc.ClientConn {
	conn := testenv.Must(grpc.NewClient("passthrough:///broker", grpc.WithTransportCredentials(credentials.NewTLS(e.anonymousTLS())), grpc.WithIdleTimeout(0),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.enrollListener.DialContext(ctx) })))
	e.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (e *environment) ReviewToken(_ context.Context, review *authenticationv1.TokenReview) (*authenticationv1.TokenReview, error) {
	e.reviews.Add(1)
	time.Sleep(time.Duration(e.reviewDelay.Load()))
	if e.apiServerIsAway.Load() {
		return nil, errors.New("connection refused, while sending " + review.Spec.Token)
	}
	if e.reviewIsForbidden.Load() {
		return nil, apierrors.NewForbidden(authenticationv1.Resource("tokenreviews"), "", errors.New("no role allows it"))
	}
	value, _ := e.validTokens.Load(review.Spec.Token)
	review.Status, _ = value.(authenticationv1.TokenReviewStatus)
	return review, nil
}

func (e *environment) ServiceAccount(context.Context, string, string) (*corev1.ServiceAccount, error) {
	if e.apiServerIsAway.Load() || e.etcdIsAway.Load() {
		return nil, errors.New("no answer")
	}
	return &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{UID: types.UID(fmt.Sprint(e.deletions.Load()))}}, nil
}

// deleteServiceAccounts replaces each with a new one of the same name.
func (e *environment) deleteServiceAccounts() {
	e.validTokens.Clear()
	e.deletions.Add(1)
}

func podCaller(namespace, name string) string { return "spiffe://t/ns/" + namespace + "/sa/" + name }

// forgedToken looks like a pod's token, and fails review.
func forgedToken(namespace, name, audience string, life time.Duration) string {
	return testenv.Must(jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
		"iss": issuerURL, "sub": cloudsim.Subject(namespace, name), "aud": audience, "exp": time.Now().Add(life).Unix(),
		"jti": rand.Text(), "kubernetes.io": map[string]any{"pod": map[string]string{"name": "pod"}},
	}).SignedString([]byte("key")))
}

// podToken returns a token that passes review.
func (e *environment) podToken(namespace, name, audience string, life time.Duration) string {
	token := forgedToken(namespace, name, audience, life)
	e.validTokens.Store(token, authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: list(audience), User: authenticationv1.UserInfo{
		Username: cloudsim.Subject(namespace, name), UID: fmt.Sprint(e.deletions.Load()),
		Extra: map[string]authenticationv1.ExtraValue{"authentication.kubernetes.io/pod-name": {"pod"}},
	}})
	return token
}

func newCSR(key crypto.Signer, template *x509.CertificateRequest) string {
	der := testenv.Must(x509.CreateCertificateRequest(rand.Reader, template, key))
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
}

func newKey() crypto.Signer { return testenv.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

// enroll returns the TLS configuration of an enrolled caller.
func (e *environment) enroll(token string) (*tls.Config, error) {
	key := newKey()
	reply, err := e.enrollment.Enroll(e.t.Context(), &brokerv1.EnrollRequest{Token: token, Csr: newCSR(key, &x509.CertificateRequest{})})
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode([]byte(reply.GetCertificate()))
	config := e.anonymousTLS()
	config.Certificates = []tls.Certificate{{Certificate: [][]byte{block.Bytes}, PrivateKey: key}}
	return config, nil
}

// stsReply is a session or an error.
type stsReply struct {
	Status      int
	AccessKeyID string    `xml:"AssumeRoleWithWebIdentityResult>Credentials>AccessKeyId"`
	Expiration  time.Time `xml:"AssumeRoleWithWebIdentityResult>Credentials>Expiration"`
	Code        string    `xml:"Error>Code"`
	Message     string    `xml:"Error>Message"`
}

func assumeRoleForm(token, arn string) url.Values {
	return url.Values{
		"Action": {"AssumeRoleWithWebIdentity"}, "Version": {"2011-06-15"},
		"RoleArn": {arn}, "RoleSessionName": {"ignored"}, "WebIdentityToken": {token},
	}
}

func (e *environment) assumeRole(token, arn string) stsReply {
	return e.postToSTS(assumeRoleForm(token, arn))
}

func (e *environment) postToSTS(form url.Values) stsReply {
	e.t.Helper()
	response, err := e.stsClient.PostForm("https://broker/", form)
	testenv.NoError(e.t, err)
	defer response.Body.Close()
	reply := stsReply{Status: response.StatusCode}
	testenv.NoError(e.t, xml.NewDecoder(response.Body).Decode(&reply))
	return reply
}
