// Package vault decides what to do about one Key Vault. It is pure: from what Kubernetes
// asks for and what Azure has shown, Decide returns one write, or the reason to stop.
//
// Changing, deleting or purging a vault needs proof in its tags that the object created it,
// or an annotation from a person.
package vault

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// An Action is a write to Azure. Its name is a metric's label.
type Action string

// The actions.
const (
	Create  Action = "create"
	Recover Action = "recover"
	Update  Action = "update"
	Purge   Action = "purge"
	Delete  Action = "delete"
)

// A Step is an action or, if there is no action, the Ready condition to stop with.
type Step struct {
	Action   Action
	Settings Settings // to create, recover or update with
	Ready    v1alpha1.Condition
}

func stop(why Reason, format string, args ...any) Step {
	return Step{Ready: why.Because(format, args...)}
}

// Decide chooses the next step, and so every write to Azure. It is not called for a vault that
// is detached or abandoned.
func Decide(g Goal, v View) Step {
	switch {
	case v.Recovering && v.Deleted == nil:
		return stop(Reconciling, "Azure is recovering vault %s.", g.ID.Name)
	case g.Deleting:
		return decideDeletion(g, v)
	case g.ObserveOnly && v.Live == nil:
		return stop(AzureResourceNotFound, "Vault %s is not live, and the reconcile policy is skip.", g.ID.Name)
	case g.ObserveOnly:
		return stop(Succeeded, "Vault %s exists. The reconcile policy is skip, so it is left as it is.", g.ID.Name)
	case v.NoGroup:
		return stop(ResourceGroupNotFound, "Resource group %q does not exist in subscription %s. Create it, or correct the owner or the credential.",
			g.ID.Group, g.ID.Subscription)
	case v.Live != nil:
		return decideLive(g, v)
	case v.Deleted != nil:
		return decideDeleted(g, *v.Deleted)
	case v.CannotReadDeleted && (v.NameTaken || g.mode() == v1alpha1.CreateModeRecover):
		return decideUnreadable(g, v)
	case g.mode() == v1alpha1.CreateModeRecover:
		return nothingDeleted(g)
	case v.NameTaken:
		return nameInUse(g)
	case g.NullField != "":
		return stop(SettingsRejected, "Vault %s was not created, since the applied manifest has a null for %s. Give it a value, or remove the key.", g.ID.Name, g.NullField)
	default:
		return Step{Action: Create, Settings: g.settingsFor(nil)}
	}
}

func decideDeletion(g Goal, v View) Step {
	switch {
	case v.Live == nil || g.ownership(v.Live.Tags) != ours:
		return stop(Succeeded, "No live vault belongs to this object.")
	case !g.created(v.Live.Tags) && !g.DeleteAdopted:
		return stop(Succeeded, "Vault %s is left in Azure, since nothing proves that this object created it.", g.ID.Name)
	case tag(v.Live.Tags, disposableTag) != "true" || g.disposable(v.Live.Tags):
		return Step{Action: Delete}
	case v.Updated:
		return stop(SettingsRejected, "Vault %s was not deleted, since Azure keeps its tag %s, which would allow a purge. Look for an Azure Policy that adds it.",
			g.ID.Name, disposableTag)
	default:
		// The tag is out of date, and on the deleted vault it would allow a purge.
		return Step{Action: Update, Settings: settingsOf(v.Live).withTags(withoutTag(v.Live.Tags, disposableTag))}
	}
}

func decideLive(g Goal, v View) Step {
	ownership := g.ownership(v.Live.Tags)
	if ownership < adoptable {
		return notOurs(g, v.Live.Tags)
	}
	if location := CanonicalLocation(valueOf(v.Live.Location)); location != g.Location {
		return stop(ImmutableField, "spec.location is %s, but vault %s is in %s and Azure cannot move it. Use another azureName, or that location.",
			g.Location, g.ID.Name, location)
	}
	if state := valueOf(v.Live.Properties.ProvisioningState); state == armkeyvault.VaultProvisioningStateRegisteringDNS {
		return stop(Reconciling, "Azure is registering vault %s in DNS.", g.ID.Name)
	}
	want := g.settingsFor(v.Live)
	drift := want.differences(settingsOf(v.Live), v.PolicyTags)
	immutableMismatches := g.unchangeable(v.Live.Properties)
	switch {
	// A vault that is already ours still receives every other change. A vault that can never match the
	// spec is not adopted.
	case len(immutableMismatches) > 0 && (len(drift) == 0 || ownership != ours):
		return stop(ImmutableField, "Azure cannot change this on vault %s: %s. Make the spec agree.", g.ID.Name, strings.Join(immutableMismatches, "; "))
	case g.NullPolicyField != "" && slices.Contains(drift, "spec.properties.accessPolicies"):
		return stop(SettingsRejected, "Vault %s was not updated, since the applied manifest has a null for %s. Give it a value, or remove the key.", g.ID.Name, g.NullPolicyField)
	case len(drift) > 0 && v.Updated:
		return stop(SettingsRejected, "Azure accepted an update of vault %s, but did not apply %s. Look for an Azure Policy that overrides the spec.",
			g.ID.Name, strings.Join(drift, ", "))
	case len(drift) > 0:
		return Step{Action: Update, Settings: want}
	case g.FirewallWarning(want) != "" && g.Properties.NetworkACLs.DefaultAction == "":
		return stop(FirewallOpen, "Vault %s is open to every address, so its firewall rules restrict nothing. Set spec.properties.networkAcls.defaultAction to Deny, or to Allow.", g.ID.Name)
	default:
		warnings := strings.TrimSpace(g.FirewallWarning(want) + " " + g.policyWarning(want))
		return stop(Succeeded, "%s", strings.TrimSpace("Vault "+g.ID.Name+" matches the spec. "+warnings))
	}
}

func decideDeleted(g Goal, d Deleted) Step {
	switch {
	case d.Purging:
		return stop(Purging, "Azure is purging deleted vault %s, which can take minutes.", g.ID.Name)
	case g.mode() == v1alpha1.CreateModeDefault:
		return stop(SoftDeleted, "Vault %s was deleted from %s, and its name is held until %s. Set createMode to createOrRecover, or use another azureName.",
			g.ID.Name, d.place(), timestamp(d.ExpiresAt))
	case g.wouldPurge():
		if unmet := unmetGuards(g, d); len(unmet) > 0 {
			return stop(PurgeRefused, "Deleted vault %s was not purged. %s", g.ID.Name, strings.Join(unmet, " "))
		}
		return Step{Action: Purge}
	case !d.wasAt(g):
		return stop(DeletedElsewhere, "Vault %s was deleted from %s, and cannot be recovered into %s. Recover it there, or use another azureName.",
			g.ID.Name, d.place(), place(g.ID, g.Location))
	case g.ownership(d.Tags) < recoverable:
		return notOurs(g, d.Tags)
	default:
		// Azure is said to ignore the request's settings. If it did take its tags, they must claim nothing.
		return Step{Action: Recover, Settings: g.settingsFor(nil).withTags(d.Tags)}
	}
}

// unmetGuards returns a sentence for each reason not to purge.
func unmetGuards(g Goal, d Deleted) (unmet []string) {
	if !g.AllowPurge {
		unmet = append(unmet, fmt.Sprintf("Guard 1: the Namespace lacks the label %s=true.", v1alpha1.LabelAllowPurge))
	}
	if !d.wasAt(g) {
		unmet = append(unmet, fmt.Sprintf("Guard 2: it was in %s, not in %s.", d.place(), place(g.ID, g.Location)))
	}
	disposable := g.ownership(d.Tags) >= adoptable && createdByOwner(d.Tags) && tag(d.Tags, disposableTag) == "true"
	confirmed, err := time.Parse(time.RFC3339, strings.TrimSpace(g.ConfirmPurge))
	switch {
	case g.ownership(d.Tags) < recoverable:
		unmet = append(unmet, "Guard 3: "+notOurs(g, d.Tags).Ready.Message)
	case !disposable && (err != nil || confirmed.Unix() != d.DeletedAt.Unix()):
		unmet = append(unmet, fmt.Sprintf("Guard 3: its tags do not prove that it was created here and is disposable. To destroy it and its secrets for good, set the annotation %s=%s.",
			v1alpha1.AnnotationConfirmPurge, timestamp(d.DeletedAt)))
	}
	if d.Protected {
		unmet = append(unmet, fmt.Sprintf("Guard 4: it has purge protection until its scheduledPurgeDate, %s.", timestamp(d.ExpiresAt)))
	}
	return unmet
}

// decideUnreadable handles a name that a deleted vault may hold, when the identity cannot read deleted vaults.
func decideUnreadable(g Goal, v View) Step {
	const grant = "Grant it Microsoft.KeyVault/locations/deletedVaults/read on the subscription."
	switch {
	case g.wouldPurge():
		return stop(PurgeRefused, "The name %s is taken, and nothing was purged. Guard 2: the identity cannot read deleted vaults. %s", g.ID.Name, grant)
	// Tenants can forge EverOwned, so a vault whose tags cannot be read counts at best as untagged.
	case !g.EverOwned || g.ownership(nil) < recoverable || g.mode() == v1alpha1.CreateModeDefault:
		return stop(DeletedVaultsUnreadable, "A deleted vault may hold the name %s, but the identity cannot read deleted vaults. %s", g.ID.Name, grant)
	case !v.RecoveryRefused:
		return Step{Action: Recover, Settings: g.settingsFor(nil).withTags(g.tagsFor(nil))}
	case v.NameTaken:
		return nameInUse(g)
	default:
		return nothingDeleted(g)
	}
}

func notOurs(g Goal, tags map[string]*string) Step {
	owner := tag(tags, ownerTag)
	if owner == "" {
		needs := "the annotation " + v1alpha1.AnnotationAdopt + "=true"
		if g.ownership(tags) == untouchable {
			needs += " and, with a global or shared credential, a Namespace labelled " + v1alpha1.LabelAllowAdopt + "=true"
		}
		return stop(AdoptionRefused, "Vault %s has no %s tag, so another tool may manage it. Changing it needs %s.", g.ID.Name, ownerTag, needs)
	}
	var rebuilt string
	cluster, object, _ := strings.Cut(owner, "/")
	if _, ourObject, _ := strings.Cut(g.Owner, "/"); object == ourObject {
		rebuilt = fmt.Sprintf(" If this cluster replaces that one, run the reconciler with %q instead.", "--cluster-name="+cluster)
	}
	return stop(OwnedByAnother, "Vault %s is tagged for %q, not %q. Use another azureName or, on a new object in a Namespace labelled %s=true, the annotation %s=true.%s",
		g.ID.Name, owner, g.Owner, v1alpha1.LabelAllowAdopt, v1alpha1.AnnotationTakeOver, rebuilt)
}

func nothingDeleted(g Goal) Step {
	return stop(NothingToRecover, "There is no deleted vault %s in %s. Set createMode to createOrRecover to create an empty one.", g.ID.Name, g.Location)
}

func nameInUse(g Goal) Step {
	return stop(NameUnavailable, "Azure reports a conflict over the name %s, but shows no such vault here. If this lasts, the name is taken elsewhere: use another azureName.",
		g.ID.Name)
}

func (d Deleted) wasAt(g Goal) bool { return d.ID.Is(g.ID) && d.Location == g.Location }
func (d Deleted) place() string     { return place(d.ID, d.Location) }

func place(id ID, location string) string {
	return fmt.Sprintf("resource group %q (%s)", id.Group, location)
}

func timestamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
