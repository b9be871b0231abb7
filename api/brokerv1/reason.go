// Package brokerv1 is the broker's gRPC contract: the code generated from
// proto/credbroker/v1, and the closed list of reasons that its errors carry.
package brokerv1

import (
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
)

// ErrorDomain is the domain of the ErrorInfo in every error of the broker.
const ErrorDomain = "credbroker.dev"

// Reason says why the broker gave no token. It is the stable part of an error:
// match on it, never on the message.
type Reason string

// The reasons. Later versions may add more. The manual's table is made from these lines.
const (
	ReasonInvalidRequest       Reason = "INVALID_REQUEST"       // A field is malformed
	ReasonUnauthenticated      Reason = "UNAUTHENTICATED"       // The certificate has expired or has no single name, or a ServiceAccount token was not accepted
	ReasonCallerNotGranted     Reason = "CALLER_NOT_GRANTED"    // No single grant covers the caller, its way in, the namespace and what it asked for
	ReasonIdentityNotGranted   Reason = "IDENTITY_NOT_GRANTED"  // The grant does not allow this global, shared or source identity
	ReasonNamespaceNotAllowed  Reason = "NAMESPACE_NOT_ALLOWED" // The identity does not admit the namespace
	ReasonSourceNotAllowed     Reason = "SOURCE_NOT_ALLOWED"    // An earlier link of its chain does not admit the namespace
	ReasonNamespaceNotFound    Reason = "NAMESPACE_NOT_FOUND"   // The namespace does not exist, or is not watched
	ReasonOwnerNotFound        Reason = "OWNER_NOT_FOUND"       // An owner on the way to the resource group does not exist
	ReasonCredentialNotFound   Reason = "CREDENTIAL_NOT_FOUND"  // A Secret, an identity or a ServiceAccount does not exist
	ReasonCredentialInvalid    Reason = "CREDENTIAL_INVALID"    // The credential exists, but cannot be used
	ReasonCredentialDisabled   Reason = "CREDENTIAL_DISABLED"   // The credential, a link of its chain or the Namespace has been stopped
	ReasonSubscriptionMismatch Reason = "SUBSCRIPTION_MISMATCH" // The credential is not for the recorded subscription
	ReasonAccountMismatch      Reason = "ACCOUNT_MISMATCH"      // The identity is not in the recorded account
	ReasonIdentityChanged      Reason = "IDENTITY_CHANGED"      // A running program would have moved to another identity
	ReasonCloudRefused         Reason = "CLOUD_REFUSED"         // The cloud said no. RetryInfo says when it will be asked again
	ReasonCloudUnavailable     Reason = "CLOUD_UNAVAILABLE"     // The cloud gave no usable answer, and no valid token is cached
	ReasonNotSynced            Reason = "NOT_SYNCED"            // The broker has no current view of the objects
	ReasonAuditUnavailable     Reason = "AUDIT_UNAVAILABLE"     // The audit line could not be written within 2 s
	ReasonShuttingDown         Reason = "SHUTTING_DOWN"         // This replica is stopping
	ReasonRateLimited          Reason = "RATE_LIMITED"          // The caller has reached a limit, or a certificate waits for its turn to be opened
	ReasonInternal             Reason = "INTERNAL"              // A bug, whose cause is in the broker's log
)

var reasonCodes = map[Reason]codes.Code{
	ReasonInvalidRequest:       codes.InvalidArgument,
	ReasonUnauthenticated:      codes.Unauthenticated,
	ReasonCallerNotGranted:     codes.PermissionDenied,
	ReasonIdentityNotGranted:   codes.PermissionDenied,
	ReasonNamespaceNotAllowed:  codes.PermissionDenied,
	ReasonSourceNotAllowed:     codes.PermissionDenied,
	ReasonNamespaceNotFound:    codes.FailedPrecondition,
	ReasonOwnerNotFound:        codes.FailedPrecondition,
	ReasonCredentialNotFound:   codes.FailedPrecondition,
	ReasonCredentialInvalid:    codes.FailedPrecondition,
	ReasonCredentialDisabled:   codes.FailedPrecondition,
	ReasonSubscriptionMismatch: codes.FailedPrecondition,
	ReasonAccountMismatch:      codes.FailedPrecondition,
	ReasonIdentityChanged:      codes.FailedPrecondition,
	ReasonCloudRefused:         codes.FailedPrecondition,
	ReasonCloudUnavailable:     codes.Unavailable,
	ReasonNotSynced:            codes.Unavailable,
	ReasonAuditUnavailable:     codes.Unavailable,
	ReasonShuttingDown:         codes.Unavailable,
	ReasonRateLimited:          codes.ResourceExhausted,
	ReasonInternal:             codes.Internal,
}

// Reasons lists every reason, sorted.
func Reasons() []Reason {
	return slices.Sorted(maps.Keys(reasonCodes))
}

// Code returns the gRPC code that goes with r, or codes.Unknown.
func (r Reason) Code() codes.Code {
	if code, ok := reasonCodes[r]; ok {
		return code
	}
	return codes.Unknown
}
