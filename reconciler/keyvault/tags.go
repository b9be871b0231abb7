package keyvault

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

// unnamedCluster is in the owner tags that were written before each cluster had a name of its own.
const unnamedCluster = "default"

// ownerOf returns the value of ownerTag for an object. One that is too long for
// Azure ends in a digest, so that it still stands for a single object.
func ownerOf(cluster, namespace, name string) string {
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

// ownership never relies on everOwned alone: tenants can write that annotation.
func (g goal) ownership(tags map[string]*string) ownership {
	switch owner := tag(tags, ownerTag); {
	case owner == "" && g.sharedCredential && !g.allowAdopt:
		return untouchable
	case owner == "" && g.adopt:
		return adoptable
	case owner == "":
		return recoverable
	case owner == g.owner, owner == g.formerOwner && g.everOwned:
		return ours
	case g.takeOver && g.allowAdopt && !g.everOwned:
		return adoptable
	case owner == g.formerOwner:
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
func (g goal) created(tags map[string]*string) bool { return tag(tags, creatorTag) == g.owner }

// disposable reports whether a vault with these tags should have disposableTag.
func (g goal) disposable(tags map[string]*string) bool {
	return g.created(tags) && g.mode() == v1alpha1.CreateModeCreateOrPurge && g.allowPurge
}

// tagsFor returns the tags that a vault should have, given those that it has.
func (g goal) tagsFor(has map[string]*string) map[string]*string {
	tags := map[string]*string{ownerTag: &g.owner}
	for name, value := range g.tags {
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
