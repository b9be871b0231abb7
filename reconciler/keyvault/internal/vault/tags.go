package vault

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// The tags that the reconciler keeps on a vault. They outlive the object, and
// Azure keeps them on the deleted vault's record.
const (
	ownerTag      = "credbroker.dev-owner"
	creatorTag    = "credbroker.dev-creator" // the owner that created it; only a create sets it
	disposableTag = "credbroker.dev-disposable"
)

func reservedTag(name string) bool {
	return strings.EqualFold(name, ownerTag) || strings.EqualFold(name, creatorTag) || strings.EqualFold(name, disposableTag)
}

// UnnamedCluster is in the owner tags that were written before each cluster had a name of its own.
const UnnamedCluster = "default"

// Owner returns the value of ownerTag for an object. One that is too long for
// Azure ends in a digest, so that it still stands for a single object.
func Owner(cluster, namespace, name string) string {
	const limit, digest = 256, 32
	owner := cluster + "/" + namespace + "/" + name
	if len(owner) <= limit {
		return owner
	}
	sum := sha256.Sum256([]byte(owner))
	return fmt.Sprintf("%s#%x", owner[:limit-digest-1], sum[:digest/2])
}

// An ownership is what a vault's tags let an object do with it. Each allows more than the one before.
type ownership int

const (
	untouchable ownership = iota
	recoverable           // recover it, or purge it with a confirmation
	adoptable             // change it, which makes it ours
	ours
)

// ownership never relies on EverOwned alone: tenants can write that annotation.
func (g Goal) ownership(tags map[string]*string) ownership {
	switch owner := tag(tags, ownerTag); {
	case owner == "" && g.SharedCredential && !g.AllowAdopt:
		return untouchable
	case owner == "" && g.Adopt:
		return adoptable
	case owner == "":
		return recoverable
	case owner == g.Owner, owner == g.FormerOwner && g.EverOwned:
		return ours
	case g.TakeOver && g.AllowAdopt && !g.EverOwned:
		return adoptable
	case owner == g.FormerOwner:
		return recoverable
	default:
		return untouchable
	}
}

// createdByOwner reports whether the tags prove that the vault's present owner created it.
func createdByOwner(tags map[string]*string) bool {
	return tag(tags, creatorTag) != "" && tag(tags, creatorTag) == tag(tags, ownerTag)
}

// created reports whether the tags prove that this object, in this cluster, created the vault.
func (g Goal) created(tags map[string]*string) bool { return tag(tags, creatorTag) == g.Owner }

// Origin says how the object came to own a vault with these tags. It is empty if the object does not own it.
func (g Goal) Origin(tags map[string]*string) v1alpha1.KeyVaultOrigin {
	switch {
	case g.ownership(tags) != ours:
		return ""
	case g.created(tags):
		return v1alpha1.OriginCreated
	default:
		return v1alpha1.OriginAdopted
	}
}

// HasFormerOwner reports whether the tags name this object in a cluster with no name.
func (g Goal) HasFormerOwner(tags map[string]*string) bool {
	return g.FormerOwner != "" && tag(tags, ownerTag) == g.FormerOwner
}

// disposable reports whether a vault with these tags should have disposableTag.
func (g Goal) disposable(tags map[string]*string) bool {
	return g.created(tags) && g.mode() == v1alpha1.CreateModeCreateOrPurge && g.AllowPurge
}

// tagsFor returns the tags that a vault should have, given those that it has.
func (g Goal) tagsFor(has map[string]*string) map[string]*string {
	tags := map[string]*string{ownerTag: &g.Owner}
	for name, value := range g.Tags {
		// Admission refuses the reserved names, but not with spaces around them, which Azure may trim.
		if !reservedTag(strings.TrimSpace(name)) {
			tags[name] = &value
		}
	}
	for name, value := range withoutTag(has, disposableTag) {
		if !hasTag(tags, name) && (!g.created(has) || reservedTag(name)) {
			tags[name] = value
		}
	}
	if g.disposable(has) {
		tags[disposableTag] = new("true")
	}
	return tags
}

// tag returns a tag's value. Azure ignores the case of a tag's name.
func tag(tags map[string]*string, name string) string {
	for key, value := range tags {
		if strings.EqualFold(key, name) {
			return valueOf(value)
		}
	}
	return ""
}

func withoutTag(tags map[string]*string, name string) map[string]*string {
	tags = maps.Clone(tags)
	maps.DeleteFunc(tags, func(key string, _ *string) bool { return strings.EqualFold(key, name) })
	return tags
}
