// Package kubelist lists Kubernetes objects in pages of bounded size, and makes a client list
// them again after etcd has been restored from a snapshot.
package kubelist

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// A page of a list is in memory unparsed. The API server limits a page only by count, and an object
// can be 1 MiB. So a page that is too large is cut off, and requested again with fewer objects.
const (
	firstPageCount = 100
	maxPageCount   = 500
	maxPageBytes   = 4 << 20
	pageTimeout    = time.Minute
)

var errPageTooLarge = errors.New("the page is too large")

// Transport is for rest.Config.Wrap. Without it, nothing bounds the size of a page, and no
// restore is noticed.
func Transport(next http.RoundTripper) http.RoundTripper {
	return pageTransport{restoreTransport{next}}
}

// A List asks for one page.
type List = func(context.Context, metav1.ListOptions) (runtime.Object, error)

// Each lists all objects, and returns their resourceVersion. It visits the objects of each page
// before it asks for the next. Keeping an object keeps its whole page in memory.
func Each(ctx context.Context, list List, visit func(metav1.Object)) (version string, err error) {
	// With a resourceVersion, the API server would ignore the limit.
	for opts := (metav1.ListOptions{Limit: firstPageCount}); ; {
		page, size, err := readPage(ctx, list, opts)
		if errors.Is(err, errPageTooLarge) {
			opts.Limit = max(opts.Limit/8, 1)
			continue
		} else if err != nil {
			return "", err
		}
		err = meta.EachListItem(page, func(item runtime.Object) error {
			visit(item.(metav1.Object))
			return nil
		})
		listed := page.(metav1.ListInterface)
		if err != nil || listed.GetContinue() == "" {
			return listed.GetResourceVersion(), err
		}
		// Aim at half the limit, to leave room for larger objects.
		opts.Continue, opts.Limit = listed.GetContinue(), min(max(opts.Limit*(maxPageBytes/2)/max(size, 1), 1), maxPageCount)
	}
}

func readPage(ctx context.Context, list List, opts metav1.ListOptions) (_ runtime.Object, size int64, _ error) {
	body := &pageBody{limited: opts.Limit > 1}
	ctx = context.WithValue(ctx, pageBodyKey{}, body)
	ctx = logr.NewContext(ctx, logr.Discard()) // client-go would log each page that is cut off.
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	page, err := list(ctx, opts)
	return page, body.size, err
}

type pageBodyKey struct{}

// pageBody counts the bytes of a reply.
type pageBody struct {
	io.ReadCloser
	limited bool
	size    int64
}

func (b *pageBody) Read(p []byte) (int, error) {
	if b.limited {
		if b.size >= maxPageBytes {
			return 0, errPageTooLarge
		}
		p = p[:min(int64(len(p)), maxPageBytes-b.size)]
	}
	n, err := b.ReadCloser.Read(p)
	b.size += int64(n)
	return n, err
}

// pageTransport reads a reply through the pageBody in its request's context, if there is one.
type pageTransport struct{ next http.RoundTripper }

func (t pageTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := t.next.RoundTrip(req)
	if body, ok := req.Context().Value(pageBodyKey{}).(*pageBody); ok && err == nil {
		body.ReadCloser, reply.Body = reply.Body, body
	}
	return reply, err
}
