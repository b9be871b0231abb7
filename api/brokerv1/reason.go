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

// The reasons. Later versions may add more.
const (
	ReasonInvalidRequest       Reason = "INVALID_REQUEST"
	ReasonUnauthenticated      Reason = "UNAUTHENTICATED"
	ReasonCallerNotGranted     Reason = "CALLER_NOT_GRANTED"
	ReasonIdentityNotGranted   Reason = "IDENTITY_NOT_GRANTED"
	ReasonNamespaceNotAllowed  Reason = "NAMESPACE_NOT_ALLOWED"
	ReasonSourceNotAllowed     Reason = "SOURCE_NOT_ALLOWED"
	ReasonNamespaceNotFound    Reason = "NAMESPACE_NOT_FOUND"
	ReasonOwnerNotFound        Reason = "OWNER_NOT_FOUND"
	ReasonCredentialNotFound   Reason = "CREDENTIAL_NOT_FOUND"
	ReasonCredentialInvalid    Reason = "CREDENTIAL_INVALID"
	ReasonCredentialDisabled   Reason = "CREDENTIAL_DISABLED"
	ReasonSubscriptionMismatch Reason = "SUBSCRIPTION_MISMATCH"
	ReasonAccountMismatch      Reason = "ACCOUNT_MISMATCH"
	ReasonIdentityChanged      Reason = "IDENTITY_CHANGED"
	ReasonCloudRefused         Reason = "CLOUD_REFUSED"
	ReasonCloudUnavailable     Reason = "CLOUD_UNAVAILABLE"
	ReasonNotSynced            Reason = "NOT_SYNCED"
	ReasonAuditUnavailable     Reason = "AUDIT_UNAVAILABLE"
	ReasonShuttingDown         Reason = "SHUTTING_DOWN"
	ReasonRateLimited          Reason = "RATE_LIMITED"
	ReasonInternal             Reason = "INTERNAL"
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
