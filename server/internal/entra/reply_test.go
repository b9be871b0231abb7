package entra

import (
	"net/http/httptest"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/server/internal/broker"
)

func TestALimitedCallerIsNeverToldToRetryAtOnce(t *testing.T) {
	for wait, want := range map[time.Duration]string{0: "1", time.Millisecond: "1", 2500 * time.Millisecond: "3"} {
		reply := httptest.NewRecorder()
		Wire{}.WriteError(reply, &broker.Failure{Refusal: refusal.New(brokerv1.ReasonRateLimited, "", "wait").After(wait)})
		if got := reply.Header().Get("Retry-After"); got != want {
			t.Errorf("a wait of %v gives Retry-After: %s, want %s", wait, got, want)
		}
	}
}
