package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"time"

	"github.com/credbroker/credbroker/internal/secret"
)

// Token is what a cloud issued. Its fields must not be changed once a Fetch has returned it.
type Token struct {
	// For Azure.
	AccessToken secret.Value

	// For AWS.
	AccessKeyID                   string
	SecretAccessKey, SessionToken secret.Value
	AccountID, ARN                string

	// For a login, which in AWS also has AccountID and ARN.
	Username string
	Password secret.Value

	// ExpiresAt is zero for keys that do not expire.
	ExpiresAt time.Time

	fingerprint string
	fetchedAt   time.Time
}

// Fingerprint names a token that came from the cache, and gives nothing away.
func (t *Token) Fingerprint() string { return t.fingerprint }

// FetchedAt returns when the cache got the token.
func (t *Token) FetchedAt() time.Time { return t.fetchedAt }

// Age returns how long ago the cache got the token.
func (t *Token) Age() time.Duration { return time.Since(t.fetchedAt) }

func (t *Token) size() int {
	return len(t.AccessToken.Reveal()) + len(t.SessionToken.Reveal()) + len(t.Password.Reveal())
}

func fingerprintOf(t *Token) string {
	digest := t.AccessToken.Digest()
	if t.AccessKeyID != "" {
		digest = sha256.Sum256([]byte(t.AccessKeyID))
	} else if !t.Password.IsZero() {
		digest = t.Password.Digest()
	}
	return hex.EncodeToString(digest[:8])
}

// validFor reports whether t has more than d left.
func (t *Token) validFor(now time.Time, d time.Duration) bool {
	return t.ExpiresAt.IsZero() || t.ExpiresAt.Sub(now) > d
}

func (t *Token) usable(now time.Time) bool { return t != nil && t.validFor(now, minValidity) }

func (t *Token) sameAs(other *Token) bool {
	return other != nil && t.fingerprint == other.fingerprint && t.ExpiresAt.Sub(other.ExpiresAt).Abs() < minValidity &&
		t.SecretAccessKey.Equal(other.SecretAccessKey) && t.SessionToken.Equal(other.SessionToken)
}
