package keyvault_test

import (
	"net/http"
	"testing"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
)

// slowRecovery makes neither read show the vault from its next PUT until end.
func (v vault) slowRecovery(reply cloudsim.Fault) (end func()) {
	lifts := make(chan func(), 1)
	reply.Action, reply.Times = cloudsim.PutVault, 1
	reply.Before = func() {
		lifts <- v.inject(cloudsim.Fault{Action: cloudsim.GetVault, Status: http.StatusNotFound, Code: "ResourceNotFound"})
	}
	v.inject(reply)
	return func() { (<-lifts)() }
}

// ARM takes a create as an update, so one that follows a recovery would reset the vault and claim it.
func TestNothingIsCreatedOverAVaultThatIsBeingRecovered(t *testing.T) {
	waits := func(reply cloudsim.Fault) func(*testing.T, *tenant) {
		return func(t *testing.T, team *tenant) {
			v := team.vault("createOrRecover").existing(untagged, deleted).adopting()
			end := v.slowRecovery(reply)
			v.apply().awaitCalls(cloudsim.PutVault, 1)
			v.awaitSyncs()
			v.expectCalls(cloudsim.PutVault, 1)
			end()
			v.await("Succeeded")
			if tags := v.azure().Tags; tags[creatorTag] != "" {
				t.Errorf("the adopted vault has the tags %v", tags)
			}
		}
	}
	betweenReads := func(_ *testing.T, team *tenant) {
		v := team.vault("createOrRecover").existing(someoneElses, deleted)
		v.inject(cloudsim.Fault{Action: cloudsim.GetDeletedVault, Times: 1, Before: func() { v.existing(someoneElses) }})
		v.apply().await("OwnedByAnother")
		v.expectNoWrites()
	}
	each(t, often, map[string]func(*testing.T, *tenant){
		"the recovery was accepted":             waits(cloudsim.Fault{}),
		"its reply was lost":                    waits(cloudsim.Fault{Applied: true, Status: http.StatusGatewayTimeout}),
		"it met another":                        waits(cloudsim.Fault{Applied: true, Status: http.StatusConflict, Code: "ConflictError"}),
		"a person's ends between the two reads": betweenReads,
		"another object asked for it": func(_ *testing.T, team *tenant) {
			first, second := team.vault("createOrRecover").existing(deleted), team.vault("createOrRecover")
			second.Spec.AzureName = first.Spec.AzureName
			end := first.slowRecovery(cloudsim.Fault{})
			first.apply().await("Reconciling")
			second.apply().await("Reconciling", "recovering")
			first.expectCalls(cloudsim.PutVault, 1)
			end()
			second.await("OwnedByAnother")
		},
		"the same, with no right to read deleted vaults": func(t *testing.T, team *tenant) {
			team.scopeToGroup()
			betweenReads(t, team)
		},
	})
}

func TestARecoveryIsWaitedForAfterARestartAndByADeletion(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	stop := e.reconcile(t, often)
	v := e.tenant(t).vault("createOrRecover").existing(deleted)
	end := v.slowRecovery(cloudsim.Fault{})
	v.apply().await("Reconciling")
	stop()
	e.reconcile(t, often)
	v.awaitSyncs()
	v.expectCalls(cloudsim.PutVault, 1)

	v.startDeleting()
	v.awaitSyncs()
	end()
	v.awaitGone(v.KeyVault)
	v.expect(stillDeleted)
}

func TestAConflictOverARecoveryShowsWhileItIsWaitedFor(t *testing.T) {
	team := running(t, often).tenant(t)
	team.scopeToGroup()
	v := team.vault("recover").existing(deleted).claimingOwnership()
	v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Status: http.StatusConflict, Code: "SomethingNew"})
	v.apply().await("AzureRefused", "SomethingNew")
	v.awaitSyncs()
	v.await("AzureRefused", "SomethingNew")
	v.expectCalls(cloudsim.PutVault, 1)
}
