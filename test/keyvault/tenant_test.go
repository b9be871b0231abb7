package keyvault_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

const ownerTag, creatorTag, disposableTag = "credbroker.dev-owner", "credbroker.dev-creator", "credbroker.dev-disposable"

// A tenant is a namespace with a subscription of its own. Its AzureResourceGroup
// "group" names "rg", and its Secret aso-credential holds app.
type tenant struct {
	*environment
	t            testing.TB
	namespace    string
	subscription string
	app          cloudsim.App
}

func (e *environment) tenant(t testing.TB, labels ...string) *tenant {
	t.Helper()
	n := &tenant{environment: e, t: t, namespace: e.Namespace(t, "team"), subscription: uuid.NewString()}
	n.app = n.newApp(n.subscription)
	n.cloud.ARM.AddGroup(n.subscription, "rg")
	n.Apply(t, n.secret("aso-credential", n.app))
	n.Apply(t, n.group("rg", ""))
	for _, label := range labels {
		n.label(label, `"true"`)
	}
	return n
}

func (e *environment) newApp(subscription string) cloudsim.App {
	app := cloudsim.App{TenantID: uuid.NewString(), ClientID: uuid.NewString(), Secrets: []string{rand.String(30)}, Subscriptions: []string{subscription}}
	e.cloud.Entra.SetApp(app)
	return app
}

// scopeToGroup leaves the tenant's app no rights on the subscription.
func (n *tenant) scopeToGroup() {
	scoped := n.app
	scoped.Subscriptions, scoped.ResourceGroups = nil, []string{n.subscription + "/rg"}
	n.cloud.Entra.SetApp(scoped)
}

func (n *tenant) secret(name string, app cloudsim.App) string {
	return secretIn(n.namespace, name, app)
}

func secretIn(namespace, name string, app cloudsim.App) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s},
  stringData: {AZURE_SUBSCRIPTION_ID: %q, AZURE_TENANT_ID: %q, AZURE_CLIENT_ID: %q, AZURE_CLIENT_SECRET: %q}}`,
		namespace, name, app.Subscriptions[0], app.TenantID, app.ClientID, app.Secrets[0])
}

// addGlobalCredential gives the broker one with every right on the tenant's subscription.
func (n *tenant) addGlobalCredential() cloudsim.App {
	app := n.newApp(n.subscription)
	n.Apply(n.t, secretIn(n.name, "aso-controller-settings", app))
	return app
}

func (n *tenant) group(azureName, annotations string) string {
	return fmt.Sprintf(`{apiVersion: credbroker.dev/v1alpha1, kind: AzureResourceGroup,
  metadata: {namespace: %s, name: group, annotations: {%s}}, spec: {azureName: %s}}`, n.namespace, annotations, azureName)
}

// store writes a KeyVault straight to etcd, past the API server's checks.
func (n *tenant) store(manifest string) {
	n.t.Helper()
	model := fmt.Sprintf(`{apiVersion: credbroker.dev/v1alpha1, kind: KeyVault, metadata: {namespace: %s, name: model},
  spec: {location: westus, owner: {name: none}, properties: {sku: {name: standard}}}}`, n.namespace)
	n.Store(n.t, []string{model, manifest})
}

// label sets a label of the Namespace to a JSON value.
func (n *tenant) label(name, value string) {
	n.t.Helper()
	n.patch(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}, `{"metadata":{"labels":{%q:%s}}}`, name, value)
}

// patch changes an object, unless it has gone.
func (n *tenant) patch(object kube.Object, format string, args ...any) {
	n.t.Helper()
	testenv.NoError(n.t, kube.IgnoreNotFound(n.Client.Patch(n.t.Context(), object, kube.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...)))))
}

func (n *tenant) awaitGone(object kube.Object) {
	n.t.Helper()
	testenv.Eventually(n.t, func() error {
		found := object.DeepCopyObject().(kube.Object)
		if err := n.Client.Get(n.t.Context(), kube.ObjectKeyFromObject(object), found); !apierrors.IsNotFound(err) {
			return errors.Join(err, fmt.Errorf("it is still there: %+v", found))
		}
		return nil
	})
}

func (n *tenant) awaitEvent(reason, part string) {
	n.t.Helper()
	testenv.Eventually(n.t, func() error {
		var events eventsv1.EventList
		err := n.Client.List(n.t.Context(), &events, kube.InNamespace(n.namespace))
		for _, event := range events.Items {
			if event.Reason == reason && strings.Contains(event.Note, part) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("no %s event mentions %q", reason, part))
	})
}
