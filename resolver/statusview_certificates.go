package resolver

import (
	"context"
	"slices"
	"time"

	"github.com/credbroker/credbroker/internal/statusview"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// maxCertificateWait is how long one list waits for certificates, in all.
const maxCertificateWait = 2 * time.Second

// nonOpeningView returns Secrets whose certificates are not opened when they are read, since a
// tenant controls how long opening takes. An Opener opens them, and the view waits for it briefly.
type nonOpeningView struct {
	catalog.View
	opener *statusview.Opener
	waited time.Duration
}

func (v *nonOpeningView) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	o, err := v.View.Get(ctx, key)
	if o.HasUnopenedCertificate() {
		v.open(ctx, key.Namespace, o)
	}
	return o.WithoutOpening(), err
}

func (v *nonOpeningView) Find(ctx context.Context, key object.Query) ([]*object.Object, error) {
	found, err := v.View.Find(ctx, key)
	if !slices.ContainsFunc(found, (*object.Object).HasUnopenedCertificate) {
		return found, err
	}
	v.open(ctx, found[0].Key.Namespace, found...) // Secrets are indexed by namespace.
	found = slices.Clone(found)
	for i, o := range found {
		found[i] = o.WithoutOpening()
	}
	return found, err
}

func (v *nonOpeningView) open(ctx context.Context, namespace string, secrets ...*object.Object) {
	var unopened []statusview.Certificate
	for _, o := range secrets {
		if o.HasUnopenedCertificate() {
			unopened = append(unopened, o.Secret)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, maxCertificateWait-v.waited)
	defer cancel()
	started := time.Now()
	v.opener.Open(ctx, namespace, unopened)
	v.waited += time.Since(started)
}
