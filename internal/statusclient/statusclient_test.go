package statusclient_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/statusclient"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

// answering returns a client whose every probe gets answer's error.
func answering(t *testing.T, answer func(namespace string) error) *client.Client {
	intercept := func(_ context.Context, _ string, request, _ any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, _ ...grpc.CallOption) error {
		return answer(request.(*brokerv1.ProbeCredentialRequest).GetTarget().GetNamespace())
	}
	c := testenv.Must(client.New("unix:///unused", client.Options{DialOptions: []grpc.DialOption{grpc.WithUnaryInterceptor(intercept)}}))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func refusal(reason brokerv1.Reason, retryAfter time.Duration) error {
	_, err := scripted.Fail(reason, retryAfter)(context.Background(), nil)
	return err
}

func credentials(n int) (list []*brokerv1.CredentialStatus) {
	for i := range n {
		name := fmt.Sprint("team-", i)
		list = append(list, &brokerv1.CredentialStatus{Source: name, ProbeTarget: scripted.Azure(name)})
	}
	return list
}

func TestProbesWaitForARateLimitAndOnlyRealFailuresBecomeProblems(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		limit := rate.NewLimiter(1, 20)
		broker := answering(t, func(namespace string) error {
			switch {
			case !limit.Allow():
				return refusal(brokerv1.ReasonRateLimited, 10*time.Second)
			case namespace == "team-70":
				return refusal(brokerv1.ReasonNamespaceNotFound, 0)
			}
			return nil
		})
		list, last := credentials(100), ""
		failures, err := statusclient.ProbeAll(t.Context(), broker, list, 15*time.Second, func(done, failed int) { last = fmt.Sprint(done, failed) })
		if err != nil || last != "100 1" {
			t.Fatalf("got %v and %v, after the progress %q", failures, err, last)
		}
		failures.Mark(list)
		for i, c := range list {
			if c.GetProblem() != (i == 70) || strings.Contains(c.GetLastError().GetMessage(), "NAMESPACE_NOT_FOUND") != (i == 70) {
				t.Errorf("got %v", c)
			}
		}
	})
}

func TestProbesStopWithTheirContextOrTheBroker(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		probed := 0
		_, err := statusclient.ProbeAll(ctx, answering(t, func(string) error { return nil }), credentials(100), time.Second, func(done, _ int) {
			probed = done
			cancel()
		})
		if !errors.Is(err, context.Canceled) || probed > 10 {
			t.Errorf("got %v after %d probes", err, probed)
		}

		start, down := time.Now(), answering(t, func(string) error { return status.Error(codes.Unavailable, "connection refused") })
		_, err = statusclient.ProbeAll(t.Context(), down, credentials(100), time.Second, func(int, int) {})
		if took := time.Since(start); !strings.Contains(fmt.Sprint(err), "connection refused") || took > 2*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	})
}
