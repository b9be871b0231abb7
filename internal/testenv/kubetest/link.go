package kubetest

import (
	"context"
	"io"
	"net"
	"net/url"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
)

// Link is a network path to the API server that a test can freeze, without
// disturbing other clients.
type Link struct {
	// Config leads through the link.
	Config *rest.Config

	gate sync.RWMutex // held for writing while the link is frozen
}

// NewLink returns a link for the user of config. It lasts for the test.
func NewLink(t testing.TB, config *rest.Config) *Link {
	t.Helper()
	server, err := url.Parse(config.Host)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	l := &Link{Config: rest.CopyConfig(config)}
	l.Config.Host = "https://" + listener.Addr().String()

	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server.Host)
			if err != nil {
				_ = near.Close()
				continue
			}
			context.AfterFunc(t.Context(), func() { _, _ = near.Close(), far.Close() })
			running.Go(func() { l.carry(near, far) })
			running.Go(func() { l.carry(far, near) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		running.Wait()
	})
	return l
}

// Freeze holds back every byte and keeps the sockets open, as a partition does,
// until thaw is called or the test ends.
func (l *Link) Freeze(t testing.TB) (thaw func()) {
	l.gate.Lock()
	thaw = sync.OnceFunc(l.gate.Unlock)
	t.Cleanup(thaw)
	return thaw
}

func (l *Link) carry(to, from net.Conn) {
	defer to.Close()
	_, _ = io.Copy(gatedWriter{to, &l.gate}, from) // Either end may hang up.
}

type gatedWriter struct {
	to   io.Writer
	gate *sync.RWMutex
}

func (w gatedWriter) Write(p []byte) (int, error) {
	w.gate.RLock()
	defer w.gate.RUnlock()
	return w.to.Write(p)
}
