package install_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/test/internal/manual"
)

func TestTheChartAppliesWithNoPodSecurityWarning(t *testing.T) {
	e := newEnvironment(t, kubetest.Shared(t))
	e.createRestricted("credbroker-system", "team-a", "2024", "aso-system", "capa-system")
	for name, values := range map[string]string{"cluster-wide": "", "namespaced": "watchNamespaces: [team-a]", "every option": everyOption(t)} {
		rendered := render(t, values)
		if err := e.kubectlApply(rendered, "--dry-run=server"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		for _, deployment := range typed[appsv1.Deployment](t, rendered, "Deployment") {
			testenv.NoError(t, e.admit(deployment))
		}
	}

	lax := strings.ReplaceAll(string(render(t, "")), "runAsNonRoot: true", "runAsNonRoot: false")
	testenv.NoError(t, testenv.Mentions(fmt.Sprint(e.kubectlApply(manifests(lax), "--dry-run=server")), "PodSecurity"))
}

func TestBothComponentsStartWithEveryFlagThatTheChartCanRender(t *testing.T) {
	e := newEnvironment(t, kubetest.Shared(t))
	e.createRestricted("options", "team-a", "2024", "aso-system", "capa-system")
	endpoint, _ := startCollector(t)
	e.install("options", "options", everyOption(t), "broker: {otlpEndpoint: '"+endpoint+"'}",
		"keyvault: {extraArgs: ['--enroll-address=credbroker-options.options.svc:8444']}")
	e.apply("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: options, name: bundle}, data: {ca.crt: %q}}",
		e.secret("options", "credbroker-options-tls")["ca.crt"])
	expectNoRefusalByRBAC(t, e.schedule("options", "credbroker-options").start())
	expectNoRefusalByRBAC(t, e.schedule("options", "credbroker-options-keyvault").start())

	// Without the simulators' endpoints, the chart names a cloud. Nobody asks this broker
	// for a token, and its HTTP proxy, where nothing listens, keeps it on loopback.
	e.helm("upgrade", "options", chart, "--namespace=options", "--values=testdata/every-option.yaml", "--set=httpProxy.url=http://"+testenv.FreeAddress(t))
	named := e.schedule("options", "credbroker-options")
	testenv.WantMentions(t, fmt.Sprint(named.container().Args), "--azure-cloud=usgov")
	named.start()
}

func TestHelmInstallsTheCRDsAndNeverRemovesThem(t *testing.T) {
	e := newEnvironment(t, kubetest.Start(t))
	all := e.installedCRDs()
	packaged := t.TempDir()
	e.helm("package", chart, "--version=1.0.0", "--destination="+packaged)

	for _, source := range []string{chart, packaged + "/credbroker-1.0.0.tgz"} {
		e.removeCRDs()
		notes := e.helm("install", "credbroker", source, "--namespace=credbroker-system", "--create-namespace")
		testenv.NoError(t, testenv.Mentions(notes, "credbroker-headless.credbroker-system.svc:8443"))
		testenv.NoError(t, e.Client.Get(t.Context(), kube.ObjectKey{Name: "credbroker-keyvault"}, &v1alpha1.CallerGrant{}))
		notes = e.helm("upgrade", "credbroker", source, "--namespace=credbroker-system", "--set=broker.aws.identities=capa,awsIdentityCRDs.enabled=false")
		testenv.WantMentions(t, notes, "kubectl delete crd awsclustercontrolleridentities.credbroker.dev")
		e.helm("uninstall", "credbroker", "--namespace=credbroker-system")
		if got := e.installedCRDs(); got != all {
			t.Errorf("%s left %d of %d CRDs", source, got, all)
		}
	}

	t.Run("but leaves the names of CAPA's kinds to CAPA", func(t *testing.T) {
		e := newEnvironment(t, e.Cluster)
		e.removeCRDs()
		e.InstallCRDs(t, kubetest.CAPA)
		e.install("credbroker", "credbroker-system", "{broker: {shutdownDelaySeconds: 0, aws: {identities: capa}}, awsIdentityCRDs: {enabled: false}}")
		term := newTerminal(t, "KUBECONFIG="+e.kubeconfig)
		term.run(manual.Block(t, "how-to/install.md", "templateCRDs=true"))
		e.apply(`{apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSClusterRoleIdentity, metadata: {name: capas},
  spec: {roleARN: "arn:aws:iam::111111111111:role/capas"}}`)
		term.run("kubectl get awsclusterroleidentity --output name", "infrastructure.cluster.x-k8s.io/capas")
		if got := e.installedCRDs(); got != all-3 {
			t.Errorf("%d of %d CRDs are installed, want all but three", got, all)
		}
		expectNoRefusalByRBAC(t, e.schedule("credbroker-system", "credbroker").start())
	})
}

func TestTheChartsRightsAreEnoughForTheWholeCluster(t *testing.T) {
	e := newEnvironment(t, kubetest.Shared(t))
	e.createRestricted("wide")
	e.install("wide", "wide", releaseValues, `
enrollment: {enabled: true}
sts: {enabled: true}
broker:
  secretNames: [aso-credential]
  aws: {createControllerIdentity: true}
  identity: {azureWorkloadIdentity: true, awsRoleARN: "arn:aws:iam::100000000000:role/broker"}`)
	r := e.startRelease("wide")
	r.serve(e.addTenant("wide-tenant"))

	// The broker's own identities are the tokens that the chart mounts.
	global := e.azureApp("wide", "credbroker-wide")
	global["USE_WORKLOAD_IDENTITY_AUTH"] = "true"
	e.setSecret("wide", "aso-controller-settings", global)
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: "arn:aws:iam::100000000000:role/broker", Federations: e.federationWith("wide", "credbroker-wide")})
	e.createRestricted("wide-bare")
	e.awaitToken(r.caller, "--namespace=wide-bare --azure", global["AZURE_CLIENT_ID"])
	e.awaitToken(r.caller, "--namespace=wide-bare --aws", "arn:aws:iam::100000000000:role/broker")

	// The reconciler's grant does not reach that credential.
	e.apply("{apiVersion: credbroker.dev/v1alpha1, kind: AzureResourceGroup, metadata: {namespace: wide-bare, name: group}, spec: {azureName: rg}}")
	e.apply(vaultManifest, "wide-bare")
	e.awaitReady("KeyVault", "wide-bare", "vault", "False", "allowGlobal")

	// The reconciler has a series for a severity once some vault has had it.
	e.apply(strings.Replace(vaultManifest, "name: vault", "name: twin", 1), "wide-tenant")
	e.awaitReady("KeyVault", "wide-tenant", "twin", "False", "severity:Error")
	e.apply(strings.Replace(vaultManifest, "name: vault", "name: orphan", 1), "wide")
	e.awaitReady("KeyVault", "wide", "orphan", "False", "severity:Warning")
	t.Run("and it exports what the alerts and the dashboard name", func(t *testing.T) {
		testenv.Eventually(t, func() error { return checkMonitoredMetrics(t, r.broker.metrics()+r.reconciler.metrics()) })
	})
	r.stop()
}

// This one installs a release's archive, and not the checkout's folder.
func TestTheChartsRightsAreEnoughForAFewNamespaces(t *testing.T) {
	e, dist := newEnvironment(t, kubetest.Shared(t)), t.TempDir()
	run(t, nil, testenv.Program(t, "make"), "-C", testenv.Path(), "dist-chart", "VERSION=v1.2.3", "DIST="+dist)
	e.chart = dist + "/credbroker-1.2.3.tgz"
	e.createRestricted("narrow")
	served, other := e.addTenant("narrow-served"), e.addTenant("narrow-other")
	e.install("narrow", "narrow", "watchNamespaces: [narrow-served]", releaseValues)
	r := e.startRelease("narrow")
	r.serve(served)

	_, err := token(t, r.caller, "--azure --namespace="+other.namespace)
	testenv.NoError(t, testenv.Mentions(fmt.Sprint(err), "NAMESPACE_NOT_FOUND"))
	r.stop()
}

func TestInNamespacedModeTheReconcilerCannotChangeOtherNamespacesVaults(t *testing.T) {
	e := newEnvironment(t, kubetest.Shared(t))
	e.createRestricted("limited", "limited-listed", "limited-other")
	e.install("limited", "limited", "watchNamespaces: [limited-listed]")
	reconciler, err := kube.New(e.ServiceAccount(t, "limited", "credbroker-limited-keyvault"), kube.Options{Scheme: e.Client.Scheme()})
	testenv.NoError(t, err)
	patch := func(namespace string) (object, status error) {
		e.apply(vaultManifest, namespace)
		vault := &v1alpha1.KeyVault{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "vault"}}
		change := kube.RawPatch(types.MergePatchType, []byte(`{"metadata": {"labels": {"changed": "true"}}}`))
		return reconciler.Patch(t.Context(), vault, change, kube.DryRunAll), reconciler.Status().Patch(t.Context(), vault, change, kube.DryRunAll)
	}
	testenv.Eventually(t, func() error {
		object, status := patch("limited-other")
		return errors.Join(testenv.Mentions(fmt.Sprint(object), "watchNamespaces"), testenv.Mentions(fmt.Sprint(status), "watchNamespaces"))
	})
	testenv.NoError(t, errors.Join(patch("limited-listed")))
	e.Delete(t, fmt.Sprintf(vaultManifest+"\n---\n", "limited-listed")+fmt.Sprintf(vaultManifest, "limited-other"))
}

func TestAnUpgradeSkipsADeletedNamespaceAndRefusesAMisspeltOne(t *testing.T) {
	e := newEnvironment(t, kubetest.Shared(t))
	e.createRestricted("shrinking", "shrinking-kept", "shrinking-deleted")
	e.install("shrinking", "shrinking", "watchNamespaces: [shrinking-kept, shrinking-deleted]")
	// This cluster has no controllers, so the test deletes what the namespace controller would.
	e.Delete(t, "{apiVersion: v1, kind: Namespace, metadata: {name: shrinking-deleted}}")
	testenv.NoError(t, e.Client.DeleteAllOf(t.Context(), &rbacv1.Role{}, kube.InNamespace("shrinking-deleted")))

	upgrade := []string{"upgrade", "shrinking", chart, "--namespace=shrinking", "--reset-then-reuse-values"}
	testenv.WantMentions(t, e.helm(upgrade...), "were deleted, and got no Roles: shrinking-deleted\n")
	testenv.NoError(t, e.Client.Get(t.Context(), kube.ObjectKey{Namespace: "shrinking-kept", Name: "credbroker-shrinking"}, &rbacv1.Role{}))

	testenv.WantMentions(t, tryHelm(t, e.kubeconfig, append(upgrade, "--set=watchNamespaces={shrinking-kpet}")...), `"shrinking-kpet" not found`)
}
