package podauth

import (
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

// maxTokenSize is over ten times the size of a real token.
const maxTokenSize = 16 << 10

// claims is what a token says about itself.
type claims struct {
	account  ServiceAccount
	audience Audience
	expires  time.Time
}

func badToken(problem string, args ...any) error {
	return refusal.New(brokerv1.ReasonUnauthenticated, "", "the token "+problem, args...)
}

func unboundToken() error {
	return badToken("is not bound to a pod: take it from a projected serviceAccountToken volume")
}

// parse refuses a token that no review could make acceptable.
func (p *Policy) parse(token string) (claims, error) {
	if len(token) > maxTokenSize {
		return claims{}, badToken("is larger than %d bytes", maxTokenSize)
	}
	var fields struct {
		jwt.RegisteredClaims
		Kubernetes struct{ Pod struct{ Name string } } `json:"kubernetes.io"`
	}
	if _, _, err := jwt.NewParser().ParseUnverified(token, &fields); err != nil {
		return claims{}, badToken("is not a JWT: send the content of the token's file")
	}
	account, isServiceAccount := parseUserName(fields.Subject)
	i := slices.IndexFunc(p.Audiences, func(a Audience) bool { return slices.Contains(fields.Audience, a.Name) })
	switch {
	case !isServiceAccount:
		return claims{}, badToken("is not a ServiceAccount's")
	case i < 0:
		return claims{}, badToken("is not for the audience %q: request it with that audience", p.Audiences[len(p.Audiences)-1].Name)
	case fields.Issuer == p.Audiences[i].Name:
		// An API server's default audience is its issuer, and every pod has a token for that.
		return claims{}, badToken("is for the API server: give the broker an audience of its own")
	case fields.ExpiresAt == nil:
		return claims{}, badToken("never expires: take it from a projected volume, not from a Secret")
	case !time.Now().Before(fields.ExpiresAt.Time):
		return claims{}, badToken("has expired: read its file again, since the kubelet renews it")
	case p.Strict && fields.Kubernetes.Pod.Name == "":
		return claims{}, unboundToken()
	}
	return claims{account, p.Audiences[i], fields.ExpiresAt.Time}, nil
}

func parseUserName(user string) (_ ServiceAccount, ok bool) {
	rest, ok := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(rest, ":")
	return ServiceAccount{namespace, name}, ok && validation.IsDNS1123Label(namespace) == nil && validation.IsDNS1123Subdomain(name) == nil
}
