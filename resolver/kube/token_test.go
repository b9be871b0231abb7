package kube_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/kube"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

func TestServiceAccountTokens(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	for _, name := range []string{"workload", "other"} {
		c.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: %s}}", namespace, name))
	}
	c.Allow(t, "system:serviceaccount:"+namespace+":broker", namespace,
		`[{apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [workload, absent], verbs: [create]}]`)
	r, err := kube.New(c.ServiceAccount(t, namespace, "broker"), kube.Options{Namespaces: []string{namespace}})
	testenv.NoError(t, err)
	federation := func(namespace, name string) *plan.Federation {
		return &plan.Federation{Namespace: namespace, ServiceAccount: name, Audiences: []string{"cloud"}, Lifetime: 20 * time.Minute}
	}
	awaitRefusal := func(t *testing.T, f *plan.Federation, reason brokerv1.Reason, text string) {
		t.Helper()
		testenv.Eventually(t, func() error {
			_, err := r.ServiceAccountToken(t.Context(), f)
			return refused(err, reason, text)
		})
	}

	t.Run("have the subject, audience, lifetime and issuer that were announced", func(t *testing.T) {
		f := federation(namespace, "workload")
		var claims jwt.RegisteredClaims
		testenv.Eventually(t, func() error {
			token, err := r.ServiceAccountToken(t.Context(), f)
			if err == nil {
				_, _, err = jwt.NewParser().ParseUnverified(token.Reveal(), &claims)
			}
			return err
		})
		if claims.Subject != f.Subject() || !slices.Equal(claims.Audience, f.Audiences) ||
			claims.ExpiresAt.Sub(claims.IssuedAt.Time) != f.Lifetime || claims.Issuer != r.Issuer(t.Context(), f) {
			t.Errorf("got %+v, from issuer %q", claims, r.Issuer(t.Context(), f))
		}
	})
	t.Run("have accounts that check can list", func(t *testing.T) {
		view := testenv.Must(synced(t, c.Config, kube.Options{Namespaces: []string{namespace}}).View(t.Context(), false))
		accounts, err := view.List(t.Context(), object.KindServiceAccount)
		if !slices.ContainsFunc(accounts, func(o *object.Object) bool { return o.Name == "ServiceAccount/"+namespace+"/workload" }) {
			t.Errorf("got %d accounts and %v, want workload among them", len(accounts), err)
		}
	})
	t.Run("are never for the API server itself", func(t *testing.T) {
		if _, err := r.ServiceAccountToken(t.Context(), &plan.Federation{Namespace: namespace, ServiceAccount: "workload"}); err == nil {
			t.Error("got a token with no audience")
		}
	})
	t.Run("are refused with the fix", func(t *testing.T) {
		awaitRefusal(t, federation(namespace, "absent"), brokerv1.ReasonCredentialNotFound, "/absent does not exist")
		awaitRefusal(t, federation(namespace, "other"), brokerv1.ReasonCredentialInvalid, "serviceaccounts/token")
		awaitRefusal(t, federation("default", "workload"), brokerv1.ReasonNamespaceNotFound, "--watch-namespaces")
	})
	t.Run("are not found in a namespace that is being deleted", func(t *testing.T) {
		c.Delete(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace))
		awaitRefusal(t, federation(namespace, "workload"), brokerv1.ReasonCredentialNotFound, "being deleted")
	})
}
