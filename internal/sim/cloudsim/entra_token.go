package cloudsim

import (
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
)

// Token is what an access token stands for.
type Token struct {
	TenantID string    `json:"tid"`
	ClientID string    `json:"appid"`
	Audience string    `json:"aud"`              // the scope, less "/.default"
	Subject  string    `json:"fed,omitempty"`    // of the federated assertion, if there was one
	CAE      bool      `json:"cae,omitempty"`    // the client can handle claims challenges
	Claims   string    `json:"claims,omitempty"` // the request's claims parameter
	Expires  time.Time `json:"-"`
}

type tokenClaims struct {
	Token
	ObjectID string           `json:"oid"`
	ID       string           `json:"uti"`
	IssuedAt *jwt.NumericDate `json:"iat"`
	Expiry   *jwt.NumericDate `json:"exp"`
	Padding  string           `json:"pad"`

	jwt.Claims `json:"-"` // Lookup validates no claims, so its methods are never called.
}

// padding brings a token to a real one's size, about 1.2 KB.
var padding = strings.Repeat("x", 600)

// lifetime is the longest that Entra gives with continuous access evaluation, and
// otherwise the shortest.
func (t Token) lifetime() time.Duration {
	if t.CAE {
		return 28 * time.Hour
	}
	return time.Hour
}

func (e *Entra) issue(token Token) string {
	now := time.Now()
	return must(jwt.NewWithClaims(jwt.SigningMethodHS256, tokenClaims{
		Token:    token,
		ObjectID: uuid.NewSHA1(uuid.Nil, []byte(token.ClientID)).String(),
		ID:       uuid.NewString(),
		IssuedAt: jwt.NewNumericDate(now),
		Expiry:   jwt.NewNumericDate(now.Add(token.lifetime())),
		Padding:  padding,
	}).SignedString(e.signingKey))
}

// Lookup returns the facts of a token that this Entra issued, even an expired one.
func (e *Entra) Lookup(accessToken string) (Token, bool) {
	var claims tokenClaims
	_, err := jwt.ParseWithClaims(accessToken, &claims, func(*jwt.Token) (any, error) { return e.signingKey, nil },
		jwt.WithoutClaimsValidation())
	if err != nil {
		return Token{}, false
	}
	claims.Expires = claims.Expiry.Time
	return claims.Token, true
}
