// Package cluster_test runs the credbroker binary against a real API server, as a
// ServiceAccount with only the documented rights. Only the clouds are simulated,
// and they verify assertions with the API server's own keys.
package cluster_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/uuid"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "1000") // The locks below are the limit. Tests that wait for one would use up a lower one.
	kubetest.Main(m)
}

// Tests mostly wait, so three run at once, each on another API server. Those on the same server run
// one at a time, since they share cluster-scoped names.
var sharedInUse, oldestInUse, ownInUse sync.Mutex

func lockUntilEnd(t *testing.T, mu *sync.Mutex) {
	mu.Lock()
	t.Cleanup(mu.Unlock)
}

func sharedCluster(t *testing.T) *kubetest.Cluster {
	lockUntilEnd(t, &sharedInUse)
	return kubetest.Shared(t)
}

func oldestCluster(t *testing.T) *kubetest.Cluster {
	lockUntilEnd(t, &oldestInUse)
	return kubetest.SharedOldest(t)
}

func ownCluster(t *testing.T) *kubetest.Cluster {
	lockUntilEnd(t, &ownInUse)
	return kubetest.Start(t)
}

const (
	caller = "spiffe://cluster.local/ns/platform/sa/controller"
	tenant = "72f988bf-0000-4000-8000-000000000001"

	// The broker's own AWS credentials are a session of this role.
	brokerRole    = "arn:aws:iam::100000000000:role/broker"
	brokerSession = "arn:aws:sts::100000000000:assumed-role/broker/pod"
	brokerKeyID   = "ASIABROKER0000000000"
)

// The rights in docs/reference/kubernetes.md.
const (
	readClusterKinds = `
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- {apiGroups: [credbroker.dev], resources: [azuresharedidentities, callergrants], verbs: [get, list, watch]}
- apiGroups: [credbroker.dev, infrastructure.cluster.x-k8s.io]
  resources: [awsclustercontrolleridentities, awsclusterstaticidentities, awsclusterroleidentities]
  verbs: [get, list, watch]`
	readSecrets = `
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}`
	readGroups = `
- {apiGroups: [credbroker.dev], resources: [azureresourcegroups], verbs: [get, list, watch]}
- {apiGroups: [resources.azure.com], resources: [resourcegroups], verbs: [get, list, watch]}`
	federate = `
- {apiGroups: [credbroker.dev], resources: [awsserviceaccountidentities], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [aso-workload, aws-workload], verbs: [create]}`
	serveTenants = readSecrets + readGroups + federate
)

// environment is one test's namespaces in a cluster, and its own clouds.
type environment struct {
	*kubetest.Cluster
	*brokertest.Kit
	t   *testing.T
	dir string

	// Three new namespaces, which manifests call $A, $B and $SYSTEM: two tenants'
	// and the broker's.
	a, b, system string
	// config is how the next broker reaches the API server.
	config *rest.Config
}

// newEnvironment returns an environment in the shared cluster, where caller may have everything
// in the tenants' namespaces.
func newEnvironment(t *testing.T) *environment {
	t.Helper()
	e := newBareEnvironment(t, sharedCluster(t))
	e.apply(grant("namespaces: {list: [$A, $B]}, azure: {allowGlobal: true}, aws: {allowSources: ['*']}"))
	return e
}

func newBareEnvironment(t *testing.T, c *kubetest.Cluster) *environment {
	t.Helper()
	e := &environment{
		Cluster: c, Kit: brokertest.New(t, caller), t: t, dir: t.TempDir(),
		a: c.Namespace(t, "a"), b: c.Namespace(t, "b"), system: c.Namespace(t, "system"),
	}
	e.TrustCluster(c.Issuer(t))

	e.Cloud.STS.SetUser(cloudsim.User{ARN: brokerSession, AccessKeyID: brokerKeyID, SecretAccessKey: "broker-key", SessionToken: "broker-session"})

	e.config = c.ServiceAccount(t, e.system, "credbroker")
	e.allow("", readClusterKinds+serveTenants)
	return e
}

// allow replaces the broker's rights in a namespace or, with "", in the cluster.
func (e *environment) allow(namespace, rules string) {
	e.t.Helper()
	e.Allow(e.t, cloudsim.Subject(e.system, "credbroker"), namespace, rules)
}

func (e *environment) expand(documents ...string) string {
	return strings.NewReplacer("$A", e.a, "$B", e.b, "$SYSTEM", e.system).Replace(strings.Join(documents, "\n---\n"))
}

// apply applies YAML documents, and deletes their objects when the test ends.
func (e *environment) apply(documents ...string) {
	e.t.Helper()
	e.t.Cleanup(func() { e.delete(documents...) })
	e.Apply(e.t, e.expand(documents...))
}

func (e *environment) delete(documents ...string) {
	e.t.Helper()
	e.Delete(e.t, e.expand(documents...))
}

// kubectl runs kubectl as the administrator.
func (e *environment) kubectl(args ...string) (stdout, stderr string, exitCode int) {
	e.t.Helper()
	return testenv.Run(e.t, nil, testenv.Program(e.t, "kubectl"),
		append(args, "--kubeconfig="+kubetest.Kubeconfig(e.t, e.Config), "--cache-dir="+e.dir)...)
}

func (e *environment) writeFile(name, content string) string {
	e.t.Helper()
	path := filepath.Join(e.dir, name)
	testenv.NoError(e.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// newApp registers an app with a subscription of its own. Without federations, it
// has a client secret.
func (e *environment) newApp(federations ...cloudsim.Federation) cloudsim.App {
	app := cloudsim.App{TenantID: tenant, ClientID: uuid.NewString(), Subscriptions: []string{uuid.NewString()}, Federations: federations}
	if len(federations) == 0 {
		app.Secrets = []string{"secret-" + uuid.NewString()}
	}
	e.Cloud.Entra.SetApp(app)
	return app
}

// newRole registers a role that trusts these principals, and returns its ARN.
func (e *environment) newRole(account, name string, trusts ...string) string {
	arn := "arn:aws:iam::" + account + ":role/" + name
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: arn, Trusts: trusts})
	return arn
}

// trusting returns what a cloud is told, to trust a ServiceAccount of this cluster.
func (e *environment) trusting(namespace, serviceAccount string) cloudsim.Federation {
	return e.Federation(namespace, serviceAccount)
}

func grant(spec string) string {
	return resource("CallerGrant", "name: controller", fmt.Sprintf("callers: [%q], %s", caller, spec))
}

// resource returns an object of one of our kinds, given the entries of its metadata and spec.
func resource(kind, metadata, spec string) string {
	return fmt.Sprintf("{apiVersion: credbroker.dev/v1alpha1, kind: %s, metadata: {%s}, spec: {%s}}", kind, metadata, spec)
}

// capaResource is like resource, for one of CAPA's kinds.
func capaResource(kind, metadata, spec string) string {
	return strings.Replace(resource(kind, metadata, spec), "credbroker.dev/v1alpha1", "infrastructure.cluster.x-k8s.io/v1beta2", 1)
}

func core(kind, metadata string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: %s, metadata: {%s}}", kind, metadata)
}

func azureSecret(metadata string, app cloudsim.App) string {
	data := fmt.Sprintf("AZURE_SUBSCRIPTION_ID: %q, AZURE_TENANT_ID: %q, AZURE_CLIENT_ID: %q", app.Subscriptions[0], app.TenantID, app.ClientID)
	if len(app.Secrets) > 0 {
		data += ", AZURE_CLIENT_SECRET: " + app.Secrets[0]
	}
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {%s}, stringData: {%s}}", metadata, data)
}

func awsSecret(metadata string, user cloudsim.User) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {%s}, stringData: {AccessKeyID: %s, SecretAccessKey: %s}}",
		metadata, user.AccessKeyID, user.SecretAccessKey)
}

// controllerIdentity lets every namespace use the broker's own AWS credentials.
var controllerIdentity = resource("AWSClusterControllerIdentity", "name: default", "allowedNamespaces: {}")

func role(name, arn, spec string) string {
	return resource("AWSClusterRoleIdentity", "name: "+name, fmt.Sprintf("roleARN: %q, %s", arn, spec))
}
