package azure

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/plan"
)

const assertionLifetime = 10 * time.Minute

// sign returns an assertion in the format of
// https://learn.microsoft.com/entra/identity-platform/certificate-credentials. The SDK would sign in the
// middle of its call to Entra, where the CPU that it takes cannot be limited.
func (m *Minter) sign(ctx context.Context, c *plan.Azure, tokenEndpoint string) (assertion secret.Value, err error) {
	err = m.signatures.Do(ctx, c.ConcurrencyKey, func(context.Context) error {
		certs, key, err := azidentity.ParseCertificates([]byte(c.Secret.Reveal()), nil)
		if err != nil {
			return fmt.Errorf("parsing the certificate of %s: %w", c.Source, err)
		}
		now := time.Now()
		token := jwt.NewWithClaims(jwt.SigningMethodPS256, jwt.MapClaims{
			"aud": tokenEndpoint, "iss": c.ClientID, "sub": c.ClientID, "jti": uuid.NewString(),
			"nbf": now.Unix(), "exp": now.Add(assertionLifetime).Unix(),
		})
		thumbprint := sha256.Sum256(certs[0].Raw)
		token.Header["x5t#S256"] = base64.RawURLEncoding.EncodeToString(thumbprint[:])
		signed, err := token.SignedString(key)
		if err != nil {
			return fmt.Errorf("signing with the certificate of %s: %w", c.Source, err)
		}
		assertion = secret.New(signed)
		return nil
	})
	return assertion, err
}
