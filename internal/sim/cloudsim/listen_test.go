package cloudsim_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

// A name is refused because it could resolve to anything. This one would reach our own listener.
func TestTheClientDialsOnlyLoopbackAddresses(t *testing.T) {
	endpoints := brokertest.StartClouds(t).Endpoints
	byName := strings.Replace(endpoints.STSURL, "127.0.0.1", "localhost", 1)
	reply, err := endpoints.Client.Do(testenv.Must(http.NewRequestWithContext(t.Context(), http.MethodGet, byName, nil)))
	if err == nil {
		_ = reply.Body.Close()
	}
	wantError(t, err, "refusing to dial")
}
