package object

import (
	"hash/fnv"
	"math/rand/v2"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// stopBits are the low bits of a Life, which count the times that this process has seen the object
// disabled. The other bits come from its UID, so every replica has the same.
const stopBits = 16

// SameUID reports whether two Lives, perhaps from different replicas, are of one object.
func SameUID(a, b uint64) bool { return a>>stopBits == b>>stopBits }

func firstLife(uid types.UID) uint64 {
	if uid == "" {
		return 0
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(uid)) // It never fails.
	return hash.Sum64() << stopBits
}

// Follow makes o the next version of old, which is what had o's key until now, or nil. An object
// with no UID is taken to be the same as old. Call it before o is published.
func (o *Object) Follow(old *Object) {
	if old != nil && o.Secret.hasDataOf(old.Secret) {
		o.Secret = old.Secret // so that its certificate is not opened again
	}
	if old == nil && o.Life == 0 {
		o.Life = rand.Uint64() << stopBits
	}
	if old == nil || o.Life != 0 && !SameUID(o.Life, old.Life) {
		return
	}
	o.Life, o.Revision = old.Life, old.Revision
	if o.Disabled && !old.Disabled {
		o.Life++
	}
	if o.Secret != old.Secret || !slices.Equal(o.Problems, old.Problems) ||
		!reflect.DeepEqual(o.Identity, old.Identity) || !reflect.DeepEqual(o.AzureIdentity, old.AzureIdentity) {
		o.Revision++
	}
}
