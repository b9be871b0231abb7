package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/server/internal/tokenreview"
)

var trustDomainPattern = regexp.MustCompile(`^[a-z0-9._-]{1,255}$`)

// ServiceAccountAuth configures a listener whose callers have no certificate, and present a
// token of their ServiceAccount.
type ServiceAccountAuth struct {
	// TLS is required. It asks for no client certificate.
	TLS *tls.Config
	// Review is required. It creates a TokenReview on the API server.
	Review func(context.Context, *authenticationv1.TokenReview) (*authenticationv1.TokenReview, error)
	// Audience is required. Nothing else may accept tokens for it.
	Audience string
	// TrustDomain is in each caller's name, spiffe://TRUST-DOMAIN/ns/NAMESPACE/sa/NAME.
	// Empty means cluster.local.
	TrustDomain string
}

// serviceAccounts authenticates the callers of one such listener. Any pod can reach it, so
// what fails before authentication is counted in a metric, and not audited.
type serviceAccounts struct {
	listener, trustDomain string
	tokens                *tokenreview.Authenticator
	quickRefusals         *limit.Rate[string]
	metrics               *metrics
}

// newServiceAccounts completes config. checkGrant says whether a caller may use the listener.
func (s *Server) newServiceAccounts(listener string, auth ServiceAccountAuth, config tokenreview.Config, checkGrant func(ctx context.Context, caller, namespace string) error) (*serviceAccounts, error) {
	a := &serviceAccounts{
		listener: listener, trustDomain: cmp.Or(auth.TrustDomain, "cluster.local"),
		quickRefusals: limit.NewRate[string](20, 200), metrics: s.metrics,
	}
	if auth.TLS == nil || auth.Review == nil || auth.Audience == "" {
		return nil, errors.New("a listener for ServiceAccounts needs TLS, Review and Audience")
	}
	if !trustDomainPattern.MatchString(a.trustDomain) {
		return nil, fmt.Errorf("--trust-domain: %q is not a name of lower-case letters, digits and ._-", a.trustDomain)
	}
	config.Review, config.Audience, config.Logger, config.Observe = auth.Review, auth.Audience, s.log, s.metrics.countReview
	config.IsGranted = func(ctx context.Context, account tokenreview.ServiceAccount) error {
		return checkGrant(ctx, a.callerName(account), account.Namespace)
	}
	a.tokens = tokenreview.New(config)
	return a, nil
}

func (a *serviceAccounts) callerName(account tokenreview.ServiceAccount) string {
	return "spiffe://" + a.trustDomain + "/ns/" + account.Namespace + "/sa/" + account.Name
}

// authenticate returns the caller and its namespace, or a refusal that it has counted.
func (a *serviceAccounts) authenticate(ctx context.Context, address, token string) (*caller, string, *refusal.Error) {
	identity, err := a.tokens.Authenticate(ctx, connlimit.Host(address), token)
	if err != nil {
		failure := refusal.From(err)
		a.refuseStranger(ctx, address, failure.Reason)
		return nil, "", failure
	}
	return &caller{name: a.callerName(identity.ServiceAccount), address: address, isPod: true, pod: identity.Pod}, identity.Namespace, nil
}

// isFlooding reports whether the refusals of an address are being delayed.
func (a *serviceAccounts) isFlooding(address string) bool {
	return a.quickRefusals.IsEmpty(connlimit.Host(address))
}

// refuseStranger counts the refusal of an unauthenticated caller. It delays the refusal if the
// address has had many, so that a program that retries at once takes little CPU.
func (a *serviceAccounts) refuseStranger(ctx context.Context, address string, reason brokerv1.Reason) {
	a.metrics.unauthenticated.WithLabelValues(a.listener, string(reason)).Inc()
	if !a.quickRefusals.Allow(connlimit.Host(address)) {
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
		}
	}
}
