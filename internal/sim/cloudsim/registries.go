package cloudsim

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// The registries' actions. The identity is the ARN of a role or a user for ECR, and a client ID for ACR.
const (
	GetAuthorizationToken Action = "GetAuthorizationToken"
	ExchangeToken         Action = "ExchangeToken"
)

// ExchangePath is where an ACR registry exchanges a token from Entra for a password.
const ExchangePath = "/oauth2/exchange"

const (
	ecrTarget   = "AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"
	acrAudience = "https://containerregistry.azure.net"
)

// Registries simulates how ECR and ACR give out passwords, to every identity that STS or Entra knows.
// It holds no images.
type Registries struct {
	recorder
	entra  *Entra
	sts    *STS
	logins sync.Map // of Login, by password
}

// A Login is what a registry's password stands for.
type Login struct {
	Identity string
	// AccessKeyID is the key that asked ECR for it.
	AccessKeyID string
	Expires     time.Time
}

// Lookup returns the facts of a password, even an expired one.
func (g *Registries) Lookup(password string) (Login, bool) {
	value, _ := g.logins.Load(password)
	login, ok := value.(Login)
	return login, ok
}

func (g *Registries) serveECR(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, 1<<20)) // A part would not match the signature.
	signed := parseSignature(r, "ecr")
	caller, refused := g.sts.authenticate(r, signed, body)
	login := Login{Identity: cmp.Or(caller.RoleARN, caller.ARN), AccessKeyID: signed.accessKeyID, Expires: time.Now().Add(12 * time.Hour)}
	fault := g.record(r, Call{Action: GetAuthorizationToken, Identity: login.Identity, AccessKeyID: signed.accessKeyID, Region: signed.region})
	switch {
	case fault.intercept(w, r, writeECRRefusal):
	case refused != nil:
		writeECRRefusal(w, refuse(http.StatusBadRequest, "UnrecognizedClientException", "%s", refused.message))
	case caller.revoked, !caller.mayCall("ecr:GetAuthorizationToken"):
		writeECRRefusal(w, refuse(http.StatusBadRequest, "AccessDeniedException", "User: %s is not authorized to perform: ecr:GetAuthorizationToken", caller.ARN))
	default:
		password := strings.Repeat(rand.Text(), 60) // as long as a real one
		g.logins.Store(password, login)
		writeJSON(w, http.StatusOK, object{"authorizationData": []object{{
			"authorizationToken": base64.StdEncoding.EncodeToString([]byte("AWS:" + password)),
			"expiresAt":          login.Expires.Add(fault.ExpirySkew).Unix(),
		}}})
	}
}

func writeECRRefusal(w http.ResponseWriter, refused *refusal) {
	writeJSON(w, refused.status, object{"__type": cmp.Or(refused.code, "ServerException"), "message": refused.message})
}

// serveACR accepts only ACR's own audience, as a registry does that has turned ARM's off.
func (g *Registries) serveACR(w http.ResponseWriter, r *http.Request) {
	token, known := g.entra.Lookup(r.PostFormValue("access_token"))
	fault := g.record(r, Call{Action: ExchangeToken, Identity: token.ClientID})
	switch form := r.PostForm; {
	case fault.intercept(w, r, writeACRRefusal):
	case form.Get("grant_type") != "access_token" || form.Get("service") != r.Host:
		writeACRRefusal(w, refuse(http.StatusBadRequest, "INVALID_REQUEST", "The grant type or the service is wrong."))
	case !known || token.Audience != acrAudience || token.TenantID != form.Get("tenant") || !time.Now().Before(token.Expires):
		writeACRRefusal(w, refuse(http.StatusUnauthorized, "UNAUTHORIZED", "The access token is not accepted."))
	default:
		login := Login{Identity: token.ClientID, Expires: time.Now().Add(3 * time.Hour)}
		password := must(jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
			"jti": rand.Text(), "aud": r.Host, "exp": login.Expires.Add(fault.ExpirySkew).Unix(),
		}).SignedString([]byte(rand.Text())))
		g.logins.Store(password, login)
		writeJSON(w, http.StatusOK, object{"refresh_token": password})
	}
}

func writeACRRefusal(w http.ResponseWriter, refused *refusal) {
	writeJSON(w, refused.status, object{"errors": []object{{"code": refused.code, "message": refused.message}}})
}
