package cluster_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/report"
)

// check runs credbroker check, and returns all that it prints.
func (e *environment) check(flags ...string) (output string, exitCode int) {
	e.t.Helper()
	stdout, stderr, code := testenv.Run(e.t, nil, testenv.Binary(e.t),
		append([]string{"check", "--kubeconfig=" + kubetest.Kubeconfig(e.t, e.config), "--broker-namespace=" + e.system}, flags...)...)
	return stdout + stderr, code
}

func TestCheckReportsOnAClusterThatHasOnlyASOAndCAPA(t *testing.T) {
	t.Parallel()
	e := newBareEnvironment(t, ownCluster(t))
	e.InstallCRDs(t, kubetest.ASO, kubetest.CAPA)
	if _, stderr, code := e.kubectl("delete", "--filename="+testenv.Path("deploy", "crds")); code != 0 {
		t.Fatal(stderr)
	}
	global, federated := e.newApp(), e.newApp(e.trusting(e.a, "aso-workload"))
	e.apply(azureSecret(globalSecret, global), azureSecret(secretOfA, federated),
		capaResource("AWSClusterControllerIdentity", "name: default", "allowedNamespaces: {selector: {}}"),
		capaResource("AWSClusterRoleIdentity", "name: workload", `roleARN: "arn:aws:iam::222222222222:role/r", allowedNamespaces: {list: [$A]}`))

	output, code := e.check("--aws-identities=capa", "--output=json")
	var found struct {
		Namespaces []report.Namespace
		Trust      []report.Trust
	}
	if err := json.Unmarshal([]byte(output), &found); err != nil || code != 0 {
		t.Fatalf("check exits with %d: %s", code, output)
	}
	resolved := map[string]string{}
	for _, n := range found.Namespaces {
		resolved[n.Name] = fmt.Sprint(n.Azure, " ", n.AWS)
	}
	for namespace, want := range map[string]string{
		e.a: "Secret/$A/aso-credential [AWSClusterControllerIdentity/default AWSClusterRoleIdentity/workload]",
		e.b: "Secret/$SYSTEM/aso-controller-settings [AWSClusterControllerIdentity/default]",
	} {
		if resolved[namespace] != e.expand(want) {
			t.Errorf("%s resolves to %s, want %s", namespace, resolved[namespace], want)
		}
	}
	trust := []report.Trust{{
		Object: "Secret/" + e.a + "/aso-credential", Principal: federated.ClientID,
		Issuer: e.IssuerURL, Subject: cloudsim.Subject(e.a, "aso-workload"), Audiences: []string{"api://AzureADTokenExchange"},
	}}
	if !reflect.DeepEqual(found.Trust, trust) {
		t.Errorf("the clouds must trust %+v, want %+v", found.Trust, trust)
	}

	e.apply(strings.Replace(azureSecret(secretOfB, global), "AZURE_CLIENT_SECRET", "AZURE_CLIENT_SECRETS", 1))
	output, code = e.check("--aws-identities=capa")
	testenv.NoError(t, testenv.Mentions(output, "error: Secret/"+e.b+"/aso-credential", "did you mean AZURE_CLIENT_SECRET?", "admits every namespace", "no valid CallerGrant"))
	if code != 1 || strings.Contains(output, global.Secrets[0]) {
		t.Errorf("check exits with %d: %s", code, output)
	}
}

func TestCheckWarnsOfWhatAClusterLacksAndComparesItWithAFolder(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	role := resource("AWSClusterRoleIdentity", "name: workload", `roleARN: "arn:aws:iam::222222222222:role/r", allowedNamespaces: {list: [$A, gone]}`)
	e.apply(azureSecret(secretOfA, e.newApp()), resource("AWSServiceAccountIdentity", "name: aws-workload, namespace: $A", `roleARN: "arn:aws:iam::222222222222:role/w"`),
		resource("AWSClusterControllerIdentity", "name: default", "allowedNamespaces: {list: [$A]}"), role)
	const missingAccount = "[missing-service-account]"

	output, _ := e.check("--namespace=" + e.a)
	testenv.WantMentions(t, output, "lists namespace gone, which does not exist")
	if strings.Contains(output, missingAccount) {
		t.Errorf("with no right to list ServiceAccounts, one is called missing: %s", output)
	}

	e.allow("", readClusterKinds+serveTenants+"\n"+`- {apiGroups: [""], resources: [serviceaccounts], verbs: [list]}`)
	output, _ = e.check("--namespace=" + e.a)
	testenv.WantMentions(t, output, "needs ServiceAccount/"+e.a+"/aws-workload", missingAccount)

	e.ServiceAccount(t, e.a, "aws-workload")
	output, _ = e.check("--namespace="+e.a, "--diff="+t.TempDir())
	testenv.WantMentions(t, output, "+ AWSClusterRoleIdentity/workload: new, arn:aws:iam::222222222222:role/r")
	if strings.Contains(output, "ServiceAccount/"+e.a) {
		t.Errorf("a ServiceAccount that exists is called missing: %s", output)
	}
}

func TestCheckNamesStoredVaultsAndTheIdentitiesThatCAPAsReplace(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.InstallCRDs(t, kubetest.CAPA)
	e.allow("", readClusterKinds+serveTenants+"\n"+`- {apiGroups: [credbroker.dev], resources: [keyvaults], verbs: [list]}`)
	e.apply(controllerIdentity, resource("KeyVault", "name: vault, namespace: $A, annotations: {serviceoperator.azure.com/resource-id: x}",
		"location: westeurope, owner: {name: group}, properties: {sku: {name: standard}}"))
	output, _ := e.check("--aws-identities=capa", "--namespace="+e.a)
	testenv.WantMentions(t, output, "warning: KeyVault/"+e.a+"/vault: has no proof", "warning: AWSClusterControllerIdentity/default: is ignored")
}

func TestCheckNamesAStoredObjectThatTheNewCRDsRefuse(t *testing.T) {
	t.Parallel()
	e := newBareEnvironment(t, ownCluster(t))
	if _, stderr, code := e.kubectl("delete", "--filename="+testenv.Path("deploy", "crds")); code != 0 {
		t.Fatal(stderr)
	}
	e.InstallCRDs(t, releasedCRDs(t))
	e.allow("", readClusterKinds+serveTenants+"\n"+`- {apiGroups: [credbroker.dev], resources: [keyvaults], verbs: [list]}`)
	e.apply(grant("namespaces: {all: true}, azure: {}"), resource("KeyVault", "name: vault, namespace: $A",
		`location: westeurope, owner: {name: group}, properties: {sku: {name: standard}, accessPolicies: [{objectId: x, applicationId: "", permissions: {}}]}`))
	output, _ := e.check("--namespace=" + e.a)
	testenv.WantMentions(t, output, "error: KeyVault/"+e.a+"/vault: spec.properties.accessPolicies[0].applicationId", "1 error, 0 warnings")
}

func TestCheckSaysWhatItCannotReadAndReportsNothingElse(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.allow("", readClusterKinds+readGroups+federate)
	for cause, config := range map[string]*rest.Config{
		"secrets is forbidden": e.config,
		"connection refused":   {Host: "https://" + testenv.FreeAddress(t)},
	} {
		e.config = config
		output, code := e.check()
		testenv.NoError(t, testenv.Mentions(output, "Secret objects", cause))
		if code != 1 || strings.Contains(output, e.a) {
			t.Errorf("check exits with %d: %s", code, output)
		}
	}
}

func TestServeNamesAClusterFlagThatCannotWork(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	kubeconfig := "--kubeconfig=" + kubetest.Kubeconfig(t, &rest.Config{Host: "https://" + testenv.FreeAddress(t)})
	for words, flags := range map[string][]string{
		"no cluster is configured":         {},
		"no such file":                     {"--kubeconfig=" + dir + "/absent"},
		"--watch-namespaces":               {kubeconfig, "--watch-namespaces=team-a,Team B"},
		"--aws-create-controller-identity": {kubeconfig, "--aws-create-controller-identity", "--aws-identities=capa"},
	} {
		_, stderr, code := testenv.Run(t, []string{"HOME=" + dir}, testenv.Binary(t), append([]string{"serve", "--listen=unix://" + dir + "/s"}, flags...)...)
		if code != 1 || !strings.Contains(stderr, words) {
			t.Errorf("serve %v exits with %d: %s", flags, code, stderr)
		}
	}
}
