package object

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/internal/azurecert"
)

// retryInterval is how long a temporary problem is remembered. Without it, each waiting
// request would run into the same time-out in turn.
const retryInterval = 10 * time.Second

// certificate is a Secret's client certificate, which can take seconds to open.
type certificate struct {
	open func() (azurecert.Certificate, error) // nil if there is to be no further attempt
	last atomic.Pointer[attempt]               // the latest that has ended

	mu      sync.Mutex    // guards opening
	opening chan struct{} // closed when the attempt under way ends, or nil
}

type attempt struct {
	azurecert.Certificate
	err     error
	endedAt time.Time
}

func (a *attempt) isTemporary() bool { return errors.Is(a.err, azurecert.ErrTemporary) }

func (c *certificate) isFinal() bool {
	last := c.last.Load()
	return c.open == nil || last != nil && !last.isTemporary()
}

func (s *Secret) newCertificate() *certificate {
	return &certificate{open: func() (azurecert.Certificate, error) {
		// Not s.text: PKCS#12 is binary, and may end in a byte that looks like a space.
		return azurecert.Parse(context.Background(), s.namespace, []byte(s.raw(keyCertificate)), s.text(keyCertificatePassword))
	}}
}

// OpenCertificate waits until the Secret's certificate, if it has one, is open or has failed to open.
// The error is ctx's, and the work goes on for later callers.
func (s *Secret) OpenCertificate(ctx context.Context) error {
	if c := s.certificate; c != nil && !c.isFinal() {
		if ended := c.start(); ended != nil {
			select {
			case <-ended:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

// start returns the end of an attempt, which it starts if need be, or nil if the last one still holds.
func (c *certificate) start() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.last.Load()
	if c.opening == nil && !c.isFinal() && (last == nil || time.Since(last.endedAt) >= retryInterval) {
		c.opening = make(chan struct{})
		go func() {
			cert, err := c.open()
			c.mu.Lock()
			defer c.mu.Unlock()
			c.last.Store(&attempt{cert, err, time.Now()})
			close(c.opening)
			c.opening = nil
		}()
	}
	return c.opening
}

// withCertificate returns c, with the certificate if that is its method. It waits as OpenCertificate does.
func (s *Secret) withCertificate(ctx context.Context, c *AzureSecret, problems Problems) (*AzureSecret, Problems) {
	if c == nil || c.Method != brokerv1.Method_METHOD_CLIENT_CERTIFICATE {
		return c, problems
	}
	last := &attempt{err: fmt.Errorf("is still being opened: %w", azurecert.ErrTemporary)}
	if s.certificate == nil { // The Secret is past a limit.
		last.err = errors.New("was not kept")
	} else if s.OpenCertificate(ctx) == nil {
		last = s.certificate.last.Load()
	}
	if last.err != nil {
		return c, append(slices.Clip(problems), Problem{Field: keyCertificate, Message: last.err.Error(), Temporary: last.isTemporary()})
	}
	whole := *c
	whole.Material, whole.NotAfter = last.PEM, last.NotAfter
	return &whole, problems
}

// HasUnopenedCertificate reports whether OpenCertificate may have to wait. o may be nil, or of any kind.
func (o *Object) HasUnopenedCertificate() bool {
	return o != nil && o.Secret != nil && o.Secret.certificate != nil && !o.Secret.certificate.isFinal()
}

// WithoutOpening returns o, or a copy if its certificate is unopened. The copy has the result
// of the last attempt or, if there was none, an empty certificate. It must not serve a token.
func (o *Object) WithoutOpening() *Object {
	if !o.HasUnopenedCertificate() {
		return o
	}
	empty := new(certificate)
	empty.last.Store(cmp.Or(o.Secret.certificate.last.Load(), new(attempt)))
	copied := *o
	copied.Secret = &Secret{namespace: o.Secret.namespace, keys: o.Secret.keys, values: o.Secret.values, certificate: empty}
	return &copied
}
