package keyvault_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestOtherTenantsTokensAreSentOnlyWhenARMAsksForThem(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	var withTokens atomic.Int32
	next := e.toARM
	e.toARM = roundTripper(func(request *http.Request) (*http.Response, error) {
		if request.Header.Get("X-Ms-Authorization-Auxiliary") != "" {
			withTokens.Add(1)
		}
		return next.RoundTrip(request)
	})
	e.reconcile(t, never)
	team := e.tenant(t)
	team.app.ExtraTenants = []string{uuid.NewString()}
	e.cloud.Entra.SetApp(team.app)
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: team.namespace, Name: "aso-credential"}}
	team.patch(secret, `{"stringData":{"AZURE_ADDITIONAL_TENANTS":%q}}`, team.app.ExtraTenants[0])

	team.vault("default").apply().await("Succeeded")
	if n := withTokens.Load(); n != 0 {
		t.Errorf("%d calls carried them with no need", n)
	}
	linked := team.vault("default") // as if it had a rule for a subnet in the other tenant
	linked.inject(cloudsim.Fault{Action: cloudsim.PutVault, Times: 1, Status: http.StatusForbidden, Code: "LinkedAuthorizationFailed"})
	linked.apply().await("Succeeded")
	if n := withTokens.Load(); n != 1 {
		t.Errorf("%d calls carried them, want the second write alone", n)
	}
}

func TestAProxysRefusalIsNamedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) }))
	t.Cleanup(proxy.Close)
	address := testenv.Must(url.Parse(proxy.URL))
	address.User = url.UserPassword("user", "hunter2")
	e := withoutBroker(t, kubetest.Shared(t))
	// Go uses no proxy for 127.0.0.1. This is another address of the same simulator.
	e.startBroker(t, e.Config, "--azure-arm-endpoint="+strings.Replace(e.kit.Endpoints.ARMURL, "127.0.0.1", "0.0.0.0", 1))
	team := e.tenant(t)
	e.env = []string{"HTTPS_PROXY=" + address.String(), "NO_PROXY=", "no_proxy="}
	reconciler := e.runCommand(t, team.namespace)
	message := readyOf(team.vault("default").apply().await("AzureUnavailable", "proxy", address.Host, "407")).Message
	if strings.Contains(message+reconciler.Stderr.String(), "hunter2") {
		t.Errorf("the password is shown: %s", message)
	}
}

func TestAReplyThatIsNotARMsIsNamedAsSuch(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	proxy := &echo{next: e.toARM}
	e.toARM = proxy
	e.reconcile(t, never)
	team := e.tenant(t)
	for _, status := range []int{http.StatusOK, http.StatusForbidden} {
		v := team.vault("default")
		proxy.replies.Store(v.Spec.AzureName, echoed{status, "<html>Sign in to the company's network</html>"})
		v.apply().await("AzureUnavailable", fmt.Sprint(status), "not JSON", "proxy")
	}
}

func TestASOsGroupIsReadWhileItsWebhookIsDown(t *testing.T) {
	t.Parallel()
	team := newEnvironment(t).tenant(t)
	team.Apply(t, team.asoGroup(team.subscription, "")) // for the broker
	v := team.vault("default").onAnotherCluster(t)
	const schema = "served: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
	v.Apply(t, fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: resourcegroups.resources.azure.com},
  spec: {group: resources.azure.com, scope: Namespaced, names: {kind: ResourceGroup, plural: resourcegroups},
    versions: [{name: v1api20200601, storage: false, %[1]s}, {name: v1api20200601storage, storage: true, %[1]s}],
    conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://%[2]s"}}}}}`, schema, testenv.FreeAddress(t)))
	stored := kubetest.Decode(t, strings.Replace(team.asoGroup(team.subscription, ""), "v1api20200601", "v1api20200601storage", 1))[0]
	testenv.Eventually(t, func() error { return v.Client.Create(t.Context(), stored) })
	v.reconcile(t, never)
	v.Spec.Owner.Name = "aso"
	v.apply().await("Succeeded")
}
