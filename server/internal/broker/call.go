package broker

import (
	"context"
	"crypto/x509"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// Caller is who made a request, as a transport found out.
type Caller struct {
	Name, Address string
	// LimitName is the name under which its limits are counted, from Resolver.LimitName.
	LimitName string
	// Access is the way in, which decides the grants that count.
	Access resolver.Access
	// Expires is when the caller's certificate does, or zero.
	Expires time.Time
	// Verify, if set, returns a refusal if the caller's proof of its name does not hold now. It may
	// ask the API server.
	Verify func(context.Context) error
	// Pod is the pod that the caller's token is bound to, and Serial is that of its enrolled
	// certificate. They only go into the audit line.
	Pod, Serial string
}

// authenticate runs for every call, since a connection can outlive its certificate.
func (c *Caller) authenticate(ctx context.Context) error {
	if !c.Expires.IsZero() && !time.Now().Before(c.Expires) {
		return refusal.New(brokerv1.ReasonUnauthenticated, "",
			"the client certificate of %s expired at %s: renew it, and connect again", c.Name, c.Expires.UTC().Format(time.RFC3339))
	}
	if c.Verify != nil {
		return c.Verify(ctx)
	}
	return nil
}

// Call is one request.
type Call struct {
	Method  Method
	Caller  *Caller
	Target  *brokerv1.Target
	Options *brokerv1.TokenOptions
	// Parse is for a wire that names a credential in its own terms. Target then has only the
	// namespace. By default, Target and Options are parsed.
	Parse func(*resolver.Resolver) (resolver.Request, error)
	// Certificate is what an enrollment gave, for its audit line.
	Certificate *x509.Certificate

	// Each of these is set by a step.
	resolver *resolver.Resolver
	request  resolver.Request
	plan     *plan.Plan
	identity *brokerv1.Identity
	token    cache.Result
}

// Failure is why a call failed. Its RequestID is in the audit log too.
type Failure struct {
	Refusal   *refusal.Error
	RequestID string
}

func (f *Failure) Error() string { return f.Refusal.Error() }

func (f *Failure) Unwrap() error { return f.Refusal }
