package podauth

import (
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

func TestOnlyAnAnswerEndsWhatIsKeptForAnOutage(t *testing.T) {
	for failure, isKept := range map[error]bool{
		tooMany("questions"): true,
		refusal.New(brokerv1.ReasonUnauthenticated, "", "no"): false,
	} {
		m := newMemory[string, bool](time.Hour)
		ask := func(err error) (bool, error) {
			return m.ask("pod", time.Time{}, func() (bool, error) { return err == nil, err })
		}
		_, _ = ask(nil)
		if _, err := ask(failure); err == nil {
			t.Errorf("%v was not returned", failure)
		}
		if got, _ := ask(errOutage); got != isKept {
			t.Errorf("after %v, an outage got %v", failure, got)
		}
	}
}
