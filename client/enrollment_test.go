package client_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

// withEnrolledClient runs test in virtual time, with a client that enrolls for an hour at a time.
func withEnrolledClient(t *testing.T, test func(*testing.T, *scripted.EnrollingBroker, *client.Client, *testenv.Buffer)) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker := scripted.StartEnrolling(t, scripted.Token("first", 2*time.Hour))
		var log testenv.Buffer
		options := broker.ClientOptions()
		options.Logger = slog.New(slog.NewTextHandler(&log, nil))
		c := testenv.Must(client.New(scripted.Address, options))
		defer c.Close()
		test(t, broker, c, &log)
	})
}

// uncached is a target for which the client has no fallback token.
func uncached() *brokerv1.Target {
	target := proto.CloneOf(teamA)
	target.ConsistentRead = true
	return target
}

func TestEnrollmentRenewsNearHalfTheLifeAndNoCallNotices(t *testing.T) {
	withEnrolledClient(t, func(t *testing.T, broker *scripted.EnrollingBroker, c *client.Client, log *testenv.Buffer) {
		// Calls are slow and never stop, so one is in flight at every renewal.
		broker.Script(func(ctx context.Context, target *brokerv1.Target) (*brokerv1.Token, error) {
			select {
			case <-time.After(4 * time.Second):
			case <-ctx.Done():
			}
			return first(ctx, target)
		})
		for end := time.Now().Add(2 * time.Hour); time.Now().Before(end); {
			testenv.Must(c.Token(t.Context(), uncached(), nil))
		}
		enrollments, intervals := broker.Enrollments(), map[time.Duration]bool{}
		for i := 1; i < len(enrollments); i++ {
			interval := enrollments[i].At.Sub(enrollments[i-1].At)
			intervals[interval] = true
			if interval < 26*time.Minute || interval > 30*time.Minute {
				t.Errorf("renewed after %v", interval)
			}
		}
		if len(intervals) < 3 || broker.ExpiredCalls() > 0 || strings.Contains(log.String(), "WARN") {
			t.Errorf("the intervals are %v, and %d calls had an expired certificate:\n%s", intervals, broker.ExpiredCalls(), log)
		}
	})
}

func TestEachEnrollmentReadsTheTokenFileAgain(t *testing.T) {
	withEnrolledClient(t, func(t *testing.T, broker *scripted.EnrollingBroker, c *client.Client, log *testenv.Buffer) {
		wantToken(t, c, "first")
		testenv.NoError(t, os.WriteFile(broker.ClientOptions().EnrollTokenFile, []byte("\uFEFFrotated-token\r\n"), 0o600))
		time.Sleep(31 * time.Minute)
		if got := broker.Enrollments(); len(got) != 2 || got[1].Token != "rotated-token" || strings.Contains(log.String(), "rotated-token") {
			t.Errorf("the broker got %v, and the log has:\n%s", got, log)
		}
	})
}

func TestAWatchContinuesThroughRenewals(t *testing.T) {
	withEnrolledClient(t, func(t *testing.T, broker *scripted.EnrollingBroker, c *client.Client, _ *testenv.Buffer) {
		start := time.Now()
		time.AfterFunc(3*time.Hour, func() { broker.Script(second) })
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour+time.Minute)
		defer cancel()
		var seen []string
		for token, err := range c.Watch(ctx, teamA, nil) {
			testenv.NoError(t, err)
			if seen = append(seen, token.Fingerprint); token.Fingerprint == "second" {
				break
			}
		}
		// Each certificate has a connection of its own, on which the watch starts again.
		enrollments := len(broker.Enrollments())
		if want := append(slices.Repeat([]string{"first"}, enrollments), "second"); enrollments < 6 || !slices.Equal(seen, want) {
			t.Errorf("in %v, with %d enrollments, the watch gave %q", time.Since(start), enrollments, seen)
		}
	})
}

func TestAFailingRenewalIsLoggedEarlyAndIsNoRefusal(t *testing.T) {
	withEnrolledClient(t, func(t *testing.T, broker *scripted.EnrollingBroker, c *client.Client, log *testenv.Buffer) {
		wantToken(t, c, "first")
		broker.FailEnrollment(brokerv1.ReasonRateLimited)
		time.Sleep(31 * time.Minute)
		testenv.WantMentions(t, log.String(), `level=WARN msg="cannot renew the certificate"`, "RATE_LIMITED", "expires_at=2000-01-01T01:00:00")
		testenv.Must(c.Token(t.Context(), uncached(), nil))

		time.Sleep(31 * time.Minute)
		testenv.WantMentions(t, log.String(), `level=ERROR msg="cannot renew the certificate"`)
		wantToken(t, c, "first") // the fallback
		if err := wantError(t, c, uncached(), nil); err.Refused() || !strings.Contains(err.Message, "RATE_LIMITED") {
			t.Errorf("got %#v", err)
		}
		if attempts, lines := len(broker.Enrollments()), strings.Count(log.String(), "cannot renew"); attempts < 100 || attempts > 250 || lines > 40 {
			t.Errorf("%d attempts and %d log lines in about 35 minutes", attempts, lines)
		}

		broker.FailEnrollment("")
		testenv.Must(c.Token(t.Context(), uncached(), nil))
	})
}

func TestARefusedRenewalEndsServiceWhenTheCertificateExpires(t *testing.T) {
	withEnrolledClient(t, func(t *testing.T, broker *scripted.EnrollingBroker, c *client.Client, _ *testenv.Buffer) {
		wantToken(t, c, "first")
		broker.FailEnrollment(brokerv1.ReasonCallerNotGranted)
		time.Sleep(61 * time.Minute)
		if err := wantError(t, c, teamA, nil); err.Reason != brokerv1.ReasonCallerNotGranted || !strings.Contains(err.Message, "127.0.0.1:8444") {
			t.Errorf("got %#v", err)
		}
		broker.FailEnrollment("")
		time.Sleep(15 * time.Second)
		wantToken(t, c, "first")
	})
}

func TestARejectedCertificateIsReplacedAtOnce(t *testing.T) {
	for name, reject := range map[string]func(*scripted.EnrollingBroker){
		"in the handshake, after a new CA": func(b *scripted.EnrollingBroker) { b.ReplaceCA(); b.Restart() },
		"in a call, by a clock that is ahead": func(b *scripted.EnrollingBroker) {
			b.Script(scripted.Fail(brokerv1.ReasonUnauthenticated, 0), first)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withEnrolledClient(t, func(t *testing.T, broker *scripted.EnrollingBroker, c *client.Client, _ *testenv.Buffer) {
				wantToken(t, c, "first")
				synctest.Wait()
				reject(broker)
				testenv.Must(c.Token(t.Context(), uncached(), nil))
				time.Sleep(time.Minute)
				if got := len(broker.Enrollments()); got != 2 {
					t.Errorf("%d enrollments", got)
				}
			})
		})
	}
}

func TestABrokerThatRejectsEveryCertificateIsNotFlooded(t *testing.T) {
	withEnrolledClient(t, func(t *testing.T, broker *scripted.EnrollingBroker, c *client.Client, _ *testenv.Buffer) {
		broker.Script(scripted.Fail(brokerv1.ReasonUnauthenticated, 0))
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		_, err := c.Token(ctx, teamA, nil)
		if got := len(broker.Enrollments()); !errors.Is(err, context.DeadlineExceeded) || got < 10 || got > 25 {
			t.Errorf("%d enrollments, and then %v", got, err)
		}
	})
}

func TestNewNamesWhatIsWrongWithEnrollment(t *testing.T) {
	const jwt = "eyJhbGciOiJFUzI1NiJ9.c2VjcmV0.c2ln"
	broker := scripted.StartEnrolling(t, first)
	for want, change := range map[string]func(*client.Options){
		"not both":          func(o *client.Options) { o.CertFile = "tls.crt" },
		"absent-token":      func(o *client.Options) { o.EnrollTokenFile = "absent-token" },
		"was given a token": func(o *client.Options) { o.EnrollTokenFile = jwt },
		"CA bundle":         func(o *client.Options) { o.CAFile = "" },
		"is not HOST:PORT":  func(o *client.Options) { o.EnrollAddress = "https://broker.test" },
	} {
		options := broker.ClientOptions()
		change(&options)
		_, err := client.New(scripted.Address, options)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, jwt) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
