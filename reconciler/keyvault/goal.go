package keyvault

import (
	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// A goal is everything in Kubernetes that affects one vault.
type goal struct {
	id            vaultID
	location      string // canonical
	tags          map[string]string
	properties    v1alpha1.KeyVaultProperties
	explicitFalse switches // read only if needsExplicitFalse
	tenantID      string   // the credential's
	owner         string   // the value of ownerTag that stands for this object
	formerOwner   string   // what it was in a cluster with no name; empty if that does not count
	nullField     string   // one that limits access, and was null in the manifest

	everOwned   bool // the object has been seen to own the live vault
	observeOnly bool
	deleting    bool

	sharedCredential bool // other namespaces can use it too
	allowAdopt       bool
	allowPurge       bool
	adopt            bool
	takeOver         bool
	deleteAdopted    bool // the policy manage is written out
	confirmPurge     string
}

func (g goal) mode() v1alpha1.CreateMode {
	if g.properties.CreateMode == v1alpha1.CreateModePurgeThenCreate {
		return v1alpha1.CreateModeCreateOrPurge
	}
	return cmp.Or(g.properties.CreateMode, v1alpha1.CreateModeDefault)
}

// wouldPurge reports whether a deleted vault is a predecessor to be purged. One
// that this object has owned was deleted by someone else, and is recovered.
func (g goal) wouldPurge() bool {
	return g.mode() == v1alpha1.CreateModeCreateOrPurge && !g.everOwned
}

type vaultID struct{ subscription, group, name string }

// parseVaultID returns the zero vaultID for anything else than a vault's ID.
func parseVaultID(s string) vaultID {
	id, err := arm.ParseResourceID(s)
	if err != nil || !strings.EqualFold(id.ResourceType.String(), "Microsoft.KeyVault/vaults") {
		return vaultID{}
	}
	return vaultID{id.SubscriptionID, id.ResourceGroupName, id.Name}
}

func (id vaultID) String() string {
	return "/subscriptions/" + id.subscription + "/resourceGroups/" + id.group + "/providers/Microsoft.KeyVault/vaults/" + id.name
}

func (id vaultID) is(other vaultID) bool { return strings.EqualFold(id.String(), other.String()) }

// canonicalLocation turns "West US" into "westus".
func canonicalLocation(location string) string {
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
