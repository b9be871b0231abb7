package cloud

import (
	"context"
	"fmt"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/tokenfile"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Assertions gets the Kubernetes tokens that prove federated credentials.
type Assertions struct {
	reader       resolver.Reader
	requests     *Limiter
	ownTokenFile string
}

// NewAssertions returns Assertions that ask reader for tenants' tokens. ownTokenFile may be empty.
func NewAssertions(reader resolver.Reader, ownTokenFile string) *Assertions {
	return &Assertions{reader, newLimiter("requests for ServiceAccount tokens", brokerv1.ReasonNotSynced, 16*callsPerKey, callsPerKey), ownTokenFile}
}

// Get returns a new JWT for a federated credential, or a refusal. It may wait for its turn, so it
// must not be called inside Client.Call.
func (a *Assertions) Get(ctx context.Context, c *plan.Common) (token secret.Value, err error) {
	if c.Federation.IsBrokers() {
		return a.ownToken()
	}
	err = a.requests.Do(ctx, c.ConcurrencyKey, func(ctx context.Context) (err error) {
		token, err = a.reader.ServiceAccountToken(ctx, c.Federation)
		return err
	})
	return token, err
}

// ownToken reads the broker's own token each time, since the kubelet rotates it.
func (a *Assertions) ownToken() (secret.Value, error) {
	if a.ownTokenFile == "" {
		return secret.Value{}, refusal.New(brokerv1.ReasonCredentialInvalid, "",
			"this credential is proved with the broker's own token, and the broker has none: set AZURE_FEDERATED_TOKEN_FILE on it")
	}
	token, err := tokenfile.Read(a.ownTokenFile)
	if err != nil {
		return token, refusal.New(brokerv1.ReasonCloudUnavailable, "",
			"the broker cannot read its own token: check its AZURE_FEDERATED_TOKEN_FILE").Because(err)
	}
	return token, nil
}

// Describe says what a cloud must trust, without creating a token. It returns nil if f is nil.
func (a *Assertions) Describe(ctx context.Context, f *plan.Federation) *brokerv1.Federation {
	if f == nil {
		return nil
	}
	out := &brokerv1.Federation{Subject: f.Subject(), Audiences: f.Audiences}
	if f.IsBrokers() {
		own, _ := a.ownToken() // Without the token, the issuer and the subject stay empty.
		out.Issuer, out.Subject = tokenfile.Names(own)
	} else {
		out.Issuer = a.reader.Issuer(ctx, f)
	}
	return out
}

// DescribeFully is Describe for a document that a cloud will be given, which must lack no value.
func (a *Assertions) DescribeFully(ctx context.Context, c *plan.Common) (*brokerv1.Federation, error) {
	f := a.Describe(ctx, c.Federation)
	if f.GetIssuer() == "" || f.GetSubject() == "" {
		return nil, refusal.New(brokerv1.ReasonCredentialInvalid, c.Source,
			"is federated, but the broker cannot find out its token's issuer: try again, and check that it may read /.well-known/openid-configuration, or the token's file")
	}
	return f, nil
}

// AdviseOnIssuer is the advice for a cloud that could not fetch the keys of an assertion's issuer.
func AdviseOnIssuer(assertion secret.Value) string {
	issuer, _ := tokenfile.Names(assertion)
	return fmt.Sprintf("it could not reach the issuer %.200q: try again; if it lasts, check that the issuer's discovery document and keys are public", issuer)
}

// DescribeTrust says what a cloud must trust to accept an assertion.
func DescribeTrust(assertion secret.Value, f *plan.Federation) string {
	issuer, subject := tokenfile.Names(assertion)
	return fmt.Sprintf("issuer %.200q, subject %.400q and audience %.200q", issuer, subject, strings.Join(f.Audiences, ","))
}
