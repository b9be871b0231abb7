package keyvault

import (
	"fmt"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// A view is what Azure has shown during one reconcile. There is none if a read failed.
type view struct {
	live              *armkeyvault.Vault // with Properties
	deleted           *deletedVault
	noGroup           bool
	cannotReadDeleted bool // the identity may not read deleted vaults

	nameTaken       bool     // a create has just met a conflict
	recoveryRefused bool     // Azure has just found nothing to recover
	updated         bool     // live is the reply to an update
	policyTags      []string // tags that Azure adds to whatever is written, by policy
}

type deletedVault struct {
	id        vaultID
	location  string // canonical
	tags      map[string]*string
	protected bool
	deletedAt time.Time
	expiresAt time.Time // when Azure will purge it
	purging   bool      // at our request
}

// An action is a write to Azure. Its name is a metric's label.
type action string

const (
	actCreate  action = "create"
	actRecover action = "recover"
	actUpdate  action = "update"
	actPurge   action = "purge"
	actDelete  action = "delete"
)

// A step is an action or, if there is no action, the Ready condition to stop with.
type step struct {
	action   action
	settings settings // to create, recover or update with
	ready    v1alpha1.Condition
}

func stop(why reason, format string, args ...any) step {
	return step{ready: why.because(format, args...)}
}

// decide chooses the next step, and so every write to Azure. It is not called if finalize detaches
// or abandons the vault.
func decide(g goal, v view) step {
	switch {
	case g.deleting:
		return decideDeletion(g, v)
	case g.observeOnly && v.live == nil:
		return stop(azureResourceNotFound, "Vault %s is not live, and the reconcile policy is skip.", g.id.name)
	case g.observeOnly:
		return stop(succeeded, "Vault %s exists. The reconcile policy is skip, so it is left as it is.", g.id.name)
	case v.noGroup:
		return stop(resourceGroupNotFound, "Resource group %q does not exist in subscription %s. Create it, or correct the owner or the credential.",
			g.id.group, g.id.subscription)
	case v.live != nil:
		return decideLive(g, v)
	case v.deleted != nil:
		return decideDeleted(g, *v.deleted)
	case v.cannotReadDeleted && (v.nameTaken || g.mode() == v1alpha1.CreateModeRecover):
		return decideUnreadable(g, v)
	case g.mode() == v1alpha1.CreateModeRecover:
		return nothingDeleted(g)
	case v.nameTaken:
		return nameInUse(g)
	case g.nullField != "":
		return stop(settingsRejected, "Vault %s was not created, since the applied manifest has a null for %s. Give it a value, or remove the key.", g.id.name, g.nullField)
	default:
		return step{action: actCreate, settings: g.settings(nil)}
	}
}

func decideDeletion(g goal, v view) step {
	switch {
	case v.live == nil || g.ownership(v.live.Tags) != ours:
		return stop(succeeded, "No live vault belongs to this object.")
	case !g.created(v.live.Tags) && !g.deleteAdopted:
		return stop(succeeded, "Vault %s is left in Azure, since nothing proves that this object created it.", g.id.name)
	case tag(v.live.Tags, disposableTag) != "true" || g.disposable(v.live.Tags):
		return step{action: actDelete}
	case v.updated:
		return stop(settingsRejected, "Vault %s was not deleted, since Azure keeps its tag %s, which would allow a purge. Look for an Azure Policy that adds it.",
			g.id.name, disposableTag)
	default:
		// The tag is out of date, and on the deleted vault it would allow a purge.
		return step{action: actUpdate, settings: settingsOf(v.live).withTags(withoutTag(v.live.Tags, disposableTag))}
	}
}

func decideLive(g goal, v view) step {
	ownership := g.ownership(v.live.Tags)
	if ownership < adoptable {
		return notOurs(g, v.live.Tags)
	}
	if location := canonicalLocation(valueOf(v.live.Location)); location != g.location {
		return stop(immutableField, "spec.location is %s, but vault %s is in %s and Azure cannot move it. Use another azureName, or that location.",
			g.location, g.id.name, location)
	}
	if state := valueOf(v.live.Properties.ProvisioningState); state == armkeyvault.VaultProvisioningStateRegisteringDNS {
		return stop(reconciling, "Azure is registering vault %s in DNS.", g.id.name)
	}
	want := g.settings(v.live)
	drift := want.differences(settingsOf(v.live), v.policyTags)
	immutableMismatches := g.unchangeable(v.live.Properties)
	switch {
	// A vault that is already ours still receives every other change. A vault that can never match the
	// spec is not adopted.
	case len(immutableMismatches) > 0 && (len(drift) == 0 || ownership != ours):
		return stop(immutableField, "Azure cannot change this on vault %s: %s. Make the spec agree.", g.id.name, strings.Join(immutableMismatches, "; "))
	case len(drift) > 0 && v.updated:
		return stop(settingsRejected, "Azure accepted an update of vault %s, but did not apply %s. Look for an Azure Policy that overrides the spec.",
			g.id.name, strings.Join(drift, ", "))
	case len(drift) > 0:
		return step{action: actUpdate, settings: want}
	case g.firewallWarning(want) != "" && g.properties.NetworkACLs.DefaultAction == "":
		return stop(firewallOpen, "Vault %s is open to every address, so its firewall rules restrict nothing. Set spec.properties.networkAcls.defaultAction to Deny, or to Allow.", g.id.name)
	default:
		warnings := strings.TrimSpace(g.firewallWarning(want) + " " + g.policyWarning(want))
		return stop(succeeded, "%s", strings.TrimSpace("Vault "+g.id.name+" matches the spec. "+warnings))
	}
}

func decideDeleted(g goal, d deletedVault) step {
	switch {
	case d.purging:
		return stop(purging, "Azure is purging deleted vault %s, which can take minutes.", g.id.name)
	case g.mode() == v1alpha1.CreateModeDefault:
		return stop(softDeleted, "Vault %s was deleted from %s, and its name is held until %s. Set createMode to createOrRecover, or use another azureName.",
			g.id.name, d.place(), timestamp(d.expiresAt))
	case g.wouldPurge():
		if unmet := unmetGuards(g, d); len(unmet) > 0 {
			return stop(purgeRefused, "Deleted vault %s was not purged. %s", g.id.name, strings.Join(unmet, " "))
		}
		return step{action: actPurge}
	case !d.wasAt(g):
		return stop(deletedElsewhere, "Vault %s was deleted from %s, and cannot be recovered into %s. Recover it there, or use another azureName.",
			g.id.name, d.place(), place(g.id, g.location))
	case g.ownership(d.tags) < recoverable:
		return notOurs(g, d.tags)
	default:
		// Azure is said to ignore the request's settings. If it did take its tags, they must claim nothing.
		return step{action: actRecover, settings: g.settings(nil).withTags(d.tags)}
	}
}

// unmetGuards returns a sentence for each reason not to purge.
func unmetGuards(g goal, d deletedVault) (unmet []string) {
	if !g.allowPurge {
		unmet = append(unmet, fmt.Sprintf("Guard 1: the Namespace lacks the label %s=true.", v1alpha1.LabelAllowPurge))
	}
	if !d.wasAt(g) {
		unmet = append(unmet, fmt.Sprintf("Guard 2: it was in %s, not in %s.", d.place(), place(g.id, g.location)))
	}
	disposable := g.ownership(d.tags) >= adoptable && createdByOwner(d.tags) && tag(d.tags, disposableTag) == "true"
	confirmed, err := time.Parse(time.RFC3339, strings.TrimSpace(g.confirmPurge))
	switch {
	case g.ownership(d.tags) < recoverable:
		unmet = append(unmet, "Guard 3: "+notOurs(g, d.tags).ready.Message)
	case !disposable && (err != nil || confirmed.Unix() != d.deletedAt.Unix()):
		unmet = append(unmet, fmt.Sprintf("Guard 3: its tags do not prove that it was created here and is disposable. To destroy it and its secrets for good, set the annotation %s=%s.",
			v1alpha1.AnnotationConfirmPurge, timestamp(d.deletedAt)))
	}
	if d.protected {
		unmet = append(unmet, fmt.Sprintf("Guard 4: it has purge protection until its scheduledPurgeDate, %s.", timestamp(d.expiresAt)))
	}
	return unmet
}

// decideUnreadable handles a name that a deleted vault may hold, when the identity cannot read deleted vaults.
func decideUnreadable(g goal, v view) step {
	const grant = "Grant it Microsoft.KeyVault/locations/deletedVaults/read on the subscription."
	switch {
	case g.wouldPurge():
		return stop(purgeRefused, "The name %s is taken, and nothing was purged. Guard 2: the identity cannot read deleted vaults. %s", g.id.name, grant)
	// Tenants can forge everOwned, so a vault whose tags cannot be read counts at best as untagged.
	case !g.everOwned || g.ownership(nil) < recoverable || g.mode() == v1alpha1.CreateModeDefault:
		return stop(deletedVaultsUnreadable, "A deleted vault may hold the name %s, but the identity cannot read deleted vaults. %s", g.id.name, grant)
	case !v.recoveryRefused:
		return step{action: actRecover, settings: g.settings(nil).withTags(g.tagsFor(nil))}
	case v.nameTaken:
		return nameInUse(g)
	default:
		return nothingDeleted(g)
	}
}

func notOurs(g goal, tags map[string]*string) step {
	owner := tag(tags, ownerTag)
	if owner == "" {
		needs := "the annotation " + v1alpha1.AnnotationAdopt + "=true"
		if g.ownership(tags) == untouchable {
			needs += " and, with a global or shared credential, a Namespace labelled " + v1alpha1.LabelAllowAdopt + "=true"
		}
		return stop(adoptionRefused, "Vault %s has no %s tag, so another tool may manage it. Changing it needs %s.", g.id.name, ownerTag, needs)
	}
	var rebuilt string
	cluster, object, _ := strings.Cut(owner, "/")
	if _, ourObject, _ := strings.Cut(g.owner, "/"); object == ourObject {
		rebuilt = fmt.Sprintf(" If this cluster replaces that one, run the reconciler with %q instead.", "--cluster-name="+cluster)
	}
	return stop(ownedByAnother, "Vault %s is tagged for %q, not %q. Use another azureName or, on a new object in a Namespace labelled %s=true, the annotation %s=true.%s",
		g.id.name, owner, g.owner, v1alpha1.LabelAllowAdopt, v1alpha1.AnnotationTakeOver, rebuilt)
}

func nothingDeleted(g goal) step {
	return stop(nothingToRecover, "There is no deleted vault %s in %s. Set createMode to createOrRecover to create an empty one.", g.id.name, g.location)
}

func nameInUse(g goal) step {
	return stop(nameUnavailable, "Azure reports a conflict over the name %s, but shows no such vault here. If this lasts, the name is taken elsewhere: use another azureName.",
		g.id.name)
}

func (d deletedVault) wasAt(g goal) bool { return d.id.is(g.id) && d.location == g.location }
func (d deletedVault) place() string     { return place(d.id, d.location) }

func place(id vaultID, location string) string {
	return fmt.Sprintf("resource group %q (%s)", id.group, location)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
