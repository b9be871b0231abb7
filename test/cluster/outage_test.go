package cluster_test

import (
	"net/http"
	"sync"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestWithoutTheAPIServerTokensAreServedUntilMaxStalenessAndAgainWhenItReturns(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app, rotated := e.newApp(), e.newApp()
	e.apply(azureSecret(secretOfA, app))
	patient, strict := e.serve(), e.serve("--max-staleness=5s")
	target := azure(e.a, nil)
	s := strict.watch(target, app.ClientID)

	e.StopAPIServer()
	restart := sync.OnceFunc(func() { e.StartAPIServer(t) })
	t.Cleanup(restart)
	s.ends(brokerv1.ReasonNotSynced)
	strict.refusesNow(target, brokerv1.ReasonNotSynced)
	strict.awaitProbe("/readyz", http.StatusServiceUnavailable)
	patient.serves(target, app.ClientID)
	consistent := azure(e.a, nil)
	consistent.ConsistentRead = true
	patient.refusesNow(consistent, brokerv1.ReasonNotSynced)

	restart()
	strict.serves(target, app.ClientID)
	e.apply(azureSecret(secretOfA, rotated))
	strict.serves(target, rotated.ClientID)
	patient.serves(target, rotated.ClientID)
}

func TestBeforeTheFirstSyncNoDefaultIdentityIsServed(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	own := e.newApp()
	e.apply(controllerIdentity, azureSecret(globalSecret, e.newApp()), azureSecret(secretOfA, own))
	link := kubetest.NewLink(t, e.config)
	e.config = link.Config
	unfreeze := link.Freeze(t)
	b := e.start()
	b.refuses(azure(e.a, nil), brokerv1.ReasonNotSynced)
	b.refusesNow(aws(e.a, ""), brokerv1.ReasonNotSynced)
	b.awaitProbe("/readyz", http.StatusServiceUnavailable)

	unfreeze()
	b.serves(azure(e.a, nil), own.ClientID)
	if all, ofOwn := e.Cloud.Entra.Count(cloudsim.Any, cloudsim.Any), e.Cloud.Entra.Count(cloudsim.Any, own.ClientID); all != ofOwn {
		t.Errorf("%d calls to Entra were for another credential", all-ofOwn)
	}
}

func TestAForbiddenKindIsNeverTakenForAnAbsentObject(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	ofNamespace, ofGroup := e.newApp(), e.newApp()
	e.apply(azureSecret(secretOfA, ofNamespace), azureSecret("namespace: $A, name: of-group", ofGroup), group("of-group"))
	e.allow("", readClusterKinds+readSecrets+federate)
	b := e.serve("--max-staleness=10s")

	// For this request an absent group would lead on to the namespace's credential.
	deleting := azure(e.a, &brokerv1.AzureTarget{Owner: groupOwner, Deleting: true})
	b.refusesNow(deleting, brokerv1.ReasonNotSynced)
	b.serves(azure(e.a, nil), ofNamespace.ClientID)

	e.allow("", readClusterKinds+serveTenants)
	b.serves(deleting, ofGroup.ClientID)
}

func TestWithWatchedNamespacesNoOtherFallsBackToTheGlobalCredential(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	roleless := e.Namespace(t, "roleless")
	global, federated := e.newApp(), e.newApp(e.trusting(e.a, "aso-workload"))
	e.apply(grant("namespaces: {all: true}, azure: {allowGlobal: true}"), azureSecret(globalSecret, global),
		azureSecret("namespace: $A, name: federated", federated), core("ServiceAccount", "namespace: $A, name: aso-workload"))
	e.allow("", readClusterKinds)
	e.allow(e.a, serveTenants)
	e.allow(e.system, readSecrets)
	b := e.serve("--watch-namespaces=" + e.a + "," + roleless)

	b.serves(azure(e.a, nil), global.ClientID)
	b.serves(azure(e.a, &brokerv1.AzureTarget{CredentialFrom: new("federated")}), federated.ClientID)
	b.refuses(azure(roleless, nil), brokerv1.ReasonNotSynced, "forbidden", roleless)
	b.refusesNow(azure(e.b, nil), brokerv1.ReasonNamespaceNotFound)
	b.refusesNow(azure(e.system, nil), brokerv1.ReasonNamespaceNotFound)
}
