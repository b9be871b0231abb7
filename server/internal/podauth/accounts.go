// Package podauth authenticates a pod by a token of its ServiceAccount, and checks that the
// ServiceAccount behind a token or an enrolled certificate still exists.
//
// Only the API server's TokenReview proves a token. What a token says about itself is used to
// refuse it early, and never to accept it. No error or log line holds any part of a token.
package podauth

import (
	"context"
	"crypto/x509"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
)

// Cluster is the API server. Its errors are client-go's.
type Cluster interface {
	ReviewToken(context.Context, *authenticationv1.TokenReview) (*authenticationv1.TokenReview, error)
	ServiceAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error)
}

// Config is what Accounts are made of. The fields are those of server.Options, with defaults filled in.
type Config struct {
	Cluster      Cluster
	TrustDomain  string
	MaxStaleness time.Duration
	Resolver     *resolver.Resolver
	Logger       *slog.Logger
	Metrics      prometheus.Registerer
}

// Accounts is what the listeners for pods share. It is safe for concurrent use.
type Accounts struct {
	Config
	existing *memory[accountKey, bool]
	lookups  *limit.Semaphore // by ServiceAccount, so that its pods share one request

	reviews, unauthenticated *prometheus.CounterVec
}

// New returns Accounts. Without a Cluster they accept nobody.
func New(config Config) *Accounts {
	with := promauto.With(config.Metrics)
	a := &Accounts{
		Config: config, existing: newMemory[accountKey, bool](config.MaxStaleness), lookups: limit.NewSemaphore(1),
		reviews: with.NewCounterVec(prometheus.CounterOpts{Name: "credbroker_token_reviews_total", Help: "TokenReviews, by result."}, []string{"result"}),
		unauthenticated: with.NewCounterVec(prometheus.CounterOpts{
			Name: "credbroker_unauthenticated_requests_total", Help: "Requests to a listener for pods that were refused before their token was accepted.",
		}, []string{"listener", "reason"}),
	}
	for _, result := range []string{accepted, rejected, unavailable} {
		a.reviews.WithLabelValues(result)
	}
	return a
}

// ServiceAccount names a ServiceAccount.
type ServiceAccount struct{ Namespace, Name string }

func (s ServiceAccount) String() string { return s.Namespace + "/" + s.Name }

// accountKey is one ServiceAccount, and not a later one of the same name.
type accountKey struct {
	ServiceAccount
	uid string
	// enrolledAt, in Unix seconds, takes the place of uid for a certificate that has none.
	enrolledAt int64
	// A namespace that is replaced has a new life, so its ServiceAccounts are looked up at once.
	namespaceLife uint64
}

// VerifyEnrolled returns a broker.Caller's Verify for an enrolled certificate.
func (a *Accounts) VerifyEnrolled(cert *x509.Certificate) func(context.Context) error {
	e := mtls.EnrollmentOf(cert)
	key := accountKey{ServiceAccount: ServiceAccount{e.Namespace, e.ServiceAccount}, uid: e.UID}
	if e.UID == "" {
		key.enrolledAt = e.At.Unix()
	}
	return func(ctx context.Context) error { return a.verify(ctx, key) }
}

// verify refuses a ServiceAccount that has been deleted, or whose namespace is stopped.
func (a *Accounts) verify(ctx context.Context, key accountKey) (err error) {
	if a.Cluster == nil {
		return refusal.New(brokerv1.ReasonUnauthenticated, "", "the certificate came from enrollment, and this broker has no --enroll-listen")
	}
	if key.namespaceLife, err = a.Resolver.NamespaceLife(ctx, key.Namespace); err != nil {
		return err
	}
	exists, ok := a.existing.recall(key)
	if !ok {
		exists, err = a.existing.ask(key, time.Time{}, func() (bool, error) { return a.lookUp(ctx, key) })
	}
	if err == nil && !exists {
		return refusal.New(brokerv1.ReasonUnauthenticated, "",
			"ServiceAccount %s has been deleted since this token or certificate was issued: restart the pod", key.ServiceAccount)
	}
	return err
}

func (a *Accounts) lookUp(ctx context.Context, key accountKey) (exists bool, err error) {
	release, err := waitFor(ctx, a.lookups, key.String())
	if err != nil {
		return false, err
	}
	defer release()
	if exists, ok := a.existing.recall(key); ok {
		return exists, nil
	}
	account, err := a.get(ctx, key.ServiceAccount)
	switch {
	case account == nil:
		return false, err
	case key.uid == "":
		return account.CreationTimestamp.Unix() <= key.enrolledAt, nil
	}
	return string(account.UID) == key.uid, nil
}

// get returns nil and no error for a ServiceAccount that does not exist.
func (a *Accounts) get(ctx context.Context, name ServiceAccount) (*corev1.ServiceAccount, error) {
	ctx, cancel := apiContext(ctx)
	defer cancel()
	account, err := a.Cluster.ServiceAccount(ctx, name.Namespace, name.Name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		a.Logger.Error("ServiceAccounts cannot be read", "error", err)
		return nil, apiFailure(err, "get", "serviceaccounts")
	}
	return account, nil
}
