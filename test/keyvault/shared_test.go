package keyvault_test

import (
	"fmt"
	"testing"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
)

// tenantsOnOneIdentity returns two tenants with the same AzureSharedIdentity, subscription and group.
func (e *environment) tenantsOnOneIdentity(t *testing.T) (a, b *tenant) {
	a, b = e.tenant(t, v1alpha1.LabelAllowPurge), e.tenant(t, v1alpha1.LabelAllowPurge)
	b.subscription, b.app = a.subscription, a.app
	e.Apply(t, fmt.Sprintf(`
{apiVersion: v1, kind: Secret, metadata: {namespace: %[1]s, name: %[2]s}, stringData: {AZURE_CLIENT_SECRET: %[4]q}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: AzureSharedIdentity, metadata: {name: %[2]s},
  spec: {tenantID: %[5]q, clientID: %[6]q, secretRef: {name: %[2]s}, allowedNamespaces: {list: [%[2]s, %[3]s]}}}`,
		e.name, a.namespace, b.namespace, a.app.Secrets[0], a.app.TenantID, a.app.ClientID))
	for _, team := range []*tenant{a, b} {
		e.Apply(t, fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: aso-credential},
  stringData: {AZURE_SUBSCRIPTION_ID: %q, AZURE_SHARED_IDENTITY: %s}}`, team.namespace, a.subscription, a.namespace))
	}
	return a, b
}

// sameVaultAs points the object at another's vault, with every annotation that a tenant can write to claim it.
func (v vault) sameVaultAs(other vault) vault {
	v.Name, v.Spec.AzureName = other.Name, other.Spec.AzureName
	v.Annotations[v1alpha1.AnnotationTakeOver] = "true"
	v.Annotations[v1alpha1.AnnotationConfirmPurge] = deletionDate(other.azure())
	return v.adopting()
}

func (v vault) claimingOwnership() vault {
	v.Annotations[v1alpha1.AnnotationResourceID] = fmt.Sprintf(
		"/subscriptions/%s/resourceGroups/rg/providers/Microsoft.KeyVault/vaults/%s", v.subscription, v.Spec.AzureName)
	return v
}

func TestNamespacesOnASharedIdentityCannotAdoptRecoverOrPurgeEachOthersVaults(t *testing.T) {
	e := running(t, often)
	refused := func(v vault, reason string) {
		v.t.Helper()
		v.apply().await(reason)
		v.remove()
		v.expectNoWrites()
	}
	t.Run("each manages its own", func(t *testing.T) {
		a, b := e.tenantsOnOneIdentity(t)
		for _, team := range []*tenant{a, b} {
			v := team.vault("createOrRecover").existing(deleted).apply()
			v.await("Succeeded")
			v.awaitEvent("CredentialFrom", "AzureSharedIdentity/"+a.namespace)
		}
	})
	t.Run("tagged", func(t *testing.T) {
		a, b := e.tenantsOnOneIdentity(t)
		refused(b.vault("default").sameVaultAs(a.vault("").existing()), "OwnedByAnother")
		refused(b.vault("createOrRecover").sameVaultAs(a.vault("").existing(deleted)).claimingOwnership(), "OwnedByAnother")
		refused(b.vault("createOrPurge").sameVaultAs(a.vault("").existing(deleted, disposable)), "PurgeRefused")
	})
	t.Run("untagged", func(t *testing.T) {
		a, b := e.tenantsOnOneIdentity(t)
		refused(b.vault("default").sameVaultAs(a.vault("").existing(untagged)).claimingOwnership(), "AdoptionRefused")
		refused(b.vault("createOrRecover").sameVaultAs(a.vault("").existing(untagged, deleted)), "AdoptionRefused")
		refused(b.vault("createOrPurge").sameVaultAs(a.vault("").existing(untagged, deleted)), "PurgeRefused")

		a.label(v1alpha1.LabelAllowAdopt, `"true"`)
		a.vault("default").existing(untagged).adopting().apply().await("Succeeded")
	})
	t.Run("unreadable", func(t *testing.T) {
		a, b := e.tenantsOnOneIdentity(t)
		a.scopeToGroup()
		refused(b.vault("recover").sameVaultAs(a.vault("").existing(deleted)).claimingOwnership(), "DeletedVaultsUnreadable")
	})
}

func TestAnUnreadableVaultIsNotRecoveredIfTheLabelGoesWhileAzureIsBeingRead(t *testing.T) {
	team, _ := running(t, never).tenantsOnOneIdentity(t)
	team.scopeToGroup()
	team.label(v1alpha1.LabelAllowAdopt, `"true"`)
	team.vault("recover").existing(deleted).claimingOwnership().apply().await("Succeeded") // The label allows this one.

	v := team.vault("recover").existing(deleted).claimingOwnership()
	lift := v.inject(cloudsim.Fault{Action: cloudsim.GetDeletedVault, Hang: true})
	v.apply().awaitCalls(cloudsim.GetDeletedVault, 1)
	team.label(v1alpha1.LabelAllowAdopt, "null")
	lift()
	v.await("DeletedVaultsUnreadable")
	v.expectNoWrites()
}
