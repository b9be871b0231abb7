package enroll

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/internal/retry"
)

const (
	minRetryDelay, maxRetryDelay = 100 * time.Millisecond, 10 * time.Second
	// maxEarlyRenewalDelay spaces out enrollments if the broker rejects every new certificate.
	maxEarlyRenewalDelay = time.Minute
	failureLogInterval   = time.Minute
)

// attempts yields the result of one enrollment after another, with a backoff, until ctx ends.
func (e *Enroller) attempts(ctx context.Context) iter.Seq2[*Certificate, error] {
	return func(yield func(*Certificate, error) bool) {
		for backoff := (retry.Backoff{Min: minRetryDelay, Max: maxRetryDelay}); ; {
			certificate, err := e.enroll(ctx)
			if _, retryAfter := retry.Details(err); !yield(certificate, err) || !retry.Sleep(ctx, backoff.Next(retryAfter)) {
				return
			}
		}
	}
}

// Once returns a certificate. It retries temporary failures until ctx ends, and then returns the
// last one.
func (e *Enroller) Once(ctx context.Context) (certificate *Certificate, err error) {
	for certificate, err = range e.attempts(ctx) {
		if err == nil || !IsTemporary(err) {
			break
		}
	}
	return certificate, err
}

// IsTemporary reports whether an enrollment failed without being refused.
func IsTemporary(err error) bool {
	st, fromCall := status.FromError(err)
	return !fromCall || retry.IsTemporary(st.Code()) || st.Code() == codes.DeadlineExceeded || st.Code() == codes.Canceled
}

// Run enrolls and renews until ctx ends, and gives each certificate to install. It retries every
// failure, a refusal too, since a grant or a token can be fixed while it runs.
func (e *Enroller) Run(ctx context.Context, install func(*Certificate) error) {
	var certificate *Certificate
	earlyBackoff := retry.Backoff{Min: minRetryDelay, Max: maxEarlyRenewalDelay}
	for {
		certificate = e.renew(ctx, certificate, install)
		if certificate == nil {
			return
		}
		select {
		case <-e.renewEarly: // That request was about the previous certificate.
		default:
		}
		renewAt := time.Now().Add(certificate.renewalDelay())
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Until(renewAt)):
			earlyBackoff.Reset()
		case <-e.renewEarly:
			e.config.Logger.Warn("the broker rejected the certificate, enrolling again")
			retry.Sleep(ctx, min(time.Until(renewAt), earlyBackoff.Next(0)))
		}
	}
}

// RenewEarly makes Run replace a certificate that the broker has rejected. It does not block.
func (e *Enroller) RenewEarly() {
	select {
	case e.renewEarly <- struct{}{}:
	default:
	}
}

// Err returns the error of Run's last attempt, or nil.
func (e *Enroller) Err() error {
	if err := e.lastErr.Load(); err != nil {
		return *err
	}
	return nil
}

// renew retries until a new certificate is installed. It returns nil if ctx ends first.
func (e *Enroller) renew(ctx context.Context, current *Certificate, install func(*Certificate) error) *Certificate {
	logging := rate.Sometimes{Interval: failureLogInterval}
	for certificate, err := range e.attempts(ctx) {
		if ctx.Err() != nil {
			break
		}
		if err == nil {
			if err = install(certificate); err != nil {
				err = fmt.Errorf("installing the certificate: %w", err)
			}
		}
		e.lastErr.Store(&err)
		if err == nil {
			e.config.Logger.Info("enrolled", "caller", certificate.Caller, "expires_at", certificate.TLS.Leaf.NotAfter)
			return certificate
		}
		logging.Do(func() { e.logFailure(ctx, current, err) })
	}
	return nil
}

func (e *Enroller) logFailure(ctx context.Context, current *Certificate, err error) {
	reason, _ := retry.Details(err)
	log := e.config.Logger.With("address", e.config.Address, "reason", reason, "error", status.Convert(err).Message())
	if current == nil {
		log.ErrorContext(ctx, "cannot enroll")
		return
	}
	level, expires := slog.LevelWarn, current.TLS.Leaf.NotAfter
	if time.Now().After(expires) {
		level = slog.LevelError
	}
	log.Log(ctx, level, "cannot renew the certificate", "expires_at", expires)
}

// renewalDelay is the time until RenewAt, less up to a tenth, so that pods that started together
// spread out. The lower bound keeps a host whose clock is ahead from enrolling in a loop.
func (c *Certificate) renewalDelay() time.Duration {
	delay := max(time.Until(c.RenewAt), c.TLS.Leaf.NotAfter.Sub(c.RenewAt)/2, minRetryDelay)
	return delay - rand.N(delay/10)
}
