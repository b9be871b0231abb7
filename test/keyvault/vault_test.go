package keyvault_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// existing puts a vault in Azure that the object created, holds a secret, and differs from the spec.
func (v vault) existing(changes ...func(*cloudsim.Vault)) vault {
	found := cloudsim.Vault{
		Subscription: v.subscription, Group: "rg", Name: v.Spec.AzureName, Location: "westus",
		Tags:       map[string]string{ownerTag: v.owner(), creatorTag: v.owner()},
		Properties: map[string]any{"tenantId": v.app.TenantID, "softDeleteRetentionInDays": 90},
		Contents:   map[string]string{"password": "old"},
	}
	for _, change := range changes {
		change(&found)
	}
	v.cloud.ARM.SetVault(found)
	return v
}

func (v vault) owner() string { return v.uid + "/" + v.namespace + "/" + v.Name }

func deleted(v *cloudsim.Vault)    { v.DeletedAt = time.Now().Add(-time.Hour) }
func disposable(v *cloudsim.Vault) { v.Tags[disposableTag] = "true" }
func untagged(v *cloudsim.Vault)   { v.Tags = map[string]string{"made-by": "terraform"} }
func unproven(v *cloudsim.Vault)   { delete(v.Tags, creatorTag) }
func someoneElses(v *cloudsim.Vault) {
	v.Tags[ownerTag], v.Tags[creatorTag] = "default/other/app", "default/other/app"
}
func protected(v *cloudsim.Vault)  { v.Properties["enablePurgeProtection"] = true }
func inGroupA(v *cloudsim.Vault)   { v.Group = "rg-a" }
func inEastUS(v *cloudsim.Vault)   { v.Location = "eastus" }
func withSecret(v *cloudsim.Vault) { v.Contents["password"] = "old" }

func (v vault) azure() cloudsim.Vault {
	found, _ := v.cloud.ARM.Vault(v.Spec.AzureName)
	return found
}

// A state sums up a vault in Azure.
type state struct {
	deleted, hasSecret bool
	sku                string
}

// A test's spec asks for premium. A vault from existing is standard, and holds a secret.
var (
	absent             = state{}
	created            = state{sku: "premium"}
	createdThenDeleted = state{sku: "premium", deleted: true}
	untouched          = state{sku: "standard", hasSecret: true}
	stillDeleted       = state{sku: "standard", hasSecret: true, deleted: true}
	updated            = state{sku: "premium", hasSecret: true}
)

func (v vault) state() state {
	found := v.azure()
	if found.Name == "" {
		return absent
	}
	return state{deleted: found.Deleted(), hasSecret: len(found.Contents) > 0, sku: found.Properties["sku"].(map[string]any)["name"].(string)}
}

func (v vault) checkState(want state) error {
	if got := v.state(); got != want {
		return fmt.Errorf("in Azure the vault is %+v, want %+v", got, want)
	}
	return nil
}

func (v vault) expect(want state) {
	v.t.Helper()
	if err := v.checkState(want); err != nil {
		v.t.Error(err)
	}
}

func (v vault) awaitState(want state) {
	v.t.Helper()
	testenv.Eventually(v.t, func() error { return v.checkState(want) })
}

func (v vault) calls(action cloudsim.Action) int { return v.cloud.ARM.Count(action, v.Spec.AzureName) }

func (v vault) expectCalls(action cloudsim.Action, want int) {
	v.t.Helper()
	if got := v.calls(action); got != want {
		v.t.Errorf("%d calls of %s, want %d", got, action, want)
	}
}

func (v vault) expectNoWrites() {
	v.t.Helper()
	for _, action := range []cloudsim.Action{cloudsim.PutVault, cloudsim.DeleteVault, cloudsim.PurgeVault} {
		v.expectCalls(action, 0)
	}
}

func (v vault) awaitCalls(action cloudsim.Action, want int) {
	v.t.Helper()
	testenv.Eventually(v.t, func() error {
		if got := v.calls(action); got < want {
			return fmt.Errorf("%d calls of %s, want %d", got, action, want)
		}
		return nil
	})
}

// awaitSyncs waits until the vault has been looked at a few more times.
func (v vault) awaitSyncs() {
	v.t.Helper()
	v.awaitCalls(cloudsim.GetVault, v.calls(cloudsim.GetVault)+3)
}

func (v vault) inject(fault cloudsim.Fault) (lift func()) {
	fault.Identity = v.Spec.AzureName
	return v.cloud.ARM.Inject(fault)
}

// awaitCalled waits until Azure has been called about at least n of the vaults, and returns how many.
func awaitCalled(t *testing.T, vaults []vault, n int) (called int) {
	t.Helper()
	testenv.Eventually(t, func() error {
		called = len(slices.DeleteFunc(slices.Clone(vaults), func(v vault) bool { return v.calls(cloudsim.Any) == 0 }))
		if called < n {
			return fmt.Errorf("%d vaults have been called about, want %d", called, n)
		}
		return nil
	})
	return called
}
