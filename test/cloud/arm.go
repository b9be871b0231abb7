package main

import (
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"
	"k8s.io/utils/ptr"
)

var (
	group     = with(app, "azure.subscriptionID", "azure.location", "azure.resourceGroup")
	twoGroups = with(group, "azure.otherResourceGroup")
	nameTaken = []string{"409 ConflictError", "409 VaultAlreadyExists"}
)

func recovery(s *vaultSpec)     { s.Properties.CreateMode = new(armkeyvault.CreateModeRecover) }
func protection(s *vaultSpec)   { s.Properties.EnablePurgeProtection = new(true) }
func noProtection(s *vaultSpec) { s.Properties.EnablePurgeProtection = new(false) }
func otherSettings(s *vaultSpec) {
	s.Properties.EnabledForDeployment, s.Tags["other"] = new(true), new("1")
}

var aboutARM = []assumption{
	{name: "ARM: a missing vault, deleted vault and group each have their own code", needs: group, check: func(t *trial) {
		v := newVault(t)
		t.refused(errorOf(v.get(v.group)), "404 ResourceNotFound", "404 NotFound")
		t.refused(errorOf(v.getDeleted()), "404 DeletedVaultNotFound", "404 ResourceNotFound", "404 NotFound")
		t.refused(errorOf(v.get(v.name)), "404 ResourceGroupNotFound")
	}},
	{name: "ARM: the first reply to a create is the vault, and names have no case", needs: group, usesVault: true, check: func(t *trial) {
		v := t.vault
		first, err := v.put(v.group)
		t.succeeds(err)
		t.expect(v.isOurs(first.Tags) && first.Properties.ProvisioningState != nil, "the reply lacks the tags or the state")
		v.provisioned()
		t.succeeds(errorOf(v.api().Get(t.ctx, strings.ToUpper(v.group), strings.ToUpper(v.name), nil)))
	}},
	{name: "ARM: an update replaces the tags, and settings read back as written", needs: group, usesVault: true, check: func(t *trial) {
		t.vault.write(otherSettings)
		live := t.vault.write(func(s *vaultSpec) {
			s.Properties.EnabledForDeployment = new(false)
			s.Properties.NetworkACLs = &armkeyvault.NetworkRuleSet{
				DefaultAction: new(armkeyvault.NetworkRuleActionDeny), Bypass: new(armkeyvault.NetworkRuleBypassOptionsNone),
				IPRules: []*armkeyvault.IPRule{{Value: new("203.0.113.7")}},
			}
		})
		p := live.Properties
		t.expect(live.Tags["other"] == nil, "the old tag stayed")
		t.expect(!*p.EnabledForDeployment && *p.SoftDeleteRetentionInDays == 7 && *p.EnableRbacAuthorization, "a setting differs")
		t.expect(strings.TrimSuffix(*p.NetworkACLs.IPRules[0].Value, "/32") == "203.0.113.7", "the firewall rule differs by more than /32")
	}},
	{name: "ARM: protection set to false, a domain as the tenant and a new retention are bad requests", needs: group, usesVault: true, check: func(t *trial) {
		v := t.vault
		t.refused(errorOf(v.put(v.group, noProtection)), "400")
		t.refused(errorOf(v.put(v.group, func(s *vaultSpec) { s.Properties.TenantID = new("example.com") })), "400")
		v.write()
		t.refused(errorOf(v.put(v.group, func(s *vaultSpec) { s.Properties.SoftDeleteRetentionInDays = new(int32(8)) })), "400")
	}},
	{name: "ARM: a name that another group holds is a conflict", needs: twoGroups, usesVault: true, check: func(t *trial) {
		t.vault.write()
		t.refused(errorOf(t.vault.put(t.settings["azure.otherResourceGroup"])), nameTaken...)
	}},
	{name: "ARM: a delete leaves a record with the vault's ID, tags and dates, which holds the name", needs: group, usesVault: true, check: func(t *trial) {
		v := t.vault
		live := v.write()
		t.succeeds(v.softDelete(v.group))
		record, err := v.getDeleted()
		t.succeeds(err)
		t.expect(strings.EqualFold(*record.VaultID, *live.ID) && v.isOurs(record.Tags), "the record lacks the ID or the tags")
		t.expect(!ptr.Deref(record.PurgeProtectionEnabled, false), "the record says that it is protected")
		t.lasts(*record.DeletionDate, -patience, 0)
		t.lasts(*record.ScheduledPurgeDate, 7*24*time.Hour-patience, 7*24*time.Hour)
		t.refused(errorOf(v.put(v.group)), nameTaken...)
	}},
	{name: "ARM: recovery brings back the old settings and tags, and an update then changes them", needs: group, usesVault: true, check: func(t *trial) {
		v := t.vault
		v.write()
		t.succeeds(v.softDelete(v.group))
		live := v.write(recovery, otherSettings)
		t.expect(live.Tags["other"] == nil && !ptr.Deref(live.Properties.EnabledForDeployment, false), "it took the request's settings")
		live = v.write(otherSettings)
		t.expect(live.Tags["other"] != nil && *live.Properties.EnabledForDeployment, "the update had no effect")
	}},
	{name: "ARM: recovery with nothing deleted creates nothing", needs: group, usesVault: true, check: func(t *trial) {
		t.refused(errorOf(t.vault.put(t.vault.group, recovery)), "SoftDeletedVaultDoesNotExist")
	}},
	{name: "ARM: recovery into another group is refused", needs: twoGroups, usesVault: true, check: func(t *trial) {
		v := t.vault
		v.write()
		t.succeeds(v.softDelete(v.group))
		t.refused(errorOf(v.put(t.settings["azure.otherResourceGroup"], recovery)), with(nameTaken, "SoftDeletedVaultDoesNotExist")...)
	}},
	{name: "ARM: once a purged vault's record is gone, its name is free", needs: group, usesVault: true, check: func(t *trial) {
		v := t.vault
		v.write(otherSettings)
		t.succeeds(v.softDelete(v.group))
		t.succeeds(v.purge())
		t.expect(v.write().Tags["other"] == nil, "the old vault came back")
	}},
	{name: "ARM: protection cannot be turned off, shows in the record, and stops a purge", needs: with(group, "azure.allowPurgeProtection"), usesVault: true, check: func(t *trial) {
		v := t.vault
		v.write(protection)
		t.refused(errorOf(v.put(v.group, noProtection)), "400")
		t.succeeds(v.softDelete(v.group))
		record, err := v.getDeleted()
		t.succeeds(err)
		t.expect(ptr.Deref(record.PurgeProtectionEnabled, false), "the record does not say that it is protected")
		t.refused(v.purge(), "MethodNotAllowed")
	}},
	{name: "ARM: without rights on the subscription, a deleted vault is forbidden, and not missing", needs: with(group, secondApp...), usesVault: true, check: func(t *trial) {
		v := t.vault
		v.write()
		t.succeeds(v.softDelete(v.group))
		limited := t.vaultsAs(t.withSecret(t.settings["azure.tenantID"], t.settings["azure.groupClientID"], t.settings["azure.groupClientSecret"]))
		t.refused(errorOf(limited.GetDeleted(t.ctx, v.name, v.location, nil)), "403")
	}},
	{name: "ARM: the list of deleted vaults gives each one's ID and location", needs: group, usesVault: true, check: func(t *trial) {
		v := t.vault
		v.write()
		t.succeeds(v.softDelete(v.group))
		t.succeeds(await(func() error { // A list can lag.
			for pages := v.api().NewListDeletedPager(nil); pages.More(); {
				page, err := pages.NextPage(t.ctx)
				if err != nil || slices.ContainsFunc(page.Value, v.isListedAs) {
					return err
				}
			}
			return errNotYet
		}))
	}},
	{name: "ARM: a lock has its own code, though its status is a conflict's", needs: with(group, "azure.lockedResourceGroup"), usesVault: true, check: func(t *trial) {
		t.refused(errorOf(t.vault.put(t.settings["azure.lockedResourceGroup"])), "409 ScopeLocked")
	}},
}

func (v *vault) isListedAs(item *armkeyvault.DeletedVault) bool {
	id, err := arm.ParseResourceID(ptr.Deref(item.Properties.VaultID, ""))
	return err == nil && strings.EqualFold(id.Name, v.name) && strings.EqualFold(*item.Properties.Location, v.location)
}
