package bench_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"google.golang.org/grpc"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const rootARN = "arn:aws:iam::111111111111:user/root"

// fleet is tenants that each have a namespace, a grant, an Azure Secret, and a role
// at the end of a three-link chain.
type fleet struct {
	objects    []string
	azure, aws []*brokerv1.Target
}

func tenantName(i int) string { return fmt.Sprint("team-", i) }

func newFleet(r *brokertest.OneTenant, tenants int) fleet {
	r.Cloud.STS.SetUser(cloudsim.User{ARN: rootARN, AccessKeyID: fx.AccessKeyID("root"), SecretAccessKey: fx.Password("root")})
	r.Cloud.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN("jump"), Trusts: []string{rootARN}})
	f := fleet{objects: []string{fx.Namespace(fx.BrokerNamespace), fx.Static("root", "{}"), fx.Keys("root", "root"), fx.Role("jump", "Static/root", "{}")}}
	for i := range tenants {
		name := tenantName(i)
		r.Cloud.Entra.SetApp(cloudsim.App{TenantID: fx.Tenant, ClientID: fx.GUID(name), Secrets: []string{fx.Password(name)}})
		r.Cloud.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN(name), Trusts: []string{fx.RoleARN("jump")}})
		f.objects = append(f.objects, fx.Namespace(name), fx.Grant(name, brokertest.Caller, "namespaces: {list: ["+name+"]}", "azure: {}", "aws: {}"),
			fx.AzureSecret(name, fx.NamespaceSecret, name), fx.Role(name, "Role/jump", "{list: ["+name+"]}"))
		f.azure, f.aws = append(f.azure, fx.Azure(name, nil)), append(f.aws, fx.AWS(name, "Role/"+name))
	}
	return f
}

// peer is a gRPC server in its own process, and connections to it.
type peer struct {
	*testenv.Process
	stubs    []brokerv1.BrokerServiceClient
	auditLog string
}

func connect(b *testing.B, r *brokertest.OneTenant, process *testenv.Process, address string) *peer {
	certificates, err := mtls.Load(r.Client, nil)
	testenv.NoError(b, err)
	p := &peer{Process: process}
	for range connections {
		conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(certificates.ClientCredentials("")))
		testenv.NoError(b, err)
		b.Cleanup(func() { _ = conn.Close() })
		p.stubs = append(p.stubs, brokerv1.NewBrokerServiceClient(conn))
	}
	return p
}

// serve starts a broker. source is the variable that says where its objects are.
func serve(b *testing.B, r *brokertest.OneTenant, source string) *peer {
	address, auditLog := testenv.FreeAddress(b), filepath.Join(b.TempDir(), "audit.log")
	p := connect(b, r, r.ServeFrom(b, address, source, "CREDBROKER_AUDIT_LOG="+auditLog), address)
	p.auditLog = auditLog
	return p
}

func serveFolder(b *testing.B, r *brokertest.OneTenant, objects []string) *peer {
	return serve(b, r, "CREDBROKER_MANIFESTS="+fx.Write(b, b.TempDir(), "objects.yaml", objects...))
}

func (p *peer) get(ctx context.Context, caller int, target *brokerv1.Target, options *brokerv1.TokenOptions) (*brokerv1.GetTokenResponse, error) {
	return p.stubs[caller%connections].GetToken(ctx, &brokerv1.GetTokenRequest{Target: target, Options: options})
}

// metric returns the value of one of a broker's series.
func (p *peer) metric(b *testing.B, series string) float64 {
	reply, err := http.Get("http://" + p.Await(b, `"ops_address":"([^"]+)"`)[1] + "/metrics")
	testenv.NoError(b, err)
	defer reply.Body.Close()
	line := regexp.MustCompile(regexp.QuoteMeta(series) + ` (\S+)`).FindSubmatch(testenv.Must(io.ReadAll(reply.Body)))
	return testenv.Must(strconv.ParseFloat(string(line[1]), 64))
}

// warm gets every target's token once, and returns requests that go round them.
func (p *peer) warm(b *testing.B, targets []*brokerv1.Target) request {
	do := func(caller, n int) error {
		_, err := p.get(context.Background(), caller, targets[n%len(targets)], nil)
		return err
	}
	inParallel(b, len(targets), callers, func(i int) error { return do(i, i) })
	return do
}
