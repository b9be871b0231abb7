package kube_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/kube"
	"github.com/credbroker/credbroker/resolver/object"
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// run runs a Reader for the length of the test, without waiting for it to sync.
func run(t *testing.T, config *rest.Config, opts kube.Options) *kube.Reader {
	t.Helper()
	opts.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	r, err := kube.New(config, opts)
	testenv.NoError(t, err)
	done := make(chan error)
	go func() { done <- r.Run(t.Context()) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return r
}

// synced is run, and waits until every kind can be read.
func synced(t *testing.T, config *rest.Config, opts kube.Options) *kube.Reader {
	t.Helper()
	r := run(t, config, opts)
	testenv.Eventually(t, func() error { return r.WaitForSync(t.Context()) })
	return r
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// failing returns config with a proxy in the way that answers some URLs itself.
func failing(config *rest.Config, status int, matches func(*url.URL) bool) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if matches(req.URL) {
				return &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{}, Request: req}, nil
			}
			return next.RoundTrip(req)
		})
	})
	return config
}

func get(ctx context.Context, r *kube.Reader, consistent bool, key object.Key) (*object.Object, error) {
	view, err := r.View(ctx, consistent)
	if err != nil {
		return nil, err
	}
	return view.Get(ctx, key)
}

// await waits until the watches show the object, or with present false its absence.
func await(t *testing.T, r *kube.Reader, key object.Key, present bool) (o *object.Object) {
	t.Helper()
	testenv.Eventually(t, func() (err error) {
		if o, err = get(t.Context(), r, false, key); err == nil && (o != nil) != present {
			return fmt.Errorf("%s is present: %t", key, !present)
		}
		return err
	})
	return o
}

// refused returns nil if err is a refusal with this reason and text.
func refused(err error, reason brokerv1.Reason, text string) error {
	if e, ok := errors.AsType[*refusal.Error](err); ok && e.Reason == reason && strings.Contains(e.Message, text) {
		return nil
	}
	return fmt.Errorf("want %s with %q, got: %w", reason, text, err)
}

func secretKey(namespace, name string) object.Key {
	return object.Key{Kind: object.KindSecret, Namespace: namespace, Name: name}
}

func secret(namespace, name string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: %s}, stringData: {AccessKeyID: a, SecretAccessKey: b}}", namespace, name)
}

// The rules of RBAC that a Reader needs.
const (
	readClusterKinds = `
- {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
- apiGroups: [credbroker.dev]
  resources: [azuresharedidentities, callergrants, awsclustercontrolleridentities, awsclusterstaticidentities, awsclusterroleidentities]
  verbs: [get, list, watch]`
	readSecrets = `
- {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}`
	readOtherNamespacedKinds = `
- {apiGroups: [credbroker.dev], resources: [awsserviceaccountidentities, azureresourcegroups], verbs: [get, list, watch]}
- {apiGroups: [resources.azure.com], resources: [resourcegroups], verbs: [get, list, watch]}`
)
