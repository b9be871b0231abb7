package call

import (
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
)

func TestWatchPrintsANewSourceOfTheSameTokenAndStopsAtANewSubscription(t *testing.T) {
	from := func(source, subscription string) *client.Token {
		return &client.Token{Fingerprint: "same", Identity: &brokerv1.Identity{Source: source, SubscriptionId: subscription}}
	}
	var out strings.Builder
	err := printChanges(&out, output.Flag{}, from("old", "a"), func(yield func(*client.Token, error) bool) {
		_ = yield(from("old", "a"), nil) && yield(from("new", "a"), nil) && yield(from("new", "a"), nil) && yield(from("new", "b"), nil)
	})
	if got := out.String(); err == nil || strings.Contains(got, "old") || strings.Count(got, "new") != 1 {
		t.Errorf("got %v after:\n%s", err, got)
	}
}
