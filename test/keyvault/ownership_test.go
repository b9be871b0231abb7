package keyvault_test

import (
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
)

func TestOwnership(t *testing.T) {
	each(t, often, map[string]func(*testing.T, *tenant){
		"an untagged vault is adopted": func(t *testing.T, team *tenant) {
			v := team.vault("default").existing(untagged).adopting().apply()
			kv := v.await("Succeeded")
			if tags := v.azure().Tags; tags[ownerTag] != v.owner() || len(tags) != 2 {
				t.Errorf("the tags are %v", tags)
			}
			if a := kv.Annotations; a[v1alpha1.AnnotationSubscription] != team.subscription ||
				a[v1alpha1.AnnotationLastCredential] != "aso-credential" || a[v1alpha1.AnnotationResourceID] != kv.Status.ID {
				t.Errorf("the annotations are %v", a)
			}
		},
		"another's vault is not changed, recovered or deleted": func(_ *testing.T, team *tenant) {
			for _, v := range []vault{team.vault("default").existing(someoneElses), team.vault("createOrRecover").existing(someoneElses, deleted)} {
				v.Annotations[v1alpha1.AnnotationTakeOver] = "true" // The Namespace does not allow it.
				v.apply().await("OwnedByAnother", "default/other/app")
				v.remove()
				v.expectNoWrites()
			}
		},
		"a renamed object takes the vault over for good": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowAdopt, `"true"`)
			old, renamed := team.vault("default"), team.vault("default")
			old.Annotations[v1alpha1.AnnotationTakeOver], renamed.Annotations[v1alpha1.AnnotationTakeOver] = "true", "true"
			renamed.Spec.AzureName = old.Spec.AzureName
			old.apply().await("Succeeded")
			renamed.apply().await("Succeeded")
			old.await("OwnedByAnother")
			old.remove()
			renamed.expect(created)
		},
		"a deleted vault is taken over and recovered": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowAdopt, `"true"`)
			v := team.vault("createOrRecover").existing(someoneElses, deleted)
			v.Annotations[v1alpha1.AnnotationTakeOver] = "true"
			v.apply().await("Succeeded")
			v.expect(updated)
		},
		"nothing is taken over if the label goes while Azure is being read": func(_ *testing.T, team *tenant) {
			for _, v := range []vault{team.vault("default").existing(someoneElses), team.vault("createOrRecover").existing(someoneElses, deleted)} {
				team.label(v1alpha1.LabelAllowAdopt, `"true"`)
				team.vault("default").apply().await("Succeeded") // The reconciler has now seen the label.
				v.Annotations[v1alpha1.AnnotationTakeOver] = "true"
				lift := v.inject(cloudsim.Fault{Action: cloudsim.GetVault, Hang: true})
				v.apply().awaitCalls(cloudsim.GetVault, 1)
				team.label(v1alpha1.LabelAllowAdopt, "null")
				lift()
				v.await("OwnedByAnother")
				v.expectNoWrites()
			}
		},
		"a vault that was seen under skip is recovered, and not purged": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowPurge, `"true"`)
			v := team.vault("createOrPurge").existing(disposable)
			v.Annotations[v1alpha1.AnnotationReconcilePolicy] = "skip"
			v.apply().await("Succeeded")
			v.cloud.ARM.SoftDelete(v.Spec.AzureName)
			v.annotate(v1alpha1.AnnotationReconcilePolicy, "manage")
			v.awaitCalls(cloudsim.PutVault, 1)
			v.expectCalls(cloudsim.PurgeVault, 0)
		},
		"another namespace cannot keep a vault's lock by naming the vault": func(t *testing.T, team *tenant) {
			v, stranger := team.vault("default"), team.tenant(t)
			app := stranger.app
			app.Subscriptions = []string{team.subscription} // It has no right there.
			stranger.Apply(t, stranger.secret("aso-credential", app))
			v.inject(cloudsim.Fault{Action: cloudsim.GetVault, Delay: 500 * time.Millisecond})
			for range 40 {
				other := stranger.vault("default")
				other.Spec.AzureName = v.Spec.AzureName
				other.apply()
			}
			v.awaitCalls(cloudsim.GetVault, 1)
			v.apply()
			team.awaitEvent("CredentialFrom", "/aso-credential") // Next it waits for the lock.
			before := v.calls(cloudsim.GetVault)
			v.awaitCalls(cloudsim.PutVault, 1)
			if reads := v.calls(cloudsim.GetVault) - before; reads > 12 {
				t.Errorf("it waited for %d reads", reads)
			}
		},
		"of two objects for one name only one writes": func(_ *testing.T, team *tenant) {
			first, second := team.vault("default"), team.vault("default")
			second.Spec.AzureName = first.Spec.AzureName
			lift := first.inject(cloudsim.Fault{Action: cloudsim.PutVault, Hang: true})
			first.apply().awaitCalls(cloudsim.PutVault, 1)
			second.apply()
			team.vault("default").apply().await("Succeeded")
			lift()
			second.await("OwnedByAnother")
			first.expectCalls(cloudsim.PutVault, 1)
		},
		"a repointed group makes no second vault": func(t *testing.T, team *tenant) {
			v := team.vault("default").apply()
			v.await("Succeeded")
			team.Apply(t, team.group("rg-b", ""))
			v.await("ResourceGroupMismatch", "rg-b")
			v.remove()
			v.expect(createdThenDeleted)
		},
	})
}

func TestTheGlobalCredentialAdoptsOnlyWhereTheNamespaceAllows(t *testing.T) {
	team := running(t, never).tenant(t)
	team.addGlobalCredential()
	team.Delete(t, team.secret("aso-credential", team.app))
	v := team.vault("default").existing(untagged).claimingOwnership().adopting()
	v.apply().await("AdoptionRefused")
	v.expectNoWrites()
	team.label(v1alpha1.LabelAllowAdopt, `"true"`)
	v.await("Succeeded")
}
