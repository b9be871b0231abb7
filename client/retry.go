package client

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/credbroker/credbroker/internal/retry"
)

const (
	// defaultTimeout bounds a call whose context has no deadline, so that a wrong
	// address or CA ends in an error that says so.
	defaultTimeout = time.Minute
	// firstAttemptTimeout moves a call off a stalled replica before keepalive
	// notices. It doubles each time, to leave room for a slow cloud. Nothing is
	// lost: the broker finishes a fetch whose caller has left.
	firstAttemptTimeout = 5 * time.Second
	// maxTotalBackoff is how long a call waits between retries, in all, if the broker
	// reports a temporary failure. It is short, so that one failing tenant does not
	// occupy a controller's workers.
	maxTotalBackoff = 5 * time.Second

	minBackoff, maxBackoff = 50 * time.Millisecond, 2 * time.Second
)

type call[T any] func(context.Context, *connection) (T, error)

// rpc returns the call of a method of connection.
func rpc[Request, Reply any](method func(*connection, context.Context, Request, ...grpc.CallOption) (Reply, error), request Request) call[Reply] {
	return func(ctx context.Context, conn *connection) (Reply, error) { return method(conn, ctx, request) }
}

// callWithRetry makes a call until it succeeds, is refused, or is not worth repeating.
// gRPC's own retries are no use here, because they ignore RetryInfo.
func callWithRetry[T any](ctx context.Context, c *Client, do call[T]) (T, error) {
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, defaultTimeout)
		defer cancel()
	}
	deadline, _ := ctx.Deadline()
	var (
		backoff = retry.Backoff{Min: minBackoff, Max: maxBackoff}
		paused  time.Duration
		last    *Error
		timeout = firstAttemptTimeout
	)
	for {
		reply, err := attempt(ctx, c, timeout, do)
		if err == nil {
			return reply, nil
		}
		if err.Refused() {
			return reply, err
		}
		// "Connection refused" says more than the deadline that came after it.
		if last == nil || (err.cause == nil && err.Code != codes.DeadlineExceeded) {
			last = err
		}
		last.cause = err.cause
		if last.cause != nil {
			return reply, last
		}
		if err.Code == codes.DeadlineExceeded {
			timeout = min(2*timeout, defaultTimeout)
		}

		pause := backoff.Next(err.RetryAfter)
		if !err.brokerDown() {
			paused += pause
			if paused > maxTotalBackoff || pause > time.Until(deadline) {
				return reply, err
			}
		}
		c.log.DebugContext(ctx, "asking the broker again", "after", pause, "error", err)
		last.cause = c.sleep(ctx, pause)
		if last.cause != nil {
			return reply, last
		}
	}
}

// attempt makes a call once, or again if its connection is replaced meanwhile. A zero
// timeout means none.
func attempt[T any](ctx context.Context, c *Client, timeout time.Duration, do call[T]) (reply T, failure *Error) {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	for {
		conn, err := c.channel.connection()
		if err == nil {
			reply, err = do(limited, conn)
		}
		if err == nil {
			return reply, nil
		}

		failure = newError(err)
		certificateRejected := conn != nil && failure.Code == codes.Unauthenticated
		if certificateRejected {
			c.channel.reloadCertificate(conn)
		}
		replaced := conn != nil && conn != c.channel.current.Load()
		switch {
		case c.channel.isClosed():
			return reply, &Error{Code: codes.Canceled, Message: "the client is closed", cause: net.ErrClosed}
		case replaced && (certificateRejected || (failure.brokerDown() && limited.Err() == nil)):
			continue
		case certificateRejected && c.channel.enroller != nil:
			c.channel.enroller.RenewEarly()
			failure = c.channel.enrollmentFailure()
		}
		if !failure.Refused() {
			failure.cause = ctx.Err()
		}
		return reply, failure
	}
}

// timeoutBeforeFallback is how long to wait for the broker if there is a fallback
// token. It leaves the caller time to use that token.
func timeoutBeforeFallback(ctx context.Context) time.Duration {
	const limit = 2 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		return max(time.Nanosecond, min(limit, time.Until(deadline)/2))
	}
	return limit
}

func (c *Client) sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-c.channel.open.Done():
		return net.ErrClosed
	}
}
