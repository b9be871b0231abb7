package inventory

import (
	"context"
	"slices"
	"time"

	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// How long a list waits for the certificates of one namespace, and of all.
const maxWait, maxTotalWait = time.Second, 2 * time.Second

var (
	// opening gives each namespace one goroutine, which ends with the certificates that it was given.
	opening = limit.NewSemaphore(1)
	// turns is how many certificates are opened at once.
	turns = limit.NewSemaphore(4)
)

// impatientView waits only briefly for a certificate, since a tenant controls how long opening it
// takes. That goes on in the background, for a later list.
type impatientView struct {
	catalog.View
	waited time.Duration
}

func (v *impatientView) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	o, err := v.View.Get(ctx, key)
	if o.HasUnopenedCertificate() {
		o = v.open(ctx, o)[0]
	}
	return o, err
}

func (v *impatientView) Find(ctx context.Context, q object.Query) ([]*object.Object, error) {
	found, err := v.View.Find(ctx, q)
	if slices.ContainsFunc(found, (*object.Object).HasUnopenedCertificate) {
		found = v.open(ctx, found...)
	}
	return found, err
}

// open returns the Secrets of one namespace, in a form that does not block.
func (v *impatientView) open(ctx context.Context, secrets ...*object.Object) (opened []*object.Object) {
	if release, ok := opening.TryAcquire(secrets[0].Key.Namespace); ok {
		started, done := time.Now(), make(chan struct{})
		go func() {
			defer close(done)
			defer release()
			openInTurn(context.WithoutCancel(ctx), secrets)
		}()
		select {
		case <-done:
		case <-ctx.Done():
		case <-time.After(min(maxWait, maxTotalWait-v.waited)):
		}
		v.waited += time.Since(started)
	}
	for _, o := range secrets {
		opened = append(opened, o.WithoutOpening())
	}
	return opened
}

func openInTurn(ctx context.Context, secrets []*object.Object) {
	for _, o := range secrets {
		if o.HasUnopenedCertificate() {
			release, _ := turns.Acquire(ctx, "") // ctx never ends.
			_ = o.Secret.OpenCertificate(ctx)
			release()
		}
	}
}
