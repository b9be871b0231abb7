package keyvault_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// each runs cases one after another in one environment, each as a tenant of its own.
func each(t *testing.T, syncPeriod time.Duration, cases map[string]func(*testing.T, *tenant)) {
	e := running(t, syncPeriod)
	for name, run := range cases {
		t.Run(name, func(t *testing.T) { run(t, e.tenant(t)) })
	}
}

func TestConvergence(t *testing.T) {
	each(t, often, map[string]func(*testing.T, *tenant){
		"a vault that matches costs reads only": func(t *testing.T, team *tenant) {
			v := team.vault("default")
			v.Spec.Tags = map[string]string{"Team": "a"}
			v.Spec.Properties.AccessPolicies = []v1alpha1.KeyVaultAccessPolicy{{ObjectID: "app", Permissions: v1alpha1.KeyVaultPermissions{Secrets: []string{"get"}}}}
			v.Spec.Properties.NetworkACLs = &v1alpha1.KeyVaultNetworkACLs{
				IPRules:             []v1alpha1.KeyVaultIPRule{{Value: "192.0.2.1"}},
				VirtualNetworkRules: []v1alpha1.KeyVaultVirtualNetworkRule{{Reference: v1alpha1.ARMReference{ARMID: "/subscriptions/S/Subnet"}}},
			}
			before := v.apply().await("Succeeded")
			v.awaitSyncs()
			v.expectCalls(cloudsim.PutVault, 1)
			if after := v.await("Succeeded"); after.ResourceVersion != before.ResourceVersion || after.Status.VaultURI == "" || after.Status.Origin != v1alpha1.OriginCreated {
				t.Errorf("the object went from %+v to %+v", before, after)
			}
			if rbac := v.azure().Properties["enableRbacAuthorization"]; rbac != false {
				t.Errorf("enableRbacAuthorization is %v, so the access policies do nothing", rbac)
			}
		},
		"drift is repaired": func(_ *testing.T, team *tenant) {
			v := team.vault("default").apply()
			v.await("Succeeded")
			v.cloud.ARM.EditVault(v.Spec.AzureName, func(a *cloudsim.Vault) { a.Properties["sku"] = map[string]any{"name": "standard"} })
			v.awaitState(created)
		},
		"a policy's tags are not fought": func(_ *testing.T, team *tenant) {
			v := team.vault("default").existing(func(a *cloudsim.Vault) { a.PolicyTags = map[string]string{"cost": "7"} }).apply()
			v.await("Succeeded")
			v.awaitSyncs()
			v.expectCalls(cloudsim.PutVault, 1)
		},
		"a recovered vault is Ready only with the spec's firewall": func(t *testing.T, team *tenant) {
			v := team.vault("createOrRecover").existing(deleted, func(a *cloudsim.Vault) {
				a.Properties["networkAcls"] = map[string]any{"defaultAction": "Deny", "ipRules": []any{map[string]any{"value": "192.0.2.1/32"}}}
			})
			v.Spec.Properties.NetworkACLs = &v1alpha1.KeyVaultNetworkACLs{DefaultAction: "Deny", IPRules: []v1alpha1.KeyVaultIPRule{{Value: "192.0.2.2"}}}
			v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Times: 1}) // This lets the recovery through.
			lift := v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Hang: true})
			v.apply().awaitCalls(cloudsim.PutVault, 2)
			v.await("Reconciling")
			lift()
			v.await("Succeeded")
			if acls := fmt.Sprint(v.azure().Properties["networkAcls"]); !strings.Contains(acls, "192.0.2.2") || strings.Contains(acls, "192.0.2.1") {
				t.Errorf("the firewall is %s", acls)
			}
		},
		"what Azure cannot change is named and not sent": func(_ *testing.T, team *tenant) {
			v := team.vault("default").existing(protected)
			v.Spec.Properties.SoftDeleteRetentionInDays, v.Spec.Properties.EnablePurgeProtection = new(int32(7)), new(false)
			v.apply().await("ImmutableField", "softDeleteRetentionInDays", "enablePurgeProtection")
			v.awaitSyncs()
			v.expect(updated)
			v.expectCalls(cloudsim.PutVault, 1)
		},
		"purge protection set to false is left out": func(_ *testing.T, team *tenant) {
			v := team.vault("default")
			v.Spec.Properties.EnablePurgeProtection = new(false)
			v.apply().await("Succeeded")
		},
	})
}

func TestUnusualAnswersFromAzure(t *testing.T) {
	each(t, often, map[string]func(*testing.T, *tenant){
		"an identity scoped to the group creates, and recovers what it held": func(_ *testing.T, team *tenant) {
			team.scopeToGroup()
			v := team.vault("createOrRecover").apply()
			v.await("Succeeded")
			v.cloud.ARM.EditVault(v.Spec.AzureName, withSecret)
			v.cloud.ARM.SoftDelete(v.Spec.AzureName)
			v.awaitState(updated)

			stranger := team.vault("createOrRecover").existing(deleted).apply()
			stranger.await("DeletedVaultsUnreadable")
			stranger.expect(stillDeleted)
		},
		"nothing is written while a read fails": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowPurge, `"true"`)
			for _, fault := range []cloudsim.Fault{
				{Action: cloudsim.GetDeletedVault, Status: http.StatusInternalServerError},
				{Action: cloudsim.GetDeletedVault, Garbage: true},
				{Action: cloudsim.GetVault, Status: http.StatusServiceUnavailable},
			} {
				v := team.vault("createOrPurge").existing(deleted, disposable)
				lift := v.inject(fault)
				v.apply().await("AzureUnavailable")
				v.awaitSyncs()
				v.expectNoWrites()
				lift()
				v.await("Succeeded")
			}
		},
		"the record vanishes before the recovery": func(_ *testing.T, team *tenant) {
			v := team.vault("createOrRecover").existing(deleted)
			v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Times: 1, Before: func() { v.cloud.ARM.Erase(v.Spec.AzureName) }})
			v.apply().await("Succeeded")
			v.expect(created)
		},
		"a vault deleted in another group stays there": func(_ *testing.T, team *tenant) {
			v := team.vault("createOrRecover").existing(deleted, inGroupA).apply()
			v.await("DeletedElsewhere", `"rg-a"`, `"rg"`)
			v.expectNoWrites()
		},
		"a conflict with no deleted record is only retried": func(_ *testing.T, team *tenant) {
			team.label(v1alpha1.LabelAllowPurge, `"true"`)
			v := team.vault("createOrPurge")
			lift := v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Status: http.StatusConflict, Code: "ConflictError"})
			v.apply().await("NameUnavailable")
			lift()
			v.await("Succeeded")
			v.expectCalls(cloudsim.PurgeVault, 0)
		},
		"a lost reply does not cause a second create": func(_ *testing.T, team *tenant) {
			v := team.vault("default")
			v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Times: 1, Applied: true, Status: http.StatusGatewayTimeout})
			v.apply().await("Succeeded")
			v.expectCalls(cloudsim.PutVault, 1)
		},
		"a create that may succeed late keeps the object pinned": func(t *testing.T, team *tenant) {
			v := team.vault("default")
			v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Times: 1, Status: http.StatusGatewayTimeout})
			v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Status: http.StatusForbidden, Code: "AuthorizationFailed"})
			if kv := v.apply().await("AzureRefused"); kv.Annotations[v1alpha1.AnnotationSubscription] == "" {
				t.Error("it would be let go without a look")
			}
		},
		"an edit during a refused create still frees the object": func(t *testing.T, team *tenant) {
			elsewhere := uuid.NewString()
			team.cloud.ARM.AddGroup(elsewhere, "rg")
			team.Apply(t, team.secret("elsewhere", team.newApp(elsewhere)))
			v := team.vault("default")
			v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Times: 1, Status: http.StatusForbidden, Code: "AuthorizationFailed",
				Before: func() { v.annotate(v1alpha1.AnnotationCredentialFrom, "elsewhere") }})
			v.apply().await("Succeeded")
		},
		"Retry-After is honoured": func(t *testing.T, team *tenant) {
			v := team.vault("default")
			v.inject(cloudsim.Fault{Times: 1, Status: http.StatusTooManyRequests, RetryAfter: time.Hour})
			v.apply().await("AzureUnavailable", "429")
			v.annotate("poke", "now")
			other := team.vault("default").apply()
			other.await("Succeeded")
			other.awaitSyncs()
			if n := v.calls(cloudsim.Any); n != 1 {
				t.Errorf("%d calls within the hour", n)
			}
		},
		"a create that saves a read still ends as the mode says": func(t *testing.T, team *tenant) {
			throttled := team.vault("default") // It keeps the identity's reads scarce.
			defer throttled.inject(cloudsim.Fault{Status: http.StatusTooManyRequests})()
			throttled.apply().await("AzureUnavailable")
			for mode, want := range map[v1alpha1.CreateMode]end{
				"default":         {"SoftDeleted", stillDeleted},
				"createOrRecover": {"Succeeded", updated},
				"createOrPurge":   {"PurgeRefused", stillDeleted},
			} {
				v := team.vault(mode).existing(deleted)
				v.apply().await(want.reason)
				v.expect(want.state)
				if second := v.cloud.ARM.Calls(cloudsim.Any, v.Spec.AzureName)[1].Action; second != cloudsim.PutVault {
					t.Errorf("under %s the second call was %s", mode, second)
				}
			}
		},
		"a missing group is waited for": func(_ *testing.T, team *tenant) {
			v := team.vault("default")
			v.Spec.Owner = v1alpha1.KeyVaultOwner{ARMID: "/subscriptions/" + strings.ToUpper(team.subscription) + "/resourcegroups/late"}
			v.apply().await("ResourceGroupNotFound")
			v.cloud.ARM.AddGroup(team.subscription, "late")
			v.await("Succeeded")
		},
	})
}

func TestARefusedCreateLeavesTheObjectFree(t *testing.T) {
	e := running(t, never)
	for name, fault := range map[string]cloudsim.Fault{
		"by policy":      {Action: cloudsim.PutVault, Status: http.StatusForbidden, Code: "RequestDisallowedByPolicy"},
		"with no rights": {Status: http.StatusForbidden, Code: "AuthorizationFailed"},
	} {
		t.Run(name, func(t *testing.T) {
			v := e.tenant(t).vault("default")
			v.inject(fault)
			v.apply().await("AzureRefused", fault.Code)
			testenv.Eventually(t, func() error {
				if kv, err := v.read(); err != nil || kv.Annotations[v1alpha1.AnnotationSubscription] != "" {
					return fmt.Errorf("still pinned: %v, %w", kv.Annotations, err)
				}
				return nil
			})
			v.Delete(t, v.secret("aso-credential", v.app))
			v.remove()
		})
	}
}

func TestABadRequestIsNotRetriedUntilSomethingChanges(t *testing.T) {
	team := running(t, never).tenant(t)
	v := team.vault("default")
	lift := v.inject(cloudsim.Fault{Action: cloudsim.PutVault, Code: "BadRequest", Message: "no\nsuch \x1b[31msku"})
	v.apply().await("SettingsRejected", `no\nsuch \x1b[31msku`)
	team.vault("default").apply().await("Succeeded") // This gives a hot loop time to show.
	if n := v.calls(cloudsim.PutVault); n > 3 {      // The watches of the group and the Namespace may each add one.
		t.Errorf("%d attempts", n)
	}
	lift()
	v.set("enabledForDeployment", "true")
	v.await("Succeeded")
}

func TestOneNamespaceCannotOccupyEveryWorker(t *testing.T) {
	e := running(t, never)
	stuck := e.tenant(t)
	var vaults []vault
	for range 140 {
		v := stuck.vault("default")
		v.inject(cloudsim.Fault{Hang: true})
		vaults = append(vaults, v.apply())
	}
	awaitCalled(t, vaults, 24)
	e.tenant(t).vault("default").apply().await("Succeeded")
	if called := awaitCalled(t, vaults, 24); called >= 128 {
		t.Errorf("%d hung vaults were given a worker", called)
	}
	e.cloud.ARM.ClearFaults()
	for _, v := range vaults {
		v.await("Succeeded")
	}
}
