package kube_test

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver/kube"
	"github.com/credbroker/credbroker/resolver/object"
)

var secretCount = flag.Int("secrets", 500, "how many unrelated Secrets of 50 KB to measure memory with")

func TestUnrelatedSecretsAreCutDownPageByPage(t *testing.T) {
	const size, keptEach, pageAllowance = 50_000, 2 << 10, 8 << 20
	c := kubetest.Start(t) // of its own, to spare the other tests these Secrets
	var creating errgroup.Group
	creating.SetLimit(8)
	for i := range *secretCount {
		creating.Go(func() error {
			return c.Client.Create(t.Context(), &corev1.Secret{
				ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("release-", i)},
				Data:       map[string][]byte{"release": bytes.Repeat([]byte{byte(i)}, size)},
			})
		})
	}
	if err := creating.Wait(); err != nil {
		t.Fatal(err)
	}

	before := liveHeap()
	var peak atomic.Int64
	config := rest.CopyConfig(c.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(req *http.Request) (*http.Response, error) {
			if strings.HasSuffix(req.URL.Path, "/secrets") && req.URL.Query().Has("continue") {
				peak.Store(max(peak.Load(), liveHeap()-before))
			}
			return next.RoundTrip(req)
		})
	})
	r := synced(t, config, kube.Options{})
	settled := liveHeap() - before
	t.Logf("%d Secrets: %.1f MiB live between pages at most, %.1f MiB once settled", *secretCount, float64(peak.Load())/(1<<20), float64(settled)/(1<<20))

	view, _ := r.View(t.Context(), false)
	if secrets, err := view.List(t.Context(), object.KindSecret); len(secrets) != *secretCount {
		t.Fatalf("read %d Secrets (%v)", len(secrets), err)
	}
	if limit := int64(*secretCount*keptEach + pageAllowance); peak.Load() == 0 || peak.Load() > limit || settled > limit {
		t.Errorf("want a paged list, and at most %d bytes", limit)
	}
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // The first only moves what sync.Pools hold.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
