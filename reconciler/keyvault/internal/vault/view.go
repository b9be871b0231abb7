package vault

import (
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"
)

// A View is what Azure has shown during one reconcile. There is none if a read failed.
type View struct {
	Live              *armkeyvault.Vault // with Properties
	Deleted           *Deleted
	NoGroup           bool
	CannotReadDeleted bool // the identity may not read deleted vaults

	Recovering      bool     // a recovery was started, and Live does not show it yet
	NameTaken       bool     // a create has just met a conflict
	RecoveryRefused bool     // Azure has just found nothing to recover
	Updated         bool     // Live is the reply to an update
	PolicyTags      []string // tags that Azure adds to whatever is written, by policy
}

// Deleted is the record of a soft-deleted vault.
type Deleted struct {
	ID        ID
	Location  string // canonical
	Tags      map[string]*string
	Protected bool
	DeletedAt time.Time
	ExpiresAt time.Time // when Azure will purge it
	Purging   bool      // at our request
}

// NewDeleted converts ARM's record, which may be nil.
func NewDeleted(record *armkeyvault.DeletedVaultProperties) *Deleted {
	p := valueOf(record)
	return &Deleted{
		ID:        ParseID(valueOf(p.VaultID)),
		Location:  CanonicalLocation(valueOf(p.Location)),
		Tags:      p.Tags,
		Protected: valueOf(p.PurgeProtectionEnabled),
		DeletedAt: valueOf(p.DeletionDate),
		ExpiresAt: valueOf(p.ScheduledPurgeDate),
	}
}
