package install_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/test/internal/certmanager"
)

const armAudience = brokertest.ARMAudience

// An environment is a cluster, and simulated clouds that trust its ServiceAccounts' tokens.
type environment struct {
	*kubetest.Cluster
	*brokertest.Clouds
	t          *testing.T
	kubeconfig string // the administrator's
	chart      string // what install installs

	// services maps NAME.NAMESPACE.svc:PORT to the address of a running pod.
	services map[string]string
}

func newEnvironment(t *testing.T, cluster *kubetest.Cluster) *environment {
	t.Helper()
	e := &environment{Cluster: cluster, t: t, chart: chart, kubeconfig: kubetest.Kubeconfig(t, cluster.Config), Clouds: brokertest.StartClouds(t), services: map[string]string{}}
	cluster.InstallCRDs(t, certmanager.CRDs, "testdata/podmonitor-crd.yaml")
	e.TrustCluster(cluster.Issuer(t))
	return e
}

func (e *environment) apply(format string, args ...any) {
	e.t.Helper()
	e.Apply(e.t, fmt.Sprintf(format, args...))
}

// createRestricted creates namespaces under the restricted Pod Security level.
func (e *environment) createRestricted(namespaces ...string) {
	e.t.Helper()
	for _, name := range namespaces {
		e.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %q,
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}}}`, name)
	}
}

func (e *environment) helm(args ...string) string {
	e.t.Helper()
	return run(e.t, helmEnv(e.t, e.kubeconfig), testenv.Program(e.t, "helm"), args...)
}

// kubectlApply fails on any warning, such as Pod Security's, and on any unknown field.
func (e *environment) kubectlApply(m manifests, flags ...string) error {
	e.t.Helper()
	_, stderr, code := testenv.Run(e.t, nil, testenv.Program(e.t, "kubectl"), append(flags, "apply", "--server-side", "--force-conflicts",
		"--warnings-as-errors", "--validate=strict", "--filename="+tempFile(e.t, string(m)), "--kubeconfig="+e.kubeconfig, "--cache-dir=")...)
	if code != 0 {
		return errors.New(stderr)
	}
	return nil
}

func (e *environment) cloudValues() string {
	return fmt.Sprintf("broker: {azure: {endpoints: {authorityHost: %q, armEndpoint: %q, armAudience: %q}}}",
		e.Endpoints.EntraURL, e.Endpoints.ARMURL, armAudience)
}

// install installs the chart on the simulated clouds, until the test ends, and returns its notes.
func (e *environment) install(release, namespace string, values ...string) string {
	e.t.Helper()
	args := []string{"install", release, e.chart, "--namespace=" + namespace}
	for _, content := range append(values, e.cloudValues()) {
		args = append(args, "--values="+tempFile(e.t, content))
	}
	notes := e.helm(args...)
	e.t.Cleanup(func() { e.helm("uninstall", release, "--namespace="+namespace) })
	testenv.Eventually(e.t, func() error { return certmanager.IssueMissing(e.t.Context(), e.Client) })
	return notes
}

// installedCRDs counts those of deploy/crds that the cluster has.
func (e *environment) installedCRDs() (count int) {
	for _, crd := range generatedCRDs(e.t).ofKind(e.t, "CustomResourceDefinition") {
		if e.Client.Get(e.t.Context(), kube.ObjectKeyFromObject(crd), crd) == nil {
			count++
		}
	}
	return count
}

// removeCRDs leaves them for Helm to install.
func (e *environment) removeCRDs() {
	e.t.Helper()
	e.Delete(e.t, string(generatedCRDs(e.t)))
	testenv.Eventually(e.t, func() error {
		if e.installedCRDs() > 0 {
			return errors.New("the CRDs are still there")
		}
		return nil
	})
}

func (e *environment) secret(namespace, name string) map[string]string {
	e.t.Helper()
	secret, err := e.Clientset.CoreV1().Secrets(namespace).Get(e.t.Context(), name, metav1.GetOptions{})
	testenv.NoError(e.t, err)
	data := map[string]string{}
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data
}

func (e *environment) setSecret(namespace, name string, data map[string]string) {
	e.t.Helper()
	manifest, err := json.Marshal(corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, StringData: data,
	})
	testenv.NoError(e.t, err)
	e.apply("%s", manifest)
}

func (e *environment) federationWith(namespace, serviceAccount string) []cloudsim.Federation {
	return []cloudsim.Federation{e.Federation(namespace, serviceAccount)}
}

// azureApp registers an app that trusts a ServiceAccount, and returns the keys of its Secret.
func (e *environment) azureApp(namespace, serviceAccount string) map[string]string {
	app := cloudsim.App{
		TenantID: uuid.NewString(), ClientID: uuid.NewString(), Subscriptions: []string{uuid.NewString()},
		Federations: e.federationWith(namespace, serviceAccount),
	}
	e.Cloud.Entra.SetApp(app)
	e.Cloud.ARM.AddGroup(app.Subscriptions[0], "rg")
	return map[string]string{"AZURE_SUBSCRIPTION_ID": app.Subscriptions[0], "AZURE_TENANT_ID": app.TenantID, "AZURE_CLIENT_ID": app.ClientID}
}

// A tenant is a namespace with a federated identity in each cloud.
type tenant struct{ namespace, clientID, roleARN string }

func (e *environment) addTenant(namespace string) tenant {
	e.t.Helper()
	e.createRestricted(namespace)
	credential := e.azureApp(namespace, "aso-workload")
	e.setSecret(namespace, "aso-credential", credential)
	n := tenant{namespace, credential["AZURE_CLIENT_ID"], "arn:aws:iam::222222222222:role/" + namespace}
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: n.roleARN, Federations: e.federationWith(namespace, "aws-workload")})
	e.apply(`
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: aso-workload}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: aws-workload}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: AWSServiceAccountIdentity, metadata: {namespace: %[1]s, name: aws-workload}, spec: {roleARN: %[2]q}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: AzureResourceGroup, metadata: {namespace: %[1]s, name: group}, spec: {azureName: rg}}`, namespace, n.roleARN)
	return n
}

// ownerOf asks the clouds whose token it is: a client ID or a role's ARN.
func (e *environment) ownerOf(accessTokenOrKeyID string) string {
	identity, _ := brokertest.OwnerOf(e.Cloud, accessTokenOrKeyID)
	return identity
}

// tokenReply is what `credbroker token -o json` prints.
type tokenReply struct {
	Token struct {
		Azure struct {
			AccessToken string `json:"access_token"`
		}
		AWS struct {
			AccessKeyID     string `json:"access_key_id"`
			SecretAccessKey string `json:"secret_access_key"`
			SessionToken    string `json:"session_token"`
		}
	}
}

func token(t *testing.T, env []string, target string) (reply tokenReply, err error) {
	t.Helper()
	stdout, stderr, code := testenv.Run(t, env, testenv.Binary(t), strings.Fields("token --output=json "+target)...)
	if code != 0 {
		return reply, errors.New(stderr)
	}
	return reply, json.Unmarshal([]byte(stdout), &reply)
}

// connection returns the variables that connect the commands to the running broker
// behind a Service's host name, with the data of a caller's Secret.
func (e *environment) connection(host string, keyPair map[string]string) []string {
	return []string{
		"CREDBROKER_BROKER=" + e.services[host+":8443"],
		"CREDBROKER_SERVER_NAME=" + host,
		"CREDBROKER_CA=" + tempFile(e.t, keyPair["ca.crt"]),
		"CREDBROKER_CERT=" + tempFile(e.t, keyPair["tls.crt"]),
		"CREDBROKER_KEY=" + tempFile(e.t, keyPair["tls.key"]),
	}
}

// awaitToken waits until `credbroker token` gets a token of owner for the target.
func (e *environment) awaitToken(env []string, target, owner string) {
	e.t.Helper()
	testenv.Eventually(e.t, func() error {
		reply, err := token(e.t, env, target)
		if got := e.ownerOf(reply.Token.Azure.AccessToken + reply.Token.AWS.AccessKeyID); err == nil && got != owner {
			e.t.Fatalf("%s got a token of %q, want one of %s", target, got, owner)
		}
		return err
	})
}
