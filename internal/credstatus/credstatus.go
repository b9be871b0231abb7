// Package credstatus works out a credential's state from its uses, in the same way for
// one replica and for the merged answers of several.
package credstatus

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/retry"
)

const (
	// CertificateNotice is how long before a credential expires that this is a problem.
	CertificateNotice = 30 * 24 * time.Hour
	// MaxUses is how many uses one status lists.
	MaxUses = 100
)

// Short names for the states.
const (
	Unused   = brokerv1.CredentialState_CREDENTIAL_STATE_UNUSED
	OK       = brokerv1.CredentialState_CREDENTIAL_STATE_OK
	Failing  = brokerv1.CredentialState_CREDENTIAL_STATE_FAILING
	Refused  = brokerv1.CredentialState_CREDENTIAL_STATE_REFUSED
	Invalid  = brokerv1.CredentialState_CREDENTIAL_STATE_INVALID
	Disabled = brokerv1.CredentialState_CREDENTIAL_STATE_DISABLED
)

// States lists the states in order of precedence: a later state overrides an earlier state.
var States = []brokerv1.CredentialState{Unused, OK, Failing, Refused, Invalid, Disabled}

// Name returns a state as one word in lower case.
func Name(state brokerv1.CredentialState) string {
	return strings.ToLower(strings.TrimPrefix(state.String(), "CREDENTIAL_STATE_"))
}

// CompareStates orders states as States does.
func CompareStates(a, b brokerv1.CredentialState) int {
	return slices.Index(States, a) - slices.Index(States, b)
}

// IsError reports whether a state means that a credential does not work, though it should.
func IsError(state brokerv1.CredentialState) bool {
	return state == Failing || state == Refused || state == Invalid
}

// StateOf returns the state of a credential that gets no token for this reason.
func StateOf(reason brokerv1.Reason) brokerv1.CredentialState {
	switch {
	case reason == brokerv1.ReasonCloudRefused:
		return Refused
	case reason == brokerv1.ReasonCredentialDisabled:
		return Disabled
	case retry.IsTemporary(reason.Code()):
		return Failing
	}
	return Invalid
}

// IsExpiring reports whether c is within CertificateNotice of its end, or past it.
func IsExpiring(c *brokerv1.CredentialStatus, now time.Time) bool {
	return c.GetExpiresAt() != nil && c.GetExpiresAt().AsTime().Sub(now) < CertificateNotice
}

// Summarize sets c's state, problem, times and last error from its other fields. It sorts
// the uses, and keeps MaxUses. It may be called again after more uses are added.
func Summarize(c *brokerv1.CredentialStatus, now time.Time) {
	for _, use := range c.Uses {
		c.LastSuccessAt = later(c.LastSuccessAt, use.LastSuccessAt)
		c.TokenExpiresAt = later(c.TokenExpiresAt, use.TokenExpiresAt)
		c.LastError = laterError(c.LastError, use.LastError)
	}
	slices.SortFunc(c.Uses, func(a, b *brokerv1.CredentialUse) int {
		return cmp.Or(CompareStates(b.State, a.State), compareTimes(lastActive(b), lastActive(a)), strings.Compare(a.Namespace, b.Namespace))
	})
	if omitted := len(c.Uses) - MaxUses; omitted > 0 {
		c.Uses, c.OmittedUses = slices.Delete(c.Uses, MaxUses, len(c.Uses)), c.OmittedUses+int32(omitted)
	}

	switch {
	case c.ConfigError != nil:
		c.State = StateOf(brokerv1.Reason(c.ConfigError.Reason))
	case len(c.Uses) == 0:
		c.State = Unused
	case IsError(c.Uses[0].State):
		c.State, c.LastError, c.CausedBy = c.Uses[0].State, c.Uses[0].LastError, c.Uses[0].LastError.GetCausedBy()
	default:
		c.State = c.Uses[0].State
	}
	c.Problem = IsError(c.State) && c.CausedBy == "" || c.State != Disabled && IsExpiring(c, now)
}

func lastActive(use *brokerv1.CredentialUse) *timestamppb.Timestamp {
	return later(use.LastSuccessAt, use.LastError.GetTime())
}

// compareTimes takes nil as earlier than any time here.
func compareTimes(a, b *timestamppb.Timestamp) int {
	return cmp.Or(cmp.Compare(a.GetSeconds(), b.GetSeconds()), cmp.Compare(a.GetNanos(), b.GetNanos()))
}

func later(a, b *timestamppb.Timestamp) *timestamppb.Timestamp {
	if compareTimes(a, b) < 0 {
		return b
	}
	return a
}

func laterError(a, b *brokerv1.CredentialError) *brokerv1.CredentialError {
	if compareTimes(a.GetTime(), b.GetTime()) < 0 {
		return b
	}
	return a
}
