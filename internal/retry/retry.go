// Package retry helps a caller decide when to call again.
package retry

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// Backoff yields delays that double from Min to Max.
type Backoff struct {
	Min, Max time.Duration

	step time.Duration
}

// Next returns a delay of at least atLeast. It adds jitter, so that callers who failed
// together do not retry together.
func (b *Backoff) Next(atLeast time.Duration) time.Duration {
	b.step = min(max(2*b.step, b.Min), b.Max)
	delay := max(b.step, min(atLeast, time.Hour))
	return delay + rand.N(delay/4)
}

// Reset makes the next delay the shortest again.
func (b *Backoff) Reset() { b.step = 0 }

// Sleep waits for d. It returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// Details returns the reason in a gRPC error, and how long the broker asked the caller to
// wait. Each is zero if the error does not have it.
func Details(err error) (reason brokerv1.Reason, retryAfter time.Duration) {
	for _, detail := range status.Convert(err).Details() {
		switch detail := detail.(type) {
		case *errdetails.ErrorInfo:
			if detail.GetDomain() == brokerv1.ErrorDomain {
				reason = brokerv1.Reason(detail.GetReason())
			}
		case *errdetails.RetryInfo:
			retryAfter = max(0, detail.GetRetryDelay().AsDuration())
		}
	}
	return reason, retryAfter
}

// IsTemporary reports whether a refusal with this code may end by itself.
func IsTemporary(code codes.Code) bool {
	return code == codes.Unavailable || code == codes.ResourceExhausted || code == codes.Internal
}
