package kit_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
)

// The manual's table, which test/docs compares with the code, has each one's reason and severity.
func TestEveryFailureOfTheBrokerGivesConditionsWithItsMessage(t *testing.T) {
	failures := []*client.Error{{Code: codes.Unavailable}}
	for _, reason := range brokerv1.Reasons() {
		failures = append(failures, &client.Error{Code: reason.Code(), Reason: reason})
	}
	for _, failure := range failures {
		failure.Message = "the fix"
		wrapped := fmt.Errorf("in an SDK: %w", failure)
		ready, ok := kit.NotReady(wrapped)
		principal := kit.PrincipalConditions(wrapped)
		if !ok || ready.Status != "False" || !strings.Contains(ready.Message, "the fix") || principal[1].Reason != "PrincipalCredentialRetrievalFailed" {
			t.Errorf("%q gives %+v and %+v", failure.Reason, ready, principal)
		}
	}
}

func TestOnlyTheBrokersErrorsBecomeReady(t *testing.T) {
	for _, err := range []error{nil, errors.New("the API server is down")} {
		if ready, ok := kit.NotReady(err); ok {
			t.Errorf("%v gives %+v", err, ready)
		}
	}
}

func TestARetryIsNeverSoonerThanTheBrokerAsked(t *testing.T) {
	for _, code := range []codes.Code{codes.Unavailable, codes.PermissionDenied} {
		if got := kit.RetryAfter(&client.Error{Code: code, RetryAfter: time.Hour}); got != time.Hour {
			t.Errorf("after %v: %v", code, got)
		}
		if got := kit.RetryAfter(&client.Error{Code: code}); got < time.Second || got > time.Minute {
			t.Errorf("after %v with no advice: %v", code, got)
		}
	}
}
