package resolver_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

func TestARequestForASlowCertificateEndsWithItsCaller(t *testing.T) {
	namespace := strings.ToLower(rand.Text())
	slow := func(namespace, name string) string {
		return fx.WithCertificate(fx.AzureIDs(namespace, name, "a"), fx.EndlessPKCS12())
	}
	for _, secret := range []string{slow(namespace, fx.NamespaceSecret), slow(fx.BrokerNamespace, fx.GlobalSecret)} {
		r := newResolver(t, open(t, resolver.Kinds{}, fx.GrantAll(), fx.Namespace(namespace), secret), resolver.Config{})
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := r.Resolve(ctx, fx.Caller, new(testenv.Must(r.Parse(fx.Azure(namespace, nil), nil)))); reasonOf(err) != brokerv1.ReasonRateLimited || !strings.Contains(err.Error(), "still being opened") {
			t.Errorf("got %v", err)
		}
	}
}

func TestACertificateThatIsNotUsedIsNotWaitedFor(t *testing.T) {
	r := newResolver(t, open(t, resolver.Kinds{}, fx.GrantAll(), fx.WithCertificate(fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.EndlessPKCS12())), resolver.Config{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := r.Resolve(ended, fx.Caller, new(testenv.Must(r.Parse(fx.Azure("a", nil), nil))))
	testenv.NoError(t, err)
}
