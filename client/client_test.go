package client_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

var (
	teamA   = scripted.Azure("team-a")
	first   = scripted.Token("first", time.Hour)
	second  = scripted.Token("second", time.Hour)
	refusal = scripted.Fail(brokerv1.ReasonCredentialDisabled, 0)
)

func wantToken(t *testing.T, c *client.Client, fingerprint string) *client.Token {
	t.Helper()
	token, err := c.Token(t.Context(), teamA, nil)
	if err != nil || token.Fingerprint != fingerprint {
		t.Fatalf("got %v, %v; want the token %q", token, err, fingerprint)
	}
	return token
}

func wantError(t *testing.T, c *client.Client, target *brokerv1.Target, options *brokerv1.TokenOptions) *client.Error {
	t.Helper()
	token, err := c.Token(t.Context(), target, options)
	failure, ok := errors.AsType[*client.Error](err)
	if !ok || token != nil {
		t.Fatalf("got %v, %v; want a *client.Error", token, err)
	}
	return failure
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	files := client.Options{CAFile: "absent-ca", CertFile: "absent.crt", KeyFile: "absent-key"}
	for address, want := range map[string]string{
		"":                       "neither HOST:PORT",
		"localhost":              "neither HOST:PORT",
		":8443":                  "neither HOST:PORT",
		"https://localhost:8443": "neither HOST:PORT",
		"https://localhost":      "neither HOST:PORT",
		"unix://":                "neither HOST:PORT",
		"localhost:8443":         "absent.crt",
	} {
		if _, err := client.New(address, files); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", address, err, want)
		}
	}
	if _, err := client.New("localhost:8443", client.Options{}); err == nil {
		t.Error("TCP without certificates was accepted")
	}
}

func TestACallWaitsForABrokerThatIsNotUpYet(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, c := scripted.Start(t, scripted.Fail(brokerv1.ReasonNotSynced, time.Second), first)
		broker.Kill()
		time.AfterFunc(45*time.Second, broker.Resume)
		wantToken(t, c, "first")
	})
}

func TestACallWithNoDeadlineEndsWithTheCause(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, c := scripted.Start(t, first)
		broker.Kill()
		err := wantError(t, c, teamA, nil)
		if !errors.Is(err, context.DeadlineExceeded) || err.Refused() || !strings.Contains(err.Message, "while dialing") {
			t.Errorf("got %#v", err)
		}
	})
}

func TestEachReasonIsReadableAndOnlyTemporaryOnesAreRetried(t *testing.T) {
	temporary := map[brokerv1.Reason]bool{
		brokerv1.ReasonCloudUnavailable: true, brokerv1.ReasonNotSynced: true, brokerv1.ReasonAuditUnavailable: true,
		brokerv1.ReasonShuttingDown: true, brokerv1.ReasonRateLimited: true, brokerv1.ReasonInternal: true,
	}
	for _, reason := range brokerv1.Reasons() {
		testenv.InVirtualTime(t, func(t *testing.T) {
			broker, c := scripted.Start(t, scripted.Fail(reason, time.Second))
			err := wantError(t, c, teamA, nil)
			if err.Reason != reason || err.RetryAfter != time.Second || status.Code(err) != reason.Code() {
				t.Errorf("%s: got %#v", reason, err)
			}
			if calls := len(broker.Requests()); err.Refused() == temporary[reason] || (calls > 1) != temporary[reason] {
				t.Errorf("%s: refused: %v, after %d calls", reason, err.Refused(), calls)
			}
		})
	}
}

func TestRetriesWaitAsLongAsToldWithJitter(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		busy := scripted.Fail(brokerv1.ReasonRateLimited, time.Second)
		broker, c := scripted.Start(t, busy, busy, busy, first)
		wantToken(t, c, "first")
		requests, pauses := broker.Requests(), map[time.Duration]bool{}
		for i := 1; i < len(requests); i++ {
			pause := requests[i].At.Sub(requests[i-1].At)
			pauses[pause] = true
			if pause < time.Second {
				t.Errorf("came back after %v", pause)
			}
		}
		if len(pauses) < 2 {
			t.Errorf("no jitter in %v", pauses)
		}
	})
}

func TestALongRetryDelayIsLeftToTheCaller(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, c := scripted.Start(t, scripted.Fail(brokerv1.ReasonCloudUnavailable, 30*time.Second), first)
		if err := wantError(t, c, teamA, nil); err.RetryAfter != 30*time.Second {
			t.Errorf("got %#v", err)
		}
	})
}

func TestAnUnansweredCallIsRepeatedWithRoomForASlowCloud(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, c := scripted.Start(t, func(ctx context.Context, target *brokerv1.Target) (*brokerv1.Token, error) {
			select {
			case <-time.After(15 * time.Second):
				return first(ctx, target)
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		})
		wantToken(t, c, "first")
	})
}

func TestAReplyWithoutATokenIsAnError(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, c := scripted.Start(t, func(ctx context.Context, _ *brokerv1.Target) (*brokerv1.Token, error) {
			return first(ctx, scripted.AWS("team-a"))
		})
		if err := wantError(t, c, teamA, nil); err.Reason != brokerv1.ReasonInternal {
			t.Errorf("got %#v", err)
		}
	})
}

func TestCloseEndsCallsThatWait(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, c := scripted.Start(t, scripted.Hang)
		time.AfterFunc(time.Second, func() { _ = c.Close() })
		if err := wantError(t, c, teamA, nil); !errors.Is(err, net.ErrClosed) {
			t.Errorf("got %#v", err)
		}
	})
}

func TestATokenShowsItsSecretOnlyThroughReveal(t *testing.T) {
	_, c := scripted.Start(t, first)
	token := wantToken(t, c, "first")
	var out bytes.Buffer
	for _, value := range []any{token, *token, struct{ hidden client.Token }{*token}} {
		fmt.Fprintf(&out, "%v %+v %#v %s %q\n", value, value, value, value, value)
		slog.New(slog.NewTextHandler(&out, nil)).Info("text", "token", value)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("json", "token", value)
		if err := json.NewEncoder(&out).Encode(value); err != nil {
			t.Error(err)
		}
	}
	if secret := token.Reveal().GetAzure().GetAccessToken(); secret != "secret-first" || strings.Contains(out.String(), secret) {
		t.Errorf("revealed %q, and printed:\n%s", secret, &out)
	}
}

func TestAClientThatAskedForALoginTakesNothingElse(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, c := scripted.Start(t, first)
		wantToken(t, c, "first") // This is no fallback either.
		testenv.WantMentions(t, wantError(t, c, teamA, client.RegistryLogin("r.azurecr.io")).Message, "no login")
	})
}
