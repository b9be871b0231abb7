package e2e_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/credbroker/credbroker/internal/testenv"
)

// testInstallGuide follows the guide for a whole cluster, with cert-manager.
func testInstallGuide(e *environment) {
	e.skipShutdownDelay()
	e.reserve(system, "team-a", "team-b", "platform")
	e.step("install, with both endpoints")
	e.paste(createNamespace)
	e.paste(installWithCertManager)
	e.paste(enableEndpoints)
	e.paste(enableInjection)
	e.paste(nameSecrets)
	// Nothing listens at this HTTP proxy, and all that the release calls here is in the cluster.
	e.shell(`helm upgrade credbroker deploy/chart --namespace credbroker-system --reset-then-reuse-values \
  --set keyvault.enroll=true,httpProxy.url=http://127.0.0.1:9`)
	teamA, teamB := e.addTenant("team-a"), e.addTenant("team-b")
	e.paste(useTrustBundle)
	e.restartRelease()

	e.step("the reconciler enrolls, and creates a vault")
	e.addVault(teamB)
	e.testBrokerSidecar(teamA)
	e.testLabel(teamA)
	e.paste(trustBroker, "NAMESPACE=team-a")
	e.paste(trustBroker, "NAMESPACE=team-b")
	e.testEnrollSidecar(teamA)
	e.testOnCallPod()
	e.testSTSEndpoint(teamA)
	e.testEntraEndpoint(teamB)
	e.testLabelWithoutAGrant()

	e.step("certificates for two callers")
	for _, n := range []tenant{teamB, teamA} {
		e.paste(issueCertificate, "NAMESPACE="+n.namespace, "NAME=app")
		e.paste(copyCertificate, "NAMESPACE="+n.namespace, "NAME=app")
	}
	testenv.WantMentions(e.t, e.shell("kubectl --namespace credbroker-system get certificates"), "team-a.app", "team-b.app")
	e.testCARotation(teamB)
	e.expectNoRefusalByRBAC()

	e.step("roles for people")
	e.t.Cleanup(func() { e.shell("kubectl delete clusterrolebinding platform --ignore-not-found") })
	e.paste(bindRoles)
	e.await(func() error {
		_, err := e.tryShell(`kubectl auth can-i create keyvaults --namespace team-a --as someone --as-group team-a
kubectl auth can-i create callergrants --as someone --as-group platform`)
		return err
	})

	e.step("delete the vault, with a certificate that was enrolled before the CA was replaced")
	e.shell("kubectl delete keyvaults --all --all-namespaces")
	if state := e.vaultInAzure(teamB); !state.SoftDeleted {
		e.t.Errorf("the vault is %+v, want it soft-deleted", state)
	}

	e.step("uninstall, which leaves a vault in Azure")
	e.addVault(teamA)
	e.paste(removeVaultObjects)
	e.paste(uninstallRelease)
	if state := e.vaultInAzure(teamA); !state.Live {
		e.t.Errorf("the vault is %+v, want it live", state)
	}
	left := e.shell("kubectl --namespace credbroker-system get secrets,leases,configmaps --output name")
	testenv.WantMentions(e.t, left, "secret/credbroker-ca", "secret/credbroker-enrollment-ca", "/credbroker-status", "/credbroker-keyvault")
	e.paste(removeNamespace)
	e.step("done")
}

// testCARotation replaces the chart's CA while a caller opens a new connection for each call.
func (e *environment) testCARotation(n tenant) {
	e.step("replace the CA")
	e.grantToApp(n)
	caller := e.startLoad(n, "rotation", "credbroker-headless.credbroker-system.svc", "credbroker-trust", "--reconnect")
	awaitCallerHas := func(path, want string) {
		e.await(func() error {
			if got, err := e.tryWorkload(caller.pod, "cat "+path); err != nil || got != want {
				return fmt.Errorf("the caller does not have the new %s yet (%s)", path, fmt.Sprint(err))
			}
			return nil
		})
	}
	awaitBrokersReloaded := func(file string, times int) {
		for _, pod := range e.pods(system, brokerPods) {
			e.await(func() error {
				logs, err := e.logs(&pod, corev1.PodLogOptions{})
				if strings.Count(logs, `"reloaded TLS file","file":"/etc/credbroker/tls/`+file) < times {
					return fmt.Errorf("%s has not reloaded %s yet (%s)", pod.Name, file, fmt.Sprint(err))
				}
				return nil
			})
		}
	}

	e.paste(replaceChartCA)
	e.paste(publishBundle)
	awaitCallerHas("/trust/ca.crt", e.shell("cat bundle.crt"))
	awaitBrokersReloaded("ca.crt", 1)

	e.paste(reissueCertificates)
	e.paste(copyCertificate, "NAMESPACE="+n.namespace, "NAME=app")
	awaitCallerHas("/tls/tls.crt", string(e.awaitSecret(n.namespace, "app-tls").Data["tls.crt"]))
	awaitBrokersReloaded("tls.crt", 1)

	e.paste(dropOldCA)
	e.paste(publishBundle)
	awaitCallerHas("/trust/ca.crt", e.shell("cat new-ca.crt"))
	awaitBrokersReloaded("ca.crt", 2)
	expectNoFailure(caller)
}
