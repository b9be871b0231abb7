package server_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awscredentials "github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/test/bufconn"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/server"
)

const (
	year          = 365 * 24 * time.Hour
	issuerURL     = "https://cluster.example"
	azureAudience = "api://AzureADTokenExchange"
	brokerUser    = "broker"
)

// environment is the real server, over real TLS and the real SDKs, with simulated clouds
// and no socket, so that it can run in virtual time.
type environment struct {
	*cloudsim.Cloud
	serviceAccountListeners
	t      *testing.T
	dir    string
	issuer *cloudsim.Issuer
	ca     *mtls.CA

	// These may be changed before start.
	config  resolver.Config
	options server.Options
	sink    io.Writer
	wrap    func(resolver.Reader) resolver.Reader

	audit, log testenv.Buffer
	metrics    *prometheus.Registry
	reader     *folder.Reader
	server     *server.Server
	listener   *bufconn.Listener
	drain      func()
	broker     brokerv1.BrokerServiceClient // as fx.Caller
}

func simulate(t *testing.T, test func(*testing.T, *environment)) {
	t.Helper()
	testenv.InVirtualTime(t, func(t *testing.T) { test(t, newEnvironment(t)) })
}

func newEnvironment(t *testing.T) *environment {
	e := &environment{Cloud: cloudsim.New(), t: t, dir: t.TempDir(), metrics: prometheus.NewRegistry()}
	e.issuer, e.ca, e.sink = e.NewIssuer(issuerURL), testenv.Must(mtls.NewCA("test", year)), &e.audit
	e.wrap = func(r resolver.Reader) resolver.Reader { return r }
	e.user(brokerUser)
	e.options = server.Options{
		Logger:  slog.New(slog.NewJSONHandler(&e.log, &slog.HandlerOptions{Level: slog.LevelDebug})),
		Metrics: e.metrics, Transport: e.Cloud, AzureFederatedTokenFile: filepath.Join(e.dir, "own-token"),
		AWS:     aws.Config{Credentials: awscredentials.NewStaticCredentialsProvider(fx.AccessKeyID(brokerUser), fx.Password(brokerUser), "")},
		Cluster: e, TrustDomain: "t", Limits: server.Limits{ConnectionAge: year},
	}
	return e
}

// notBlank ends each file, since one with nothing in it would be taken for unfinished.
const notBlank = "# the end"

// start serves objects, besides the namespaces a and b and a grant for everything.
func (e *environment) start(objects ...string) {
	e.t.Helper()
	fx.Write(e.t, e.dir, "grant.yaml", fx.GrantAll())
	fx.Write(e.t, e.dir, "namespaces.yaml", fx.Namespace("a"), fx.Namespace("b"))
	fx.Write(e.t, e.dir, "objects.yaml", fx.Join(objects...), notBlank)
	e.reader = testenv.Must(folder.Open([]string{e.dir}, folder.Options{ServiceAccountTokens: filepath.Join(e.dir, "tokens"), Logger: e.options.Logger}))
	e.server = testenv.Must(server.New(testenv.Must(resolver.New(e.wrap(e.reader), e.config)), e.sink, e.options))
	e.listener = bufconn.Listen(64 << 10)

	certificates := e.certificates(testenv.Must(e.ca.IssueServer(year, "broker")))
	ctx, cancel := context.WithCancel(context.Background())
	var serving errgroup.Group
	for _, serve := range e.prepareServiceAccounts(certificates) {
		serving.Go(func() error { return serve(ctx) })
	}
	serving.Go(func() error { return e.server.ServeTLS(ctx, e.listener, certificates.ServerCredentials()) })
	e.drain = sync.OnceFunc(func() {
		cancel()
		e.stsClient.CloseIdleConnections()
		e.entraClient.CloseIdleConnections()
		if err := serving.Wait(); err != nil {
			e.t.Error(err)
		}
		e.server.Close()
	})
	e.t.Cleanup(e.drain)
	e.broker = e.as(fx.Caller)
}

// apply replaces the objects given to start.
func (e *environment) apply(objects ...string) { e.write("objects.yaml", objects...) }

func (e *environment) write(file string, objects ...string) {
	e.t.Helper()
	fx.Write(e.t, e.dir, file, fx.Join(objects...), notBlank)
	_, err := e.reader.View(e.t.Context(), true)
	testenv.NoError(e.t, err)
}

func (e *environment) certificates(pair *mtls.KeyPair) *mtls.Source {
	return testenv.Must(mtls.Load(brokertest.WriteKeyPair(e.t, pair, e.ca), nil))
}

func (e *environment) tlsFor(ca *mtls.CA, life time.Duration, names ...string) *tls.Config {
	return e.certificates(testenv.Must(ca.IssueClient(life, names...))).ClientConfig("broker")
}

func (e *environment) connect(config *tls.Config) *grpc.ClientConn {
	return testenv.Must(grpc.NewClient("passthrough:///broker", grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithIdleTimeout(0),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return e.listener.DialContext(ctx) })))
}

// dial is connect, until the test ends.
func (e *environment) dial(config *tls.Config) *grpc.ClientConn {
	conn := e.connect(config)
	e.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (e *environment) as(caller string) brokerv1.BrokerServiceClient {
	return brokerv1.NewBrokerServiceClient(e.dial(e.tlsFor(e.ca, year, caller)))
}

// app registers with Entra the app that fx.AzureSecret describes.
func (e *environment) app(name string, federations ...cloudsim.Federation) {
	cert, _ := fx.ClientCertificate()
	e.Entra.SetApp(cloudsim.App{
		TenantID: fx.Tenant, ClientID: fx.GUID(name), Secrets: []string{fx.Password(name)},
		Certificates: list(cert), Federations: federations, ExtraTenants: list(fx.GUID("other tenant")),
	})
}

// user registers with STS the keys that fx.Keys describes.
func (e *environment) user(name string) {
	e.STS.SetUser(cloudsim.User{ARN: userARN(name), AccessKeyID: fx.AccessKeyID(name), SecretAccessKey: fx.Password(name)})
}

func userARN(name string) string { return "arn:aws:iam::111111111111:user/" + name }

func (e *environment) role(name string, trusts ...string) {
	e.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN(name), Trusts: trusts, MaxDuration: 12 * time.Hour})
}

// tenants registers an Azure app and a three-link chain for namespace a, and returns
// their objects. bothClouds are the targets.
func (e *environment) tenants() []string {
	e.app("a")
	e.user("root")
	e.role("jump", userARN("root"))
	e.role("r", fx.RoleARN("jump"))
	return list(fx.Role("r", "Role/jump", "{list: [a]}"), fx.AzureSecret("a", fx.NamespaceSecret, "a"),
		fx.Role("jump", "Static/root", "{}"), fx.Static("root", "{}"), fx.Keys("root", "root"))
}

func bothClouds() []*brokerv1.Target { return list(fx.Azure("a", nil), fx.AWS("a", "Role/r")) }

// inject makes both clouds misbehave.
func (e *environment) inject(fault cloudsim.Fault) {
	e.Entra.Inject(fault)
	e.STS.Inject(fault)
}

// serviceAccount gives a ServiceAccount a token, and returns what a cloud must trust.
func (e *environment) serviceAccount(namespace, name, audience string) cloudsim.Federation {
	dir := filepath.Join(e.dir, "tokens", namespace)
	testenv.NoError(e.t, os.MkdirAll(dir, 0o700))
	testenv.NoError(e.t, os.WriteFile(filepath.Join(dir, name), []byte(e.issuer.Token(namespace, name, audience, year)), 0o600))
	return cloudsim.Federation{Issuer: issuerURL, Subject: cloudsim.Subject(namespace, name), Audience: audience}
}

func (e *environment) try(target *brokerv1.Target, options *brokerv1.TokenOptions) (*brokerv1.Token, error) {
	reply, err := e.broker.GetToken(e.t.Context(), &brokerv1.GetTokenRequest{Target: target, Options: options})
	return reply.GetToken(), err
}

func (e *environment) token(target *brokerv1.Target) *brokerv1.Token {
	e.t.Helper()
	token, err := e.try(target, nil)
	testenv.NoError(e.t, err)
	return token
}

func (e *environment) refused(target *brokerv1.Target, want brokerv1.Reason, says ...string) {
	e.t.Helper()
	_, err := e.try(target, nil)
	wantRefusal(e.t, err, want, says...)
}

var reasonOf, retryDelayOf = brokertest.ReasonOf, brokertest.RetryDelayOf

func wantRefusal(t *testing.T, err error, want brokerv1.Reason, says ...string) {
	t.Helper()
	testenv.NoError(t, brokertest.CheckRefusal(err, want, says...))
}

func (e *environment) whose(token *brokerv1.Token) (identity string, expires time.Time) {
	return brokertest.IssuedTo(e.Cloud, token)
}

func (e *environment) auditLines() (lines []map[string]string) {
	for line := range strings.Lines(e.audit.String()) {
		var fields map[string]string
		testenv.NoError(e.t, json.Unmarshal([]byte(line), &fields))
		lines = append(lines, fields)
	}
	return lines
}

func atOnce(n int, do func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { do(i) })
	}
	wg.Wait()
}

func list[T any](items ...T) []T { return items }
