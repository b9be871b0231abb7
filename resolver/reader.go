package resolver

import (
	"context"
	"time"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Kinds says which objects a Reader reads.
type Kinds = object.Kinds

// DefaultMaxStaleness is how long a Reader that has lost its source keeps serving
// what it last saw.
const DefaultMaxStaleness = 15 * time.Minute

// Reader is where objects come from. The two implementations are the packages
// kube and folder; it cannot be implemented elsewhere. Its errors are refusals.
type Reader interface {
	// View returns the objects, or NOT_SYNCED before the first load and past the
	// staleness limit. It does not block unless consistent is set, which asks for
	// the source itself and not a copy.
	View(ctx context.Context, consistent bool) (catalog.View, error)

	// Watchers is notified of every change, and when the Reader becomes stale.
	Watchers() *catalog.Watchers

	// Kinds returns the kinds that are read.
	Kinds() Kinds

	// Staleness returns how long the source has been unreachable, or 0.
	Staleness() time.Duration

	// ServiceAccountToken returns a JWT of a tenant's ServiceAccount. The reason is
	// CREDENTIAL_NOT_FOUND if there is no such account, CREDENTIAL_INVALID if the
	// broker may not ask for it, and NOT_SYNCED for a temporary failure.
	ServiceAccountToken(ctx context.Context, f *plan.Federation) (secret.Value, error)

	// Issuer returns the issuer of such a token without creating one, or "".
	Issuer(ctx context.Context, f *plan.Federation) string
}
