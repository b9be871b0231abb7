// Package refusal is the error for every way of not getting a token. It has two
// audiences: the caller sees the reason and the message, and only the operator's
// log sees the cause.
package refusal

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/retry"
)

// Error is a refusal. Once returned it may be shared, so it must not be changed.
type Error struct {
	Reason brokerv1.Reason
	// Object is the object at fault, such as "Secret/team-a/aso-credential".
	Object string
	// Message names the object, the failed check and the fix.
	Message string
	// RetryAfter is how long to wait, where waiting helps.
	RetryAfter time.Duration
	// MaybeTemporary marks a refusal that a cloud also gives at random, on a correct setup.
	MaybeTemporary bool
	// Cause is private. It must hold no secret either, since it is logged.
	Cause error
}

// New returns a refusal whose message starts with the object, if there is one.
func New(reason brokerv1.Reason, object, format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	if object != "" {
		message = object + " " + message
	}
	return &Error{Reason: reason, Object: object, Message: message}
}

// Because returns a copy of e with a private cause.
func (e Error) Because(cause error) *Error {
	e.Cause = cause
	return &e
}

// After returns a copy of e that asks the caller to wait.
func (e Error) After(wait time.Duration) *Error {
	e.RetryAfter = wait
	return &e
}

// Temporary reports whether the refusal may end by itself, in which case a token
// that the caller already has stays valid.
func (e *Error) Temporary() bool { return retry.IsTemporary(e.Reason.Code()) }

// RetryDelay is the wait that the caller is told. It is zero if waiting does not help.
func (e *Error) RetryDelay() time.Duration {
	switch {
	case e.RetryAfter > 0:
		return e.RetryAfter
	case e.Reason == brokerv1.ReasonShuttingDown:
		return 50 * time.Millisecond // Another replica can answer at once.
	case e.Temporary():
		return time.Second
	}
	return 0
}

func (e *Error) Error() string { return string(e.Reason) + ": " + e.Message }

func (e *Error) Unwrap() error { return e.Cause }

// From returns the refusal in err. Any other error is a bug, and becomes INTERNAL
// with nothing of it shown to the caller.
func From(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	return New(brokerv1.ReasonInternal, "", "the broker failed; its log has the cause").Because(err)
}

// FromPanic turns a recovered panic into INTERNAL. The cause has the stack, but of
// the value only its type, since that could be a secret.
func FromPanic(value any) *Error {
	what := fmt.Sprintf("a %T", value)
	if err, ok := value.(runtime.Error); ok {
		what = err.Error()
	}
	return From(fmt.Errorf("panic: %s\n%s", what, debug.Stack()))
}
