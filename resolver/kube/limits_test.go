package kube_test

import (
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/kube"
)

// createSecrets creates Secrets "s-000" and so on, each with one value of size bytes.
func createSecrets(t *testing.T, c *kubetest.Cluster, namespace string, count int, key string, size int) {
	t.Helper()
	for i := range count {
		created := &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprintf("s-%03d", i)},
			StringData: map[string]string{key: strings.Repeat("x", size)},
		}
		testenv.NoError(t, c.Client.Create(t.Context(), created))
	}
	t.Cleanup(func() {
		for i := range count {
			c.Delete(t, secret(namespace, fmt.Sprintf("s-%03d", i)))
		}
	})
}

// measuredBody raises largest to the number of bytes that were read from it.
type measuredBody struct {
	io.ReadCloser
	read    int64
	largest *atomic.Int64
}

func (b *measuredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.read += int64(n)
	b.largest.Store(max(b.largest.Load(), b.read))
	return n, err
}

func TestOversizedSecretsAreListedInSmallPagesAndNotKept(t *testing.T) {
	const count, allowance = 30, 5 << 20
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	createSecrets(t, c, namespace, count, "AZURE_CLIENT_SECRET", 1_000_000)
	var largestPage atomic.Int64
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			reply, err := next.RoundTrip(req)
			if err == nil && path.Base(req.URL.Path) == "secrets" {
				reply.Body = &measuredBody{ReadCloser: reply.Body, largest: &largestPage}
			}
			return reply, err
		})
	})

	before := liveHeap()
	r := synced(t, config, kube.Options{Namespaces: []string{namespace}})
	if kept := liveHeap() - before; kept > allowance {
		t.Errorf("%d bytes are kept, want at most %d", kept, allowance)
	}
	if got := largestPage.Load(); got == 0 || got > allowance {
		t.Errorf("the largest page had %d bytes, want 1 to %d", got, allowance)
	}
	for i := range count {
		o := await(t, r, secretKey(namespace, fmt.Sprintf("s-%03d", i)), true)
		if problems := o.Describe(o.Problems); !strings.Contains(problems, "16 KiB") {
			t.Fatalf("%s has the problems %q, want the limit", o.Name, problems)
		}
	}
}

func TestANamespacePastItsShareOfMemoryFailsAloneUntilThereIsRoom(t *testing.T) {
	c := kubetest.Shared(t)
	full, other := c.Namespace(t, "full"), c.Namespace(t, "other")
	createSecrets(t, c, full, 66, "AZURE_CLIENT_CERTIFICATE", 255<<10)
	createSecrets(t, c, other, 1, "AZURE_CLIENT_CERTIFICATE", 255<<10)
	r := synced(t, c.Config, kube.Options{Namespaces: []string{full, other}, MaxStaleness: 10 * time.Second})
	problemsOf := func(namespace, name string) string {
		o := await(t, r, secretKey(namespace, name), true)
		return o.Describe(o.Problems)
	}
	if got := problemsOf(full, "s-065"); !strings.Contains(got, "16 MiB") {
		t.Errorf("the last Secret has the problems %q, want the limit", got)
	}
	if got := problemsOf(full, "s-000") + problemsOf(other, "s-000"); got != "" {
		t.Errorf("a Secret within the limit has the problems %q", got)
	}

	c.Delete(t, secret(full, "s-000"))
	c.Delete(t, secret(full, "s-001"))
	testenv.Eventually(t, func() error {
		if got := problemsOf(full, "s-065"); got != "" {
			return fmt.Errorf("with room again, it still has the problems %q", got)
		}
		return nil
	})
}

func TestOneNamespacesReadsAreBoundedAndLeaveRoomForOthers(t *testing.T) {
	const attempts, wantAtMost = 100, 8
	c := kubetest.Shared(t)
	busy, other := c.Namespace(t, "busy"), c.Namespace(t, "other")
	var hanging atomic.Int32
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if strings.Contains(req.URL.Path, busy) {
				hanging.Add(1)
				defer hanging.Add(-1)
				<-req.Context().Done()
			}
			return next.RoundTrip(req)
		})
	})
	r := synced(t, config, kube.Options{})
	read := func(namespace string) error {
		_, err := get(t.Context(), r, true, secretKey(namespace, "keys"))
		return err
	}

	var started, running sync.WaitGroup
	t.Cleanup(running.Wait)
	for range attempts {
		started.Add(1)
		running.Go(func() { started.Done(); _ = read(busy) })
	}
	started.Wait()
	testenv.Eventually(t, func() error {
		if got := hanging.Load(); got < wantAtMost {
			return fmt.Errorf("only %d requests have reached the API server", got)
		}
		return nil
	})
	testenv.NoError(t, read(other))
	if got := hanging.Load(); got > wantAtMost {
		t.Errorf("one namespace has %d requests at the API server, want at most %d", got, wantAtMost)
	}
}

func TestASecretWhoseDataDidNotChangeIsNotParsedAgain(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	c.Apply(t, secret(namespace, "keys"))
	r := synced(t, c.Config, kube.Options{})
	before := await(t, r, secretKey(namespace, "keys"), true)

	c.Apply(t, strings.Replace(secret(namespace, "keys"), "metadata: {", "metadata: {labels: {a: b}, ", 1))
	c.Apply(t, secret(namespace, "later"))
	await(t, r, secretKey(namespace, "later"), true)
	if after := await(t, r, before.Key, true); after.Version == before.Version || after.Secret != before.Secret {
		t.Error("want a new version, with the same parsed data")
	}
}
