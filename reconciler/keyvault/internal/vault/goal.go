package vault

import (
	"cmp"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// A Goal is everything in Kubernetes that affects one vault.
type Goal struct {
	ID          ID
	Location    string // canonical
	Tags        map[string]string
	Properties  v1alpha1.KeyVaultProperties
	TenantID    string // the credential's
	Owner       string // the value of ownerTag that stands for this object
	FormerOwner string // what it was in a cluster with no name; empty if that does not count
	NullField   string // one that limits access, and was null in the manifest
	// NullPolicyField is the same, for a field of an access policy.
	NullPolicyField string

	EverOwned   bool // the object has been seen to own the live vault
	ObserveOnly bool
	Deleting    bool

	SharedCredential bool // other namespaces can use it too
	AllowAdopt       bool
	AllowPurge       bool
	Adopt            bool
	TakeOver         bool
	DeleteAdopted    bool // the policy manage is written out
	ConfirmPurge     string
}

func (g Goal) mode() v1alpha1.CreateMode {
	if g.Properties.CreateMode == v1alpha1.CreateModePurgeThenCreate {
		return v1alpha1.CreateModeCreateOrPurge
	}
	return cmp.Or(g.Properties.CreateMode, v1alpha1.CreateModeDefault)
}

// wouldPurge reports whether a deleted vault is a predecessor to be purged. One
// that this object has owned was deleted by someone else, and is recovered.
func (g Goal) wouldPurge() bool {
	return g.mode() == v1alpha1.CreateModeCreateOrPurge && !g.EverOwned
}

// An ID locates a vault in Azure.
type ID struct{ Subscription, Group, Name string }

// ParseID returns the zero ID for anything but a vault's ID.
func ParseID(s string) ID {
	id, err := arm.ParseResourceID(s)
	if err != nil || !strings.EqualFold(id.ResourceType.String(), "Microsoft.KeyVault/vaults") {
		return ID{}
	}
	return ID{id.SubscriptionID, id.ResourceGroupName, id.Name}
}

func (id ID) String() string {
	return "/subscriptions/" + id.Subscription + "/resourceGroups/" + id.Group + "/providers/Microsoft.KeyVault/vaults/" + id.Name
}

// Is compares IDs as Azure does, without regard to case.
func (id ID) Is(other ID) bool { return id.Key() == other.Key() }

// Key is the same for each spelling of an ID.
func (id ID) Key() string { return strings.ToLower(id.String()) }

// CanonicalLocation turns "West US" into "westus".
func CanonicalLocation(location string) string {
	return strings.ToLower(strings.ReplaceAll(location, " ", ""))
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
