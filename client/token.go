package client

import (
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// maxRefresh is the broker's own limit on refresh_at. The client enforces it too, in
// case the two clocks differ.
const maxRefresh = 5 * time.Minute

// Token is a credential. It is safe to print, log and marshal: only Reveal gives
// out the secret. Treat it as read-only.
type Token struct {
	// ExpiresAt is zero for static keys.
	ExpiresAt time.Time
	// RefreshAt is when to ask again, so that a revocation is noticed.
	RefreshAt time.Time
	// Fingerprint names the token in the audit log, and in rejected_fingerprint.
	Fingerprint string
	// Identity says whose token it is, and how it was chosen.
	Identity *brokerv1.Identity

	reveal func() *brokerv1.Token // a function, because no printer looks inside one
}

// checkKind fails unless the broker sent what was asked for.
func checkKind(target *brokerv1.Target, options *brokerv1.TokenOptions, sent *brokerv1.Token) error {
	complete, missing := false, "token for the target's cloud"
	switch {
	case options.GetLogin() != nil:
		complete, missing = sent.GetLogin().GetPassword() != "", "login: upgrade the broker"
	case target.GetAzure() != nil:
		complete = sent.GetAzure().GetAccessToken() != ""
	case target.GetAws() != nil:
		complete = sent.GetAws().GetAccessKeyId() != "" && sent.GetAws().GetSecretAccessKey() != ""
	}
	if !complete {
		return &Error{Code: codes.Internal, Reason: brokerv1.ReasonInternal, Message: "the reply holds no " + missing}
	}
	return nil
}

func newToken(target *brokerv1.Target, options *brokerv1.TokenOptions, sent *brokerv1.Token) (*Token, error) {
	if err := checkKind(target, options, sent); err != nil {
		return nil, err
	}
	token := &Token{
		RefreshAt:   earlier(sent.GetRefreshAt().AsTime(), time.Now().Add(maxRefresh)),
		Fingerprint: sent.GetFingerprint(),
		Identity:    sent.GetIdentity(),
		reveal:      func() *brokerv1.Token { return proto.CloneOf(sent) },
	}
	if sent.GetExpiresAt() != nil {
		token.ExpiresAt = sent.GetExpiresAt().AsTime()
		token.RefreshAt = earlier(token.RefreshAt, token.ExpiresAt)
	}
	return token, nil
}

// Reveal returns a copy of the message that the broker sent, with the secret.
// That message prints all that it holds: do not log it.
func (t *Token) Reveal() *brokerv1.Token {
	if t == nil || t.reveal == nil {
		return nil
	}
	return t.reveal()
}

// String returns the token's source and fingerprint.
func (t *Token) String() string { return t.Identity.GetSource() + " " + t.Fingerprint }

// LogValue implements slog.LogValuer.
func (t *Token) LogValue() slog.Value {
	return slog.GroupValue(slog.String("source", t.Identity.GetSource()), slog.String("fingerprint", t.Fingerprint))
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
