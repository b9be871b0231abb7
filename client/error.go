package client

import (
	"errors"
	"regexp"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/retry"
)

// Error is the type of every error from a call to the broker. If the call's
// context ended first, it describes the last failure and wraps the context's
// error. After Close it wraps net.ErrClosed.
type Error struct {
	// Code is the gRPC status code.
	Code codes.Code
	// Reason is what to match on. It is empty if the broker did not answer.
	Reason brokerv1.Reason
	// Message is for people, and may change.
	Message string
	// RetryAfter is how long the broker asked the caller to wait, or zero.
	RetryAfter time.Duration

	cause error // the context's error or net.ErrClosed, if either ended the call
}

func (e *Error) Error() string {
	if e.Reason == "" {
		return "no answer from the broker: " + e.Message
	}
	return string(e.Reason) + ": " + e.Message
}

// Unwrap returns the context's error or net.ErrClosed, if either ended the call.
func (e *Error) Unwrap() error { return e.cause }

// Refused reports whether the broker said no, so that tokens from before must no
// longer be used. Any other failure is temporary.
func (e *Error) Refused() bool {
	if e.Code == codes.DeadlineExceeded || e.Code == codes.Canceled {
		return e.Reason != "" // Without a reason these come from the client.
	}
	return !retry.IsTemporary(e.Code)
}

// GRPCStatus lets status.Code read the error.
func (e *Error) GRPCStatus() *status.Status { return status.New(e.Code, e.Message) }

// final reports whether another attempt is pointless.
func (e *Error) final() bool { return e.cause != nil || e.Refused() }

// brokerDown reports whether the failure says nothing about this request: no
// replica was there to consider it.
func (e *Error) brokerDown() bool {
	if e.Reason == "" {
		return e.Code != codes.Internal && e.Code != codes.ResourceExhausted
	}
	return e.Reason == brokerv1.ReasonShuttingDown || e.Reason == brokerv1.ReasonNotSynced
}

// proxyRefusal finds the status in gRPC's error, which quotes an HTTP proxy's whole reply.
var proxyRefusal = regexp.MustCompile(`failed to do connect handshake, response: \W+HTTP/\S+ (\d+)`)

func newError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	st := status.Convert(err)
	reason, retryAfter := retry.Details(err)
	message := st.Message()
	if found := proxyRefusal.FindStringSubmatch(message); found != nil && reason == "" {
		message = "the HTTP proxy answered " + found[1] + ": check HTTPS_PROXY, or add the broker to NO_PROXY"
	}
	return &Error{Code: st.Code(), Reason: reason, Message: message, RetryAfter: retryAfter}
}
