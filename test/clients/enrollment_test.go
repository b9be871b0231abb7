package clients_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// onboarded is a broker on a real API server, and a pod that has what docs/how-to/clients.md
// gives it: one grant, the broker's public CA and a token file.
type onboarded struct {
	*kubetest.Cluster
	*brokertest.Kit
	t                        *testing.T
	namespace, caller, grant string
	tokenFile                string

	broker                 *brokertest.Broker
	address, enrollAddress string
	certificateLife        string
	enrollmentCA           *mtls.CA
	caCertFile, caKeyFile  string
}

func onboard(t *testing.T, certificateLife string) *onboarded {
	t.Helper()
	cluster, dir := kubetest.Shared(t), t.TempDir()
	o := &onboarded{
		Cluster: cluster, Kit: brokertest.New(t, fx.Caller), t: t,
		namespace: cluster.Namespace(t, "team"), tokenFile: filepath.Join(dir, "token"),
		address: testenv.FreeAddress(t), enrollAddress: testenv.FreeAddress(t), certificateLife: certificateLife,
		enrollmentCA: brokertest.NewCA(t), caCertFile: filepath.Join(dir, "ca.crt"), caKeyFile: filepath.Join(dir, "ca.key"),
	}
	o.caller = "spiffe://cluster.local/ns/" + o.namespace + "/sa/worker"
	o.grant = fx.Grant(o.namespace, o.caller, "allowEnrollment: true", "namespaces: {list: ["+o.namespace+"]}", "azure: {}")
	o.Apply(t, fx.Join(o.grant, fx.AzureSecret(o.namespace, fx.NamespaceSecret, "app")))
	o.Cloud.Entra.SetApp(cloudsim.App{
		TenantID: fx.Tenant, ClientID: fx.GUID("app"), Secrets: []string{fx.Password("app")}, Subscriptions: []string{fx.Subscription("app")},
	})

	token := testenv.Must(o.PodToken(t.Context(), o.namespace, "worker", "worker", brokertest.EnrollAudience))
	testenv.NoError(t, os.WriteFile(o.tokenFile, []byte(token), 0o600))
	testenv.NoError(t, o.enrollmentCA.Write(o.caCertFile, o.caKeyFile))
	o.startBroker()
	return o
}

func (o *onboarded) startBroker() {
	o.t.Helper()
	o.broker = o.StartBroker(o.t, nil, "--kubeconfig="+kubetest.Kubeconfig(o.t, o.Config),
		"--listen="+o.address, "--enroll-listen="+o.enrollAddress, "--enroll-duration="+o.certificateLife,
		"--enroll-ca-cert="+o.caCertFile, "--enroll-ca-key="+o.caKeyFile, "--pod-request-rate=1000")
	o.broker.AwaitReady(o.t)
}

func (o *onboarded) restartBroker(signal os.Signal) {
	o.t.Helper()
	o.broker.Signal(signal)
	o.broker.Wait(o.t)
	o.startBroker()
}

// env is the pod's environment. It has no certificate.
func (o *onboarded) env() []string {
	return []string{
		"CREDBROKER_BROKER=" + o.address, "CREDBROKER_CA=" + o.Kit.Client.CA,
		"CREDBROKER_ENROLL_ADDRESS=" + o.enrollAddress, "CREDBROKER_ENROLL_TOKEN_FILE=" + o.tokenFile,
	}
}

// connect returns the pod's Go client, and its log.
func (o *onboarded) connect() (*client.Client, *testenv.Buffer) {
	log := new(testenv.Buffer)
	c := testenv.Must(client.New(o.address, client.Options{
		CAFile: o.Kit.Client.CA, EnrollTokenFile: o.tokenFile, EnrollAddress: o.enrollAddress,
		Logger: slog.New(slog.NewTextHandler(log, nil)),
	}))
	o.t.Cleanup(func() { _ = c.Close() })
	return c, log
}

func enrollments(log *testenv.Buffer) int { return strings.Count(log.String(), "msg=enrolled") }

func awaitMoreEnrollments(t *testing.T, log *testenv.Buffer, more int) {
	t.Helper()
	want := enrollments(log) + more
	testenv.Eventually(t, func() error {
		if got := enrollments(log); got < want {
			return fmt.Errorf("%d enrollments, want %d:\n%s", got, want, log)
		}
		return nil
	})
}

func TestAnEnrolledClientLosesNoRequestThroughRenewalsARestartAndACARotation(t *testing.T) {
	t.Parallel()
	o := onboard(t, "2s")
	c, log := o.connect()
	defer brokertest.Load(t, c, o.namespace)()
	awaitMoreEnrollments(t, log, 1+10)

	for _, signal := range []os.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		o.restartBroker(signal)
		awaitMoreEnrollments(t, log, 2)
	}

	// The steps of docs/how-to/certificates.md.
	old, next := o.enrollmentCA, brokertest.NewCA(t)
	for _, step := range []func() error{
		func() error { return mtls.WriteBundle(o.caCertFile, old.Certificate, next.Certificate) },
		func() error { return next.Write(filepath.Join(t.TempDir(), "unused.crt"), o.caKeyFile) },
		func() error { return mtls.WriteBundle(o.caCertFile, next.Certificate) },
	} {
		testenv.NoError(t, step())
		awaitMoreEnrollments(t, log, 3)
	}
	dir := t.TempDir()
	output(t, o.env(), credbroker(t, "enroll --once --timeout 1m --dir "+dir)...)
	issued := testenv.Must(tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")))
	testenv.NoError(t, issued.Leaf.CheckSignatureFrom(next.Certificate))
}

// The certificate has an hour left, so only the rejected handshake can cause the enrollment.
func TestAClientEnrollsAgainWhenALeakedCAIsReplaced(t *testing.T) {
	t.Parallel()
	o := onboard(t, "1h")
	c, log := o.connect()
	testenv.Must(c.WhoAmI(t.Context()))
	defer brokertest.Load(t, c, o.namespace)()

	testenv.NoError(t, brokertest.NewCA(t).Write(o.caCertFile, o.caKeyFile))
	o.restartBroker(syscall.SIGTERM)
	_, err := c.Token(t.Context(), fx.Azure(o.namespace, &brokerv1.AzureTarget{}), nil)
	testenv.NoError(t, err)
	testenv.WantMentions(t, log.String(), "the broker rejected the certificate")
}

func TestPythonAndGrpcurlWorkOnTheFilesOfEnroll(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "grpcurl")
	o, dir := onboard(t, "30s"), t.TempDir()
	cert, key := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	probe := credbroker(t, "enroll --check --dir "+dir)
	wantFailure(t, "no usable certificate", nil, probe...)
	sidecar := testenv.Start(t, o.env(), testenv.Binary(t), "enroll", "--dir", dir)
	sidecar.Await(t, `"enrolled"`)
	output(t, nil, probe...)

	env := pythonEnv([]string{"CREDBROKER_BROKER=" + o.address, "CREDBROKER_CA=" + o.Kit.Client.CA, "CREDBROKER_CERT=" + cert, "CREDBROKER_KEY=" + key})
	testenv.WantMentions(t, output(t, env, "python", "testdata/through_renewal.py", o.namespace), "renewed: "+o.caller)

	reply := output(t, nil, "grpcurl", "-cacert", o.Kit.Client.CA, "-cert", cert, "-key", key,
		"-d", `{"target": {"namespace": "`+o.namespace+`", "azure": {}}}`, o.address, "credbroker.v1.BrokerService/GetToken")
	testenv.WantMentions(t, reply, "accessToken", "Secret/"+o.namespace+"/aso-credential")

	sidecar.Signal(syscall.SIGTERM)
	if code := sidecar.Wait(t); code != 0 {
		t.Errorf("enroll left with code %d", code)
	}
}

func TestEveryCommandEnrolls(t *testing.T) {
	t.Parallel()
	o := onboard(t, "1h")
	target := " --azure --namespace " + o.namespace

	t.Run("calls", func(t *testing.T) {
		for line, wants := range map[string][]string{
			"whoami":           {o.caller, "Enrolled:", "allowEnrollment"},
			"explain" + target: {"ALLOWED", "also for enrollment"},
			"config" + target:  {fx.Subscription("app")},
			"token" + target:   {"Access token:"},
		} {
			testenv.WantMentions(t, output(t, o.env(), credbroker(t, line+" --timeout 1m")...), wants...)
		}
	})

	t.Run("keyvault", func(t *testing.T) {
		o.Cloud.ARM.AddGroup(fx.Subscription("app"), "group")
		o.Apply(t, fx.Join(
			fx.Object("AzureResourceGroup", "name: group, namespace: "+o.namespace),
			fx.Object("KeyVault", "name: kv-enrolled, namespace: "+o.namespace, "owner: {name: group}", "location: westus", "properties: {sku: {name: standard}}"),
		))
		testenv.Start(t, slices.Concat(o.env(), o.CloudEnv()), testenv.Binary(t),
			"keyvault", "--kubeconfig", kubetest.Kubeconfig(t, o.Config), "--watch-namespaces", o.namespace)
		testenv.Eventually(t, func() error {
			if _, exists := o.Cloud.ARM.Vault("kv-enrolled"); !exists {
				return errors.New("Azure has no vault")
			}
			return nil
		})
	})

	t.Run("a pod that starts after its grant is deleted", func(t *testing.T) {
		startProxy := func() (opsAddress string) {
			args := strings.Fields("proxy --http-listen 127.0.0.1:0 --ops-listen 127.0.0.1:0" + target)
			proxy := testenv.Start(t, o.env(), testenv.Binary(t), append(args, "--auth-token-file", filepath.Join(t.TempDir(), "token"))...)
			return proxy.Await(t, `"ops_address":"([^"]+)"`)[1]
		}
		awaitProbe := func(address, path string, status int, parts ...string) {
			t.Helper()
			testenv.Eventually(t, func() error { return brokertest.CheckPage(address, path, status, parts...) })
		}
		running := startProxy()
		awaitProbe(running, "/readyz", http.StatusOK)

		o.Delete(t, o.grant)
		awaitProbe(running, "/readyz", http.StatusServiceUnavailable, "CALLER_NOT_GRANTED")
		late := startProxy()
		awaitProbe(late, "/readyz", http.StatusServiceUnavailable, "CALLER_NOT_GRANTED")
		awaitProbe(late, "/healthz", http.StatusOK)
		awaitProbe(late, "/startupz", http.StatusOK)
		for _, line := range []string{"whoami", "enroll --once --dir " + t.TempDir()} {
			wantFailure(t, "spec.allowEnrollment: true", o.env(), credbroker(t, line+" --timeout 1m")...)
		}

		o.Apply(t, o.grant)
		awaitProbe(late, "/readyz", http.StatusOK)
	})
}
