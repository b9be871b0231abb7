package compat

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// releasedExamples holds examples/ as it was released. It is a copy, so that a shallow clone has it.
const releasedExamples = "testdata/examples/"

// startDev runs `credbroker dev`, and returns the variables that it says to export.
func startDev(t *testing.T) []string {
	t.Helper()
	export := testenv.Start(t, nil, testenv.Binary(t), "dev").Await(t, `(?m)^export .*CREDBROKER_BROKER=.*\n`)[0]
	return lines(output(t, nil, "sh", "-c", export+"env | grep -E '^(CREDBROKER_|AWS_|AZURE_|SSL_CERT_FILE)'"))
}

func buildReleased(t *testing.T, example string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), example)
	output(t, nil, "go", "build", "-ldflags=-s -w", "-o", binary, "./"+releasedExamples+example)
	return binary
}

func runPython(t *testing.T, env []string, args ...string) string {
	t.Helper()
	python := testenv.Program(t, "python3")
	if _, _, code := testenv.Run(t, nil, python, "-c", "import grpc_status, boto3, azure.core"); code != 0 {
		testenv.Missing(t, "grpcio-status, boto3 or azure-core")
	}
	return output(t, append(env, "PYTHONPATH="+testenv.Path("client", "python", "src")), python, args...)
}

func TestTheReleasedGoExampleGetsAToken(t *testing.T) {
	testenv.WantMentions(t, output(t, startDev(t), buildReleased(t, "hello")), "a token from Secret/team-a/aso-credential")
}

func TestTheReleasedPythonExampleGetsBothTokens(t *testing.T) {
	testenv.WantMentions(t, runPython(t, startDev(t), releasedExamples+"python/hello.py"), "Azure: a token", "assumed-role/prod")
}

func TestTheReleasedControllerCallsAWSAsItsObjectsIdentity(t *testing.T) {
	cluster := kubetest.Shared(t)
	cluster.InstallCRDs(t, releasedExamples+"awscluster/crd.yaml")
	cluster.ApplyFile(t, releasedExamples+"awscluster/access.yaml")
	const manifest = `{apiVersion: example.credbroker.dev/v1alpha1, kind: AWSCluster, metadata: {name: prod, namespace: team-a},
  spec: {region: eu-west-1, identityRef: {kind: AWSClusterRoleIdentity, name: prod}}}`
	cluster.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}\n---\n"+manifest)

	kubeconfig := kubetest.Kubeconfig(t, cluster.ServiceAccount(t, "default", "awscluster-example"))
	testenv.Start(t, append(startDev(t), "KUBECONFIG="+kubeconfig), "sh", "-c",
		`exec "$0" --broker "$CREDBROKER_BROKER" --ca "$CREDBROKER_CA" --cert "$CREDBROKER_CERT" --key "$CREDBROKER_KEY"`,
		buildReleased(t, "awscluster"))

	object := kubetest.Decode(t, manifest)[0]
	testenv.Eventually(t, func() error {
		testenv.NoError(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object))
		return testenv.Mentions(fmt.Sprint(object.Object["status"]), "assumed-role/prod/", "reason:PrincipalCredentialRetrieved")
	})
}

// manualText returns every page that users read.
func manualText(t *testing.T) string {
	t.Helper()
	pages := []string{read(t, testenv.Path("README.md")), read(t, testenv.Path("client", "python", "README.md"))}
	for _, page := range readTree(t, testenv.Path("docs"), ".md") {
		pages = append(pages, page)
	}
	return strings.Join(pages, "\n")
}
