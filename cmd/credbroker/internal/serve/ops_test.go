package serve

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/credbroker/credbroker/internal/testenv"
)

// unreadReply is the reply to a client that has stopped reading.
type unreadReply struct {
	http.ResponseWriter
	read <-chan struct{}
}

func (r unreadReply) Write(p []byte) (int, error) {
	<-r.read
	return len(p), nil
}

func TestClientsThatDoNotReadBlockNoScrape(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		metrics, read := metricsHandler(newRegistry()), make(chan struct{})
		scrape := func(w http.ResponseWriter) {
			metrics.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
		}
		var clients sync.WaitGroup
		defer clients.Wait()
		defer close(read)
		for range 20 {
			clients.Go(func() { scrape(unreadReply{httptest.NewRecorder(), read}) })
			synctest.Wait()
		}
		reply := httptest.NewRecorder()
		if scrape(reply); reply.Code != http.StatusOK {
			t.Errorf("got %d: %s", reply.Code, reply.Body)
		}
	})
}
