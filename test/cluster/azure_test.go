package cluster_test

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"slices"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"

	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

const (
	globalSecret = "namespace: $SYSTEM, name: aso-controller-settings"
	secretOfA    = "namespace: $A, name: aso-credential"
	secretOfB    = "namespace: $B, name: aso-credential"
)

var groupOwner = &brokerv1.Owner{ApiVersion: "credbroker.dev/v1alpha1", Kind: "AzureResourceGroup", Name: "rg"}

// group is the AzureResourceGroup that groupOwner names in $A.
func group(credentialFrom string) string {
	return resource("AzureResourceGroup", "namespace: $A, name: rg, annotations: {serviceoperator.azure.com/credential-from: "+credentialFrom+"}", "")
}

func TestEachLevelTakesOverFromTheOneBelow(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.apply(resource("AzureResourceGroup", "namespace: $A, name: rg", ""))
	b := e.serve()
	target := azure(e.a, &brokerv1.AzureTarget{Owner: groupOwner})
	b.refuses(target, brokerv1.ReasonCredentialNotFound, e.a+"/aso-credential", e.system+"/aso-controller-settings")

	servesAt := func(level brokerv1.Level, app cloudsim.App) {
		t.Helper()
		if id := b.serves(target, app.ClientID).GetIdentity(); id.GetLevel() != level || id.GetSubscriptionId() != app.Subscriptions[0] {
			t.Errorf("got %v, want %v in subscription %s", id, level, app.Subscriptions[0])
		}
	}
	global, ofNamespace, ofGroup, ofResource := e.newApp(), e.newApp(), e.newApp(), e.newApp()
	e.apply(azureSecret(globalSecret, global))
	servesAt(brokerv1.Level_LEVEL_GLOBAL, global)

	e.apply(azureSecret(secretOfA, ofNamespace))
	servesAt(brokerv1.Level_LEVEL_NAMESPACE, ofNamespace)

	e.apply(group("of-group"))
	b.refuses(target, brokerv1.ReasonCredentialNotFound, "of-group")
	e.apply(azureSecret("namespace: $A, name: of-group", ofGroup))
	servesAt(brokerv1.Level_LEVEL_RESOURCE_GROUP, ofGroup)

	target.GetAzure().CredentialFrom = new("of-resource")
	b.refuses(target, brokerv1.ReasonCredentialNotFound, "of-resource")
	e.apply(azureSecret("namespace: $A, name: of-resource", ofResource))
	servesAt(brokerv1.Level_LEVEL_RESOURCE, ofResource)

	target.GetAzure().SubscriptionId = global.Subscriptions[0]
	b.refuses(target, brokerv1.ReasonSubscriptionMismatch)
	b.refuses(azure(e.b, &brokerv1.AzureTarget{CredentialFrom: new(e.a + "/of-resource")}), brokerv1.ReasonInvalidRequest)
	b.serves(azure(e.b, nil), global.ClientID)
}

func TestOwnerReferencesAreFollowedToASOsResourceGroup(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.InstallCRDs(t, kubetest.ASO)
	e.allow("", readClusterKinds+serveTenants+"\n- {apiGroups: [network.azure.com], resources: [virtualnetworks], verbs: [get, list, watch]}")
	app := e.newApp()
	e.apply(azureSecret("namespace: $A, name: of-group", app), azureSecret(secretOfA, e.newApp()), `
apiVersion: resources.azure.com/v1api20200601
kind: ResourceGroup
metadata: {namespace: $A, name: rg, annotations: {serviceoperator.azure.com/credential-from: of-group}}`, `
apiVersion: network.azure.com/v1api20201101
kind: VirtualNetwork
metadata:
  namespace: $A
  name: vnet
  ownerReferences: [{apiVersion: resources.azure.com/v1api20200601storage, kind: ResourceGroup, name: rg, uid: any}]`)
	subnet := azure(e.a, &brokerv1.AzureTarget{Owner: &brokerv1.Owner{ApiVersion: "network.azure.com/v1api20201101", Kind: "VirtualNetwork", Name: "vnet"}})

	e.serve().refuses(subnet, brokerv1.ReasonCredentialInvalid, "--azure-owner-kinds")
	b := e.serve("--azure-owner-kinds=ResourceGroup.resources.azure.com,VirtualNetwork.network.azure.com")
	b.serves(subnet, app.ClientID)
	subnet.ConsistentRead = true
	b.serves(subnet, app.ClientID)
}

func TestDeletingUsesTheLastCredentialWhateverBecameOfTheGroup(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	first, second := e.newApp(), e.newApp()
	e.apply(group("first"), azureSecret("namespace: $A, name: first", first), azureSecret("namespace: $A, name: second", second),
		azureSecret(secretOfA, e.newApp()), azureSecret(globalSecret, e.newApp()))
	b := e.serve()
	living := azure(e.a, &brokerv1.AzureTarget{Owner: groupOwner})
	recorded := b.serves(living, first.ClientID).GetIdentity()
	deleting := azure(e.a, &brokerv1.AzureTarget{
		Owner: groupOwner, Deleting: true, LastCredential: recorded.GetLastCredential(), SubscriptionId: recorded.GetSubscriptionId(),
	})

	e.delete(group("first"))
	b.refuses(living, brokerv1.ReasonOwnerNotFound)
	b.serves(deleting, first.ClientID)

	e.apply(group("second"))
	b.serves(living, second.ClientID)
	b.serves(deleting, first.ClientID)

	e.delete(azureSecret("namespace: $A, name: first", first))
	b.refuses(deleting, brokerv1.ReasonCredentialNotFound, "first")
}

func TestANamespaceThatCopiesAnothersClientIDGetsNothing(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app := e.newApp(e.trusting(e.a, "aso-workload"))
	e.apply(azureSecret(secretOfA, app), core("ServiceAccount", "namespace: $A, name: aso-workload"),
		azureSecret(secretOfB, app), core("ServiceAccount", "namespace: $B, name: aso-workload"))
	b := e.serve()

	if method := b.serves(azure(e.a, nil), app.ClientID).GetIdentity().GetMethod(); method != brokerv1.Method_METHOD_WORKLOAD_IDENTITY {
		t.Errorf("three bare IDs meant %v", method)
	}
	_, err := b.token(azure(e.b, nil))
	testenv.NoError(t, refused(err, brokerv1.ReasonCloudRefused, cloudsim.Subject(e.b, "aso-workload")))

	f := b.explain(azure(e.b, nil)).GetFederation()
	if f.GetIssuer() != e.IssuerURL || f.GetSubject() != cloudsim.Subject(e.b, "aso-workload") || !slices.Equal(f.GetAudiences(), []string{"api://AzureADTokenExchange"}) {
		t.Errorf("Explain says that the cloud must trust %v", f)
	}
}

func TestFederationNeedsTheServiceAccountAndOutlastsAStrayRefusal(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app := e.newApp(e.trusting(e.a, "aso-workload"))
	e.apply(azureSecret(secretOfA, app), azureSecret(secretOfB, app), azureSecret(globalSecret, e.newApp()),
		core("ServiceAccount", "namespace: $A, name: aso-workload"))
	b := e.serve()
	b.refuses(azure(e.b, nil), brokerv1.ReasonCredentialNotFound, "ServiceAccount/"+e.b+"/aso-workload")

	e.Cloud.Entra.Inject(cloudsim.Fault{Identity: app.ClientID, Times: 1, Code: "AADSTS700213"})
	_, err := b.token(azure(e.a, nil))
	testenv.NoError(t, err)
}

func TestSharedFederationUsesTheBrokersTokenOnlyWhereTheOperatorSays(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.writeFile(brokerTokenFile, e.Token(t, e.system, "credbroker", "api://AzureADTokenExchange"))
	app, global := e.newApp(e.trusting(e.system, "credbroker")), e.newApp(e.trusting(e.system, "credbroker"))
	e.apply(azureSecret(secretOfA, app), azureSecret(secretOfB, app), core("ServiceAccount", "namespace: $B, name: aso-workload"),
		azureSecret(globalSecret, global), azureSecret("namespace: $A, name: borrowed", global))
	b := e.serve("--azure-shared-federation=" + e.a)

	b.serves(azure(e.a, nil), app.ClientID)
	b.refuses(azure(e.b, nil), brokerv1.ReasonCloudRefused)
	b.refuses(azure(e.a, &brokerv1.AzureTarget{CredentialFrom: new("borrowed")}), brokerv1.ReasonCredentialInvalid, "global credential")
}

func TestAConsistentReadSeesASecretThatTheWatchesHaveNot(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	global, own := e.newApp(), e.newApp()
	e.apply(azureSecret(globalSecret, global))
	freezeWatches := e.proxyWatches("secrets")
	b := e.serve()
	b.serves(azure(e.a, nil), global.ClientID)

	unfreeze := freezeWatches()
	e.apply(azureSecret(secretOfA, own))
	for consistent, want := range map[bool]string{false: global.ClientID, true: own.ClientID} {
		target := azure(e.a, nil)
		target.ConsistentRead = consistent
		if token, err := b.token(target); b.holder(token) != want {
			t.Errorf("with consistent_read %t, got a token of %q (%v), want one of %s", consistent, b.holder(token), err, want)
		}
	}
	unfreeze()
	b.serves(azure(e.a, nil), own.ClientID)
}

// proxyWatches puts a proxy before the API server, and returns a function that
// holds back the events of one resource while every other request goes through.
func (e *environment) proxyWatches(resource string) (freeze func() (unfreeze func())) {
	e.t.Helper()
	link := kubetest.NewLink(e.t, e.config)
	through := func(config *rest.Config) http.Handler {
		server, err := url.Parse(config.Host)
		testenv.NoError(e.t, err)
		proxy := httputil.NewSingleHostReverseProxy(server)
		proxy.ErrorLog = log.New(io.Discard, "", 0)
		proxy.Transport, err = rest.TransportFor(config)
		testenv.NoError(e.t, err)
		return proxy
	}
	watches, others := through(link.Config), through(e.config)
	proxy := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") && path.Base(r.URL.Path) == resource {
			watches.ServeHTTP(rw, r)
		} else {
			others.ServeHTTP(rw, r)
		}
	}))
	e.t.Cleanup(proxy.Close)
	e.config = &rest.Config{Host: proxy.URL}
	e.config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: proxy.Certificate().Raw})
	return func() func() { return link.Freeze(e.t) }
}
