package keyvault_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// awaitCaller waits until Azure is called about the vault as this app.
func (v vault) awaitCaller(app cloudsim.App) {
	v.t.Helper()
	testenv.Eventually(v.t, func() error {
		calls := v.cloud.ARM.Calls(cloudsim.Any, v.Spec.AzureName)
		if got := calls[len(calls)-1].ClientID; got != app.ClientID {
			return fmt.Errorf("the last call was made as %s, want %s", got, app.ClientID)
		}
		return nil
	})
}

func (n *tenant) asoGroup(subscription, annotations string) string {
	return fmt.Sprintf(`{apiVersion: resources.azure.com/v1api20200601, kind: ResourceGroup, metadata: {namespace: %s, name: aso, annotations: {%s}},
  spec: {azureName: rg}, status: {id: /subscriptions/%s/resourceGroups/rg}}`, n.namespace, annotations, subscription)
}

func TestCredentials(t *testing.T) {
	const fromGroup = v1alpha1.AnnotationCredentialFrom + ": for-group"
	each(t, never, map[string]func(*testing.T, *tenant){
		"an annotation takes effect at once, on the group or the object": func(t *testing.T, team *tenant) {
			forGroup, forVault := team.newApp(team.subscription), team.newApp(team.subscription)
			team.Apply(t, team.secret("for-group", forGroup))
			v := team.vault("default").apply()
			v.await("Succeeded")
			team.awaitEvent("CredentialFrom", "/aso-credential")

			team.Apply(t, team.group("rg", fromGroup))
			v.awaitCaller(forGroup)
			team.awaitEvent("CredentialFrom", "/for-group")

			v.annotate(v1alpha1.AnnotationCredentialFrom, "for-vault")
			if severity := readyOf(v.await("SecretNotFound", "for-vault")).Severity; severity != v1alpha1.SeverityWarning {
				t.Errorf("the severity is %q", severity)
			}
			team.Apply(t, team.secret("for-vault", forVault))
			v.await("Succeeded")
			v.awaitCaller(forVault)
		},
		"ASO's group is waited for, used and watched": func(t *testing.T, team *tenant) {
			forGroup := team.newApp(team.subscription)
			team.Apply(t, team.secret("for-group", forGroup))
			v := team.vault("default")
			v.Spec.Owner.Name = "aso"
			v.apply().await("WaitingForOwner")
			team.Apply(t, team.asoGroup(team.subscription, ""))
			v.await("Succeeded")
			team.Apply(t, team.asoGroup(team.subscription, fromGroup))
			v.awaitCaller(forGroup)
		},
		"a group in another subscription is a mismatch, until the credential follows": func(t *testing.T, team *tenant) {
			elsewhere := uuid.NewString()
			team.cloud.ARM.AddGroup(elsewhere, "rg")
			team.Apply(t, team.secret("elsewhere", team.newApp(elsewhere)))
			team.Apply(t, team.asoGroup(elsewhere, ""))
			for _, owner := range []v1alpha1.KeyVaultOwner{{Name: "aso"}, {ARMID: "/subscriptions/" + elsewhere + "/resourceGroups/rg"}} {
				v := team.vault("default")
				v.Spec.Owner = owner
				v.apply().await("SubscriptionMismatch", elsewhere, team.subscription)
				v.expectCalls(cloudsim.Any, 0)
				v.annotate(v1alpha1.AnnotationCredentialFrom, "elsewhere")
				v.await("Succeeded")
			}
		},
		"a repointed credential makes no second vault": func(t *testing.T, team *tenant) {
			team.Apply(t, team.secret("elsewhere", team.newApp(uuid.NewString())))
			v := team.vault("default").apply()
			v.await("Succeeded")
			v.annotate(v1alpha1.AnnotationCredentialFrom, "elsewhere")
			if severity := readyOf(v.await("SubscriptionMismatch")).Severity; severity != v1alpha1.SeverityError {
				t.Errorf("the severity is %q", severity)
			}
			v.expectCalls(cloudsim.PutVault, 1)
		},
		"the subscription is on the object before the first write": func(t *testing.T, team *tenant) {
			v := team.vault("default")
			defer v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Hang: true})()
			v.apply().awaitCalls(cloudsim.PutVault, 1)
			if kv, err := v.read(); err != nil || kv.Annotations[v1alpha1.AnnotationSubscription] != team.subscription || len(kv.Finalizers) != 1 {
				t.Errorf("the object is %+v, %v", kv.ObjectMeta, err)
			}
		},
	})
}

func TestAGroupsFormerCredentialIsNotUsedWhileTheBrokerLags(t *testing.T) {
	t.Parallel()
	e := withoutBroker(t, kubetest.Shared(t))
	link := kubetest.NewLink(t, e.Config)
	e.startBroker(t, link.Config)
	e.reconcile(t, never)
	team := e.tenant(t)
	first, second := team.newApp(team.subscription), team.newApp(team.subscription)
	team.Apply(t, team.secret("first", first))
	team.Apply(t, team.secret("second", second))
	v := team.vault("default").apply()
	v.await("Succeeded")
	requests := func() int { return strings.Count(string(testenv.Must(os.ReadFile(e.file("audit.log")))), v.Name) }

	for _, next := range []struct {
		annotation string
		app        cloudsim.App
	}{
		{v1alpha1.AnnotationCredentialFrom + ": first", first},
		{v1alpha1.AnnotationCredentialFrom + ": second", second},
		{"", team.app},
	} {
		thaw := link.Freeze(t)
		calls, asked := v.calls(cloudsim.Any), requests()
		team.Apply(t, team.group("rg", next.annotation))
		testenv.Eventually(t, func() error {
			if requests() < asked+3 {
				return errors.New("the reconciler does not keep asking the broker")
			}
			return nil
		})
		// A reconcile from before the edit may still have been running.
		if more := v.calls(cloudsim.Any) - calls; more > 1 {
			t.Errorf("with %q, Azure was called %d times as the former identity", next.annotation, more)
		}
		thaw()
		v.awaitCaller(next.app)
	}
}

func TestAGroupInTheBrokersNamespaceCanNameTheGlobalCredential(t *testing.T) {
	team := running(t, never).tenant(t)
	global := team.addGlobalCredential()
	team.namespace = team.name
	team.Apply(t, team.group("rg", v1alpha1.AnnotationCredentialFrom+": aso-controller-settings"))
	v := team.vault("default").apply()
	v.await("Succeeded")
	v.awaitCaller(global)
}
