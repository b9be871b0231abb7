package azure

import (
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

const (
	assertionLifetime = 10 * time.Minute

	// A parsed key is kept long enough for retries and for other scopes, and no longer:
	// it takes more memory than a token, and its Secret may have been replaced.
	parsedKeyLifetime = 5 * time.Minute
	maxParsedKeys     = 1000
)

// signer makes client assertions from certificates. The SDK would sign in the middle
// of its call to Entra, where the CPU that it takes cannot be limited.
type signer struct {
	limiter *cloud.Limiter

	mu   sync.Mutex                       // guards keys
	keys map[[sha256.Size]byte]signingKey // by the digest of the PEM
}

type signingKey struct {
	private    crypto.PrivateKey
	thumbprint string
}

func newSigner() *signer {
	return &signer{limiter: cloud.NewSigningLimiter(), keys: map[[sha256.Size]byte]signingKey{}}
}

// sign returns an assertion in the format of
// https://learn.microsoft.com/entra/identity-platform/certificate-credentials.
func (s *signer) sign(ctx context.Context, c *plan.Azure, tokenEndpoint string) (assertion secret.Value, err error) {
	err = s.limiter.Do(ctx, c.ConcurrencyKey, func(context.Context) error {
		key, err := s.parse(c.Secret)
		if err != nil {
			return fmt.Errorf("parsing the certificate of %s: %w", c.Source, err)
		}
		now := time.Now()
		token := jwt.NewWithClaims(jwt.SigningMethodPS256, jwt.MapClaims{
			"aud": tokenEndpoint, "iss": c.ClientID, "sub": c.ClientID, "jti": uuid.NewString(),
			"nbf": now.Unix(), "exp": now.Add(assertionLifetime).Unix(),
		})
		token.Header["x5t#S256"] = key.thumbprint
		signed, err := token.SignedString(key.private)
		if err != nil {
			return fmt.Errorf("signing with the certificate of %s: %w", c.Source, err)
		}
		assertion = secret.New(signed)
		return nil
	})
	return assertion, err
}

// parse reads what the resolver gives: one certificate and its key, as PEM.
func (s *signer) parse(pem secret.Value) (signingKey, error) {
	digest := pem.Digest()
	s.mu.Lock()
	key, ok := s.keys[digest]
	s.mu.Unlock()
	if ok {
		return key, nil
	}
	certs, private, err := azidentity.ParseCertificates([]byte(pem.Reveal()), nil)
	if err != nil {
		return signingKey{}, err
	}
	thumbprint := sha256.Sum256(certs[0].Raw)
	key = signingKey{private: private, thumbprint: base64.RawURLEncoding.EncodeToString(thumbprint[:])}
	s.keep(digest, key)
	return key, nil
}

func (s *signer) keep(digest [sha256.Size]byte, key signingKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.keys) == maxParsedKeys {
		return
	}
	s.keys[digest] = key
	time.AfterFunc(parsedKeyLifetime, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.keys, digest)
	})
}
