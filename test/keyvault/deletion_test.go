package keyvault_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

func (n *tenant) namespaceObject() *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: n.namespace}}
}

// terminate starts deleting the namespace. Without the controller manager, the test chooses what goes first.
func (n *tenant) terminate() {
	n.t.Helper()
	testenv.NoError(n.t, n.Client.Delete(n.t.Context(), n.namespaceObject()))
}

// loseSecret deletes the tenant's Secret, and waits until the broker knows.
func (v vault) loseSecret() {
	v.t.Helper()
	v.Delete(v.t, v.secret("aso-credential", v.app))
	v.await("SecretNotFound")
}

func TestDeletion(t *testing.T) {
	ready := func(team *tenant) vault {
		v := team.vault("createOrPurge").apply()
		v.await("Succeeded")
		return v
	}
	each(t, often, map[string]func(*testing.T, *tenant){
		"it soft-deletes and never purges": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowPurge, `"true"`)
			v := ready(team)
			v.remove()
			v.expect(createdThenDeleted)
		},
		"it waits while the vault cannot be read": func(_ *testing.T, team *tenant) {
			v := ready(team)
			lift := v.inject(cloudsim.Fault{Action: cloudsim.GetVault, Status: http.StatusNotFound, Code: "SubscriptionNotFound"})
			v.startDeleting()
			v.await("AzureRefused")
			v.expectCalls(cloudsim.DeleteVault, 0)
			lift()
			v.awaitGone(v.KeyVault)
			v.expect(createdThenDeleted)
		},
		"it finds a vault whose create succeeded late": func(_ *testing.T, team *tenant) {
			v := team.vault("default")
			v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Status: http.StatusConflict, Code: "ConflictError"})
			v.apply().await("NameUnavailable")
			lift := v.inject(cloudsim.Fault{Action: cloudsim.GetVault, Status: http.StatusServiceUnavailable})
			v.await("AzureUnavailable")
			v.existing().startDeleting()
			v.await("AzureUnavailable")
			lift()
			v.awaitGone(v.KeyVault)
			v.expect(stillDeleted)
		},
		"an object that found no vault needs no credential": func(_ *testing.T, team *tenant) {
			v := team.vault("recover").apply()
			v.await("NothingToRecover")
			v.loseSecret()
			v.remove()
		},
		"it uses the group's credential after the group has gone": func(t *testing.T, team *tenant) {
			forGroup := team.newApp(team.subscription)
			team.Apply(t, team.secret("for-group", forGroup))
			team.Apply(t, team.group("rg", v1alpha1.AnnotationCredentialFrom+": for-group"))
			v := ready(team)
			v.awaitCaller(forGroup)
			team.Delete(t, team.group("rg", ""))
			v.await("WaitingForOwner")
			v.remove()
			v.expect(createdThenDeleted)
			v.awaitCaller(forGroup)
		},
		"detaching needs no token": func(_ *testing.T, team *tenant) {
			v := ready(team)
			v.loseSecret()
			v.startDeleting()
			v.await("SecretNotFound") // The namespace lives on, so the last token is not used.
			v.annotate(v1alpha1.AnnotationReconcilePolicy, "detach-on-delete")
			v.awaitGone(v.KeyVault)
			v.expect(created)
		},
		"skip only reads": func(_ *testing.T, team *tenant) {
			team.patch(team.namespaceObject(), `{"metadata":{"annotations":{%q:"skip"}}}`, v1alpha1.AnnotationReconcilePolicy)
			v := team.vault("createOrRecover")
			v.Annotations[v1alpha1.AnnotationReconcilePolicy] = "skip"
			v.apply().await("AzureResourceNotFound")
			v.existing().await("Succeeded")
			v.remove()
			v.expectNoWrites()

			inheriting := team.vault("default").apply()
			inheriting.await("AzureResourceNotFound")
		},
		"an object that another finalizer keeps is no longer Ready": func(t *testing.T, team *tenant) {
			v := team.vault("default")
			v.Finalizers = []string{"example.com/other"}
			v.apply().await("Succeeded")
			v.startDeleting()
			v.awaitState(createdThenDeleted)
			testenv.Eventually(t, func() error {
				kv, err := v.read()
				if ready := readyOf(kv); ready.Reason != "" {
					return fmt.Errorf("it still says %s", ready.Reason)
				}
				return err
			})
		},
		"a misspelt policy blocks": func(_ *testing.T, team *tenant) {
			v := ready(team)
			v.annotate("serviceoperator.azure.com/reconcile-polcy", "detach-on-delete")
			v.startDeleting()
			v.await("InvalidReconcilePolicy", "reconcile-polcy")
			v.expect(created)
		},
		"a policy in the Namespace's labels blocks": func(_ *testing.T, team *tenant) {
			v := ready(team)
			team.label(v1alpha1.AnnotationReconcilePolicy, `"detach-on-delete"`)
			v.startDeleting()
			v.await("InvalidReconcilePolicy", "Namespace has the label")
			v.expect(created)
		},
		"an unknown policy blocks": func(_ *testing.T, team *tenant) {
			v := ready(team)
			v.annotate(v1alpha1.AnnotationReconcilePolicy, "detach")
			v.startDeleting()
			v.await("InvalidReconcilePolicy", `"detach"`)
			v.expect(created)
		},
	})
}

func TestDeletingANamespace(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	stop := e.reconcile(t, often)
	ready := func(t *testing.T) vault {
		v := e.tenant(t).vault("default").apply()
		v.await("Succeeded")
		return v
	}

	t.Run("the last token outlives the Secret, and the global credential is not used", func(t *testing.T) {
		v := ready(t)
		global := v.addGlobalCredential()
		v.terminate()
		v.loseSecret()
		v.Delete(t, v.group("rg", ""))
		v.remove()
		v.expect(createdThenDeleted)
		if n := e.cloud.Entra.Count(cloudsim.Any, global.ClientID); n > 0 {
			t.Errorf("the global credential signed in %d times", n)
		}
	})
	t.Run("the vault is deleted although its ServiceAccount went first", func(t *testing.T) {
		team := e.tenant(t)
		issuer, _ := e.Issuer(t)
		team.app.Federations = []cloudsim.Federation{{Issuer: issuer, Subject: cloudsim.Subject(team.namespace, "aso-workload")}}
		e.cloud.Entra.SetApp(team.app)
		account := "{apiVersion: v1, kind: ServiceAccount, metadata: {name: aso-workload, namespace: " + team.namespace + "}}"
		e.Apply(t, account)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: team.namespace, Name: "aso-credential"}}
		team.patch(secret, `{"data":{"AZURE_CLIENT_SECRET":null}}`)
		v := team.vault("default").apply()
		v.await("Succeeded")
		v.terminate()
		e.Delete(t, account)
		v.remove()
		v.expect(createdThenDeleted)
	})
	t.Run("the last token does not outlive the stop switch", func(t *testing.T) {
		v := ready(t)
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: v.namespace, Name: "aso-credential"}}
		v.patch(secret, `{"metadata":{"annotations":{%q:"leaked"}}}`, v1alpha1.AnnotationDisabled)
		v.await("CredentialDisabled")
		v.terminate()
		v.startDeleting()
		v.await("CredentialDisabled")
		v.loseSecret()
		v.expect(created)
	})
	t.Run("with no token it waits, however long ago the deletion began", func(t *testing.T) {
		v := ready(t)
		v.terminate()
		v.loseSecret()
		stop()
		v.startDeleting()

		e.transform = func(object any) (any, error) {
			if at := object.(*v1alpha1.KeyVault).DeletionTimestamp; at != nil {
				at.Time = at.Add(-time.Hour)
			}
			return object, nil
		}
		stop = e.reconcile(t, often)
		v.await("SecretNotFound")
		v.expect(created)
		stop()
		e.transform = nil
	})
}

func TestTheDefaultReconcilePolicy(t *testing.T) {
	t.Parallel()
	team := newEnvironment(t).tenant(t)
	team.runCommand(t, team.namespace, "--default-reconcile-policy=detach").Await(t, "must be one of")
	team.runCommand(t, team.namespace, "--default-reconcile-policy=detach-on-delete")
	kept, managed := team.vault("default"), team.vault("default")
	managed.Annotations[v1alpha1.AnnotationReconcilePolicy] = "manage"
	for v, want := range map[vault]state{kept: created, managed: createdThenDeleted} {
		v.apply().await("Succeeded")
		v.remove()
		v.expect(want)
	}
}
