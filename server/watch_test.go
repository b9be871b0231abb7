package server_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// stream is an open WatchToken. err is set once tokens is closed.
type stream struct {
	t      *testing.T
	tokens chan *brokerv1.Token
	err    error
}

func (e *environment) watch(target *brokerv1.Target, options *brokerv1.TokenOptions) *stream {
	s := &stream{t: e.t, tokens: make(chan *brokerv1.Token, 1000)}
	replies := testenv.Must(e.broker.WatchToken(e.t.Context(), &brokerv1.WatchTokenRequest{Target: target, Options: options}))
	go func() {
		defer close(s.tokens)
		for s.err == nil {
			var reply *brokerv1.WatchTokenResponse
			if reply, s.err = replies.Recv(); s.err == nil {
				s.tokens <- reply.GetToken()
			}
		}
	}()
	return s
}

// got asserts how many tokens have arrived since it was last called, with no time
// passing, and returns the last.
func (s *stream) got(want int) (last *brokerv1.Token) {
	s.t.Helper()
	synctest.Wait()
	if len(s.tokens) != want {
		s.t.Fatalf("%d tokens arrived, want %d", len(s.tokens), want)
	}
	for range want {
		last = <-s.tokens
	}
	return last
}

// ends waits for the stream to end with no further token, and returns how long that took.
func (s *stream) ends(want brokerv1.Reason) time.Duration {
	s.t.Helper()
	start := time.Now()
	if token, open := <-s.tokens; open {
		s.t.Fatalf("got a token of %v, want %s", token.GetIdentity(), want)
	}
	wantRefusal(s.t, s.err, want)
	return time.Since(start)
}

func TestAStreamFollowsEditsAndOnlyThose(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("global")
		e.app("a")
		e.app("rotated")
		global := strings.Replace(fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"), fx.Subscription("global"), fx.Subscription("a"), 1)
		e.start(global)
		s := e.watch(fx.Azure("a", nil), nil)
		s.got(1)
		for _, app := range list("a", "rotated") {
			e.apply(global, secretOfApp(app))
			if got, _ := e.whose(s.got(1)); got != fx.GUID(app) {
				t.Errorf("got a token of %s, want that of %s", got, app)
			}
			e.write("unrelated.yaml", fx.Namespace(app+"-neighbour"))
			s.got(0)
		}
		if lines := e.auditLines(); len(lines) != 3 || lines[2]["rpc"] != "WatchToken" {
			t.Errorf("the audit log has %v", lines)
		}
	})
}

func TestAStreamEndsAtOnceWhenAccessIsTakenAway(t *testing.T) {
	for reason, revoke := range map[brokerv1.Reason]func(e *environment, objects []string){
		brokerv1.ReasonCallerNotGranted:    func(e *environment, _ []string) { e.write("grant.yaml") },
		brokerv1.ReasonNamespaceNotAllowed: func(e *environment, o []string) { e.apply(append(o[1:], fx.Role("r", "Role/jump", "{list: [b]}"))...) },
		brokerv1.ReasonCredentialDisabled:  func(e *environment, o []string) { e.apply(append(o[:4], fx.Disabled(o[4]))...) },
		brokerv1.ReasonCredentialNotFound:  func(e *environment, o []string) { e.apply(o[1:]...) },
		brokerv1.ReasonShuttingDown:        func(e *environment, _ []string) { e.drain() },
	} {
		simulate(t, func(t *testing.T, e *environment) {
			objects := e.tenants()
			e.start(objects...)
			s := e.watch(fx.AWS("a", "Role/r"), nil)
			s.got(1)
			start := time.Now()
			revoke(e, slices.Clone(objects))
			s.ends(reason)
			if time.Since(start) > 2*time.Second {
				t.Errorf("%s took %v", reason, time.Since(start))
			}
		})
	}
}

func TestAStreamAloneKeepsItsTokenFresh(t *testing.T) {
	for _, target := range bothClouds() {
		simulate(t, func(t *testing.T, e *environment) {
			e.start(e.tenants()...)
			s := e.watch(target, nil)
			held := s.got(1)
			for range 10 {
				next := <-s.tokens
				if left := time.Until(held.GetExpiresAt().AsTime()); left < 25*time.Minute || left > 37*time.Minute {
					t.Errorf("a new token came with %v left on the old one", left)
				}
				held = next
			}
			e.Entra.RemoveApp(fx.Tenant, fx.GUID("a"))
			e.STS.RemoveRole(fx.RoleARN("r"))
			s.ends(brokerv1.ReasonCloudRefused)
		})
	}
}

func TestAStreamRidesOutACloudOutageUntilItsTokenIsNearlyGone(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		s := e.watch(fx.Azure("a", nil), nil)
		s.got(1)
		e.inject(cloudsim.Fault{Status: 503})
		if took := s.ends(brokerv1.ReasonCloudUnavailable); took != 59*time.Minute {
			t.Errorf("it ended after %v", took)
		}
	})
}

func TestATokenThatOneCallerForcesReachesTheStreams(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		s := e.watch(fx.Azure("a", nil), nil)
		forcing := e.watch(fx.Azure("a", nil), &brokerv1.TokenOptions{
			RejectedFingerprint: s.got(1).GetFingerprint(), Azure: &brokerv1.AzureTokenOptions{Claims: `{"access_token":{}}`},
		})
		if forcing.got(1).GetFingerprint() != s.got(1).GetFingerprint() {
			t.Error("the streams have different tokens")
		}
		time.Sleep(20 * time.Minute)
		forcing.got(0)
	})
}

func TestAStreamEndsWhenItsCallersCertificateExpires(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		e.broker = brokerv1.NewBrokerServiceClient(e.dial(e.tlsFor(e.ca, 7*time.Minute, fx.Caller)))
		s := e.watch(fx.Azure("a", nil), nil)
		s.got(1)
		if took := s.ends(brokerv1.ReasonUnauthenticated); took != 7*time.Minute {
			t.Errorf("it ended after %v", took)
		}
	})
}

// secretOfApp is the credential of namespace a, for any app in the subscription of the app a.
func secretOfApp(app string) string {
	return strings.Replace(fx.AzureSecret("a", fx.NamespaceSecret, app), fx.Subscription(app), fx.Subscription("a"), 1)
}
