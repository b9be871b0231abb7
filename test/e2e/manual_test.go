package e2e_test

import (
	"slices"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/test/internal/manual"
)

// system is the namespace of the release that the manual names.
const system = "credbroker-system"

const (
	installPage      = "how-to/install.md"
	certificatesPage = "how-to/certificates.md"
	entraPage        = "how-to/entra-endpoint.md"
	proxyPage        = "how-to/proxy.md"
	runbooksPage     = "how-to/runbooks.md"
	tutorialPage     = "tutorials/first-cluster.md"
)

// The commands of the manual that this suite runs.
var (
	createNamespace        = command(installPage, "kubectl create namespace credbroker-system")
	installWithCertManager = command(installPage, "wait --for create")
	makeOwnSecrets         = command(installPage, "credbroker certs --dir pki ")
	installWithOwnSecrets  = command(installPage, "tls.secrets.broker=")
	trustBroker            = command(installPage, "create configmap credbroker-trust")
	enableEndpoints        = command(installPage, "sts.enabled=true")
	nameSecrets            = command(installPage, "broker.secretNames=")
	watchNamespaces        = command(installPage, "watchNamespaces=")
	bindRoles              = command(installPage, "create rolebinding")
	upgradeRelease         = command(installPage, "helm show crds")
	removeVaultObjects     = command(installPage, "kubectl delete crd")
	uninstallRelease       = command(installPage, "helm uninstall")
	removeNamespace        = command(installPage, "kubectl delete namespace")
	removeCRDs             = command(installPage, "--filename deploy/crds")

	issueCertificate = command(certificatesPage, "kind: Certificate")
	copyCertificate  = command(certificatesPage, "jq --arg name")

	tutorialCertificates = command(tutorialPage, "credbroker certs")
	tutorialInstall      = command(tutorialPage, "helm install")
	tutorialGrant        = command(tutorialPage, "kind: CallerGrant")
	tutorialTenant       = command(tutorialPage, "kind: Namespace")
	tutorialDiff         = command(tutorialPage, "--diff")
	tutorialPod          = command(tutorialPage, "kind: Pod")
	tutorialApplyPod     = command(tutorialPage, "apply --filename app.yaml")
	tutorialPodLog       = command(tutorialPage, "logs app")
	tutorialOtherTenant  = command(tutorialPage, "exec app")
	tutorialAuditLog     = command(tutorialPage, "logs --selector")

	entraGrant      = command(entraPage, "name: azure-apps")
	entraPod        = command(entraPage, "AZURE_FEDERATED_TOKEN_FILE")
	enableInjection = command(proxyPage, "injection.enabled=true")

	addOnCallPod = command(runbooksPage, "on-call.yaml")
	askForStatus = command(runbooksPage, "exec deployment/on-call")

	useTrustBundle      = command(certificatesPage, "tls.caConfigMap=")
	replaceChartCA      = command(certificatesPage, "delete secret credbroker-ca")
	publishBundle       = command(certificatesPage, "--rawfile")
	reissueCertificates = command(certificatesPage, "get certificates")
	dropOldCA           = command(certificatesPage, "cp new-ca.crt")
)

// A block names a block of the manual, by its page and by a part of its text.
type block struct{ page, part string }

var commands []block

func command(page, part string) block {
	commands = append(commands, block{page, part})
	return block{page, part}
}

// tryPaste runs a block as it is printed, and returns its stdout.
func (e *environment) tryPaste(b block, env ...string) (string, error) {
	e.t.Helper()
	return e.tryShell(manual.Block(e.t, b.page, b.part), env...)
}

// paste is tryPaste for a block that must succeed.
func (e *environment) paste(b block, env ...string) string {
	e.t.Helper()
	stdout, err := e.tryPaste(b, env...)
	testenv.NoError(e.t, err)
	return stdout
}

// This test needs no cluster, so make test already shows an edit of the manual that the suite does not follow.
func TestTheSuiteHasEveryCommandOfTheInstallGuideAndTheTutorial(t *testing.T) {
	var covered []string
	for _, part := range []string{"make dist", "cosign verify-blob", "templateCRDs=true"} { // test/install runs these.
		covered = append(covered, manual.Block(t, installPage, part))
	}
	for _, b := range commands {
		covered = append(covered, manual.Block(t, b.page, b.part))
	}
	for _, text := range slices.Concat(manual.Blocks(t, installPage), manual.Blocks(t, certificatesPage), manual.Blocks(t, tutorialPage)) {
		if !slices.Contains(covered, text) {
			t.Errorf("the suite does not run:\n%s", text)
		}
	}
}
