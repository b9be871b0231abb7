package kube

import (
	"context"
	"errors"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// minTokenLifetime is the shortest that an API server issues.
const minTokenLifetime = 10 * time.Minute

// ServiceAccountToken implements resolver.Reader, with a TokenRequest.
func (r *Reader) ServiceAccountToken(ctx context.Context, f *plan.Federation) (secret.Value, error) {
	if len(f.Audiences) == 0 {
		return secret.Value{}, errors.New("a token with no audience would be good for the API server itself")
	}
	if !r.serves(f.Namespace) {
		return secret.Value{}, notWatched(f.Namespace)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := r.api.core.ServiceAccounts(f.Namespace).CreateToken(ctx, f.ServiceAccount, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{
			Audiences:         f.Audiences,
			ExpirationSeconds: new(int64(max(f.Lifetime, minTokenLifetime).Seconds())),
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return secret.Value{}, tokenRefusal(f, err).Because(err)
	}
	return secret.New(reply.Status.Token), nil
}

// listServiceAccounts asks the API server each time. Serving never needs them, so they have no feed.
func (r *Reader) listServiceAccounts(ctx context.Context) ([]*object.Object, error) {
	var accounts []*object.Object
	for _, namespace := range r.namespacesOf(&kind{namespaced: true}) {
		_, err := r.api.metadataOnly(serviceAccountResource, namespace).each(ctx, func(item metav1.Object) {
			accounts = append(accounts, object.NewServiceAccount(item))
		})
		if err != nil {
			return nil, unreadable("ServiceAccount objects", err)
		}
	}
	return accounts, nil
}

func tokenRefusal(f *plan.Federation, err error) *refusal.Error {
	account := object.Key{Kind: object.KindServiceAccount, Namespace: f.Namespace, Name: f.ServiceAccount}.String()
	switch {
	case isAbsent(err, f.ServiceAccount), isAbsent(err, f.Namespace):
		return refusal.New(brokerv1.ReasonCredentialNotFound, account, "does not exist: create it")
	// This is a 403, but the account is about to be deleted, and the broker's rights are not at fault.
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause):
		return refusal.New(brokerv1.ReasonCredentialNotFound, account, "gets no more tokens, since its namespace is being deleted")
	case apierrors.IsForbidden(err):
		return refusal.New(brokerv1.ReasonCredentialInvalid, account,
			"is one whose token the broker may not request: give the broker create on serviceaccounts/token for this name")
	case apierrors.IsInvalid(err), apierrors.IsBadRequest(err):
		return refusal.New(brokerv1.ReasonCredentialInvalid, account, "gets no such token from the API server: check the audiences and the lifetime")
	default:
		return refusal.New(brokerv1.ReasonNotSynced, account, "got no token from the API server: try again").After(time.Second)
	}
}

// Issuer implements resolver.Reader, from the API server's OpenID discovery document.
func (r *Reader) Issuer(ctx context.Context, _ *plan.Federation) string {
	// An issuer changes rarely, but without a restart of the broker. And a report on
	// hundreds of namespaces should ask once, also where the answer is a refusal.
	const keep = time.Minute
	var document struct {
		Issuer string `json:"issuer"`
	}
	if last := r.issuer.Load(); last != nil {
		if document.Issuer = last.url; now()-last.asked < keep { // It also stays if the read fails.
			return last.url
		}
	}
	if err := r.api.getJSON(ctx, "/.well-known/openid-configuration", &document); err != nil {
		r.opts.Logger.Debug("cannot read the issuer of ServiceAccount tokens", "error", err)
	}
	if ctx.Err() == nil {
		r.issuer.Store(&issuer{url: document.Issuer, asked: now()})
	}
	return document.Issuer
}

type issuer struct {
	url   string
	asked time.Duration
}
