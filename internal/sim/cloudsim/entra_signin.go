package cloudsim

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// armAudiences lists the names of ARM under each cloud's authority host.
var armAudiences = map[string][]string{
	"login.microsoftonline.com": {"https://management.core.windows.net", "https://management.azure.com"},
	"login.microsoftonline.us":  {"https://management.core.usgovcloudapi.net", "https://management.usgovcloudapi.net"},
	"login.chinacloudapi.cn":    {"https://management.core.chinacloudapi.cn", "https://management.chinacloudapi.cn"},
}

// armAuthority returns the authority host of the cloud whose ARM has this audience, if any.
func armAuthority(audience string) string {
	for host, audiences := range armAudiences {
		if slices.Contains(audiences, strings.TrimSuffix(audience, "/")) {
			return host
		}
	}
	return ""
}

// signIn checks a client credentials request, and returns its token.
func (e *Entra) signIn(r *http.Request) (Token, *refusal) {
	tenant, clientID := r.PathValue("tenant"), r.Form.Get("client_id")
	if r.Form.Get("grant_type") != "client_credentials" {
		return Token{}, refuse(http.StatusBadRequest, "AADSTS70003", "The grant type is not supported.")
	}
	if refused := e.checkTenant(tenant); refused != nil {
		return Token{}, refused
	}
	app, ok := e.app(clientID)
	if !ok || !containsFold(app.tenants(), tenant) {
		return Token{}, refuse(http.StatusBadRequest, "AADSTS700016", "Application '%s' was not found in directory '%s'.", clientID, tenant)
	}
	subject, refused := e.authenticate(app, r)
	if refused != nil {
		return Token{}, refused
	}
	audience, refused := scopeAudience(r.Form.Get("scope"), r.Host)
	if refused != nil {
		return Token{}, refused
	}
	claims := r.Form.Get("claims")
	if claims != "" && !json.Valid([]byte(claims)) {
		return Token{}, refuse(http.StatusBadRequest, "AADSTS901001", "The claims parameter is not JSON.")
	}
	if strings.EqualFold(tenant, app.Domain) {
		tenant = app.TenantID
	}
	return Token{
		TenantID: tenant,
		ClientID: app.ClientID,
		Audience: audience,
		Subject:  subject,
		CAE:      strings.Contains(claims, `"xms_cc"`),
		Claims:   claims,
	}, nil
}

func scopeAudience(scope, host string) (string, *refusal) {
	scopes := slices.DeleteFunc(strings.Fields(scope), func(s string) bool {
		return s == "openid" || s == "offline_access" || s == "profile"
	})
	if len(scopes) != 1 {
		return "", refuse(http.StatusBadRequest, "AADSTS70011", "The scope must name exactly one resource.")
	}
	audience, ok := strings.CutSuffix(scopes[0], "/.default")
	if !ok {
		return "", refuse(http.StatusBadRequest, "AADSTS1002012", "The scope %s does not end in /.default.", scopes[0])
	}
	if home := armAuthority(audience); home != "" && home != host && armAudiences[host] != nil {
		return "", refuse(http.StatusBadRequest, "AADSTS500011", "The resource %s was not found in this cloud.", audience)
	}
	return audience, nil
}

// authenticate checks the request's proof, and returns its subject if it is federated.
func (e *Entra) authenticate(app App, r *http.Request) (string, *refusal) {
	secret, assertion := r.Form.Get("client_secret"), r.Form.Get("client_assertion")
	switch {
	case secret != "" && slices.Contains(app.Secrets, secret):
		return "", nil
	case secret != "":
		return "", refuse(http.StatusUnauthorized, "AADSTS7000215", "Invalid client secret provided for '%s'.", app.ClientID)
	case assertion == "" || r.Form.Get("client_assertion_type") != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer":
		return "", refuse(http.StatusUnauthorized, "AADSTS7000216", "A client_assertion or a client_secret is required.")
	}
	var claims jwt.RegisteredClaims
	if _, _, err := jwt.NewParser().ParseUnverified(assertion, &claims); err != nil {
		return "", refuse(http.StatusUnauthorized, "AADSTS50027", "The assertion is not a JWT.")
	}
	if strings.EqualFold(claims.Issuer, app.ClientID) {
		return "", checkCertificateAssertion(app, assertion, "https://"+r.Host+r.URL.Path)
	}
	if refused := checkFederation(app, claims); refused != nil {
		return "", refused
	}
	_, err := e.issuers.verify(assertion)
	return claims.Subject, assertionRefusal(err)
}

func checkCertificateAssertion(app App, assertion, endpoint string) *refusal {
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(assertion, &claims, func(token *jwt.Token) (any, error) {
		for _, cert := range app.Certificates {
			sum := sha256.Sum256(cert.Raw)
			// MSAL pads the thumbprint, against the JWS standard. Entra takes both.
			if named := token.Header["x5t#S256"]; named == base64.StdEncoding.EncodeToString(sum[:]) ||
				named == base64.RawURLEncoding.EncodeToString(sum[:]) {
				return cert.PublicKey, nil
			}
		}
		return nil, errors.New("the certificate is not registered")
	}, jwt.WithValidMethods([]string{"PS256"}), jwt.WithExpirationRequired(), jwt.WithAudience(endpoint))
	if err == nil && claims.Subject != claims.Issuer {
		err = jwt.ErrTokenInvalidSubject
	}
	return assertionRefusal(err)
}

func assertionRefusal(err error) *refusal {
	switch {
	case err == nil:
		return nil
	case outOfDate(err):
		return refuse(http.StatusUnauthorized, "AADSTS700024", "The client assertion is not within its valid time range.")
	case errors.Is(err, errUnknownIssuer):
		return refuse(http.StatusBadRequest, "AADSTS90061", "The issuer's keys could not be fetched.")
	default:
		return refuse(http.StatusUnauthorized, "AADSTS700027", "The client assertion failed validation: %v.", err)
	}
}

// checkFederation reports how near the app's best federated credential came to matching.
func checkFederation(app App, claims jwt.RegisteredClaims) *refusal {
	code := "AADSTS700211"
	if len(app.Federations) == 0 {
		code = "AADSTS70025"
	}
	for _, f := range app.Federations {
		switch {
		case f.Issuer != claims.Issuer:
		case f.Subject != claims.Subject:
			if code == "AADSTS700211" {
				code = "AADSTS700213"
			}
		case !slices.Contains(claims.Audience, cmp.Or(f.Audience, "api://AzureADTokenExchange")):
			code = "AADSTS700212"
		default:
			return nil
		}
	}
	return refuse(http.StatusUnauthorized, code, "No federated credential matches issuer '%s', subject '%s' and audience '%s'.",
		claims.Issuer, claims.Subject, strings.Join(claims.Audience, ","))
}
