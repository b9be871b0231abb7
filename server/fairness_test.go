package server_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
)

// watchHealth opens up to n health watches as caller, and returns how many it got and why not more.
func (e *environment) watchHealth(caller string, n int) (opened int, err error) {
	health := grpc_health_v1.NewHealthClient(e.dial(e.tlsFor(e.ca, year, caller)))
	for opened = range n {
		if _, err := testenv.Must(health.Watch(e.t.Context(), &grpc_health_v1.HealthCheckRequest{})).Recv(); err != nil {
			return opened, err
		}
	}
	return n, nil
}

func TestHealthWatchesCountTowardsACallersStreams(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const limit = 3
		e.options.Limits.Streams = limit
		e.start(e.tenants()...)
		opened, err := e.watchHealth("stranger.example", 10)
		wantRefusal(t, err, brokerv1.ReasonRateLimited, "--caller-streams")
		if opened != limit {
			t.Errorf("%d watches were opened, want %d", opened, limit)
		}
		e.watch(fx.Azure("a", nil), nil).got(1)
	})
}

func TestManyCallersCannotTakeEveryStream(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const limit = 100
		e.options.Limits.Streams = limit
		e.start(e.tenants()...)
		testenv.Must(e.watchHealth("first.example", limit))
		testenv.Must(e.watchHealth("second.example", limit))
		opened, err := e.watchHealth("third.example", limit)
		wantRefusal(t, err, brokerv1.ReasonRateLimited, "--caller-streams")
		if opened == 0 {
			t.Error("the third caller got no stream")
		}
		e.watch(fx.Azure("a", nil), nil).got(1)
	})
}

func TestCallsThatNeverSendTheirRequestAreCounted(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		stranger := e.dial(e.tlsFor(e.ca, year, "stranger.example"))
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		for range 1500 {
			testenv.Must(stranger.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, brokerv1.BrokerService_GetToken_FullMethodName))
		}
		synctest.Wait()
		_, err := brokerv1.NewBrokerServiceClient(stranger).WhoAmI(ctx, &brokerv1.WhoAmIRequest{})
		wantRefusal(t, err, brokerv1.ReasonRateLimited, "calls in progress")
		e.token(fx.Azure("a", nil))
	})
}

func TestLargeRequestsOfOpenStreamsCountTowardsACallersMemory(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const size, fit = 63 << 10, (128 << 20) / (62 << 10)
		e.start(e.tenants()...)
		health := grpc_health_v1.NewHealthClient(e.dial(e.tlsFor(e.ca, year, "stranger.example")))
		request := &grpc_health_v1.HealthCheckRequest{Service: strings.Repeat("x", size)}
		var err error
		for opened := 0; err == nil && opened < fit+10; opened++ {
			_, err = testenv.Must(health.Watch(t.Context(), request)).Recv()
		}
		wantRefusal(t, err, brokerv1.ReasonRateLimited, "calls in progress")
		e.token(fx.Azure("a", nil))
	})
}

func TestACallerThatTakesNoRepliesLosesAConnection(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const connections, callsOnEach = 2, 5000
		e.options.Limits.Streams = 1
		e.start(e.tenants()...)
		callAndTakeNoReplies := func() error {
			transport := &http.Transport{
				TLSClientConfig: e.tlsFor(e.ca, year, "stranger.example"), ForceAttemptHTTP2: true,
				HTTP2:       &http.HTTP2Config{MaxReceiveBufferPerStream: 1},
				DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return e.listener.DialContext(ctx) },
			}
			conn := testenv.Must(transport.NewClientConn(t.Context(), "https", "broker:443"))
			t.Cleanup(func() { _ = conn.Close() })
			for range callsOnEach {
				const emptyMessage = "\x00\x00\x00\x00\x00"
				request := testenv.Must(http.NewRequest(http.MethodPost, "https://broker"+grpc_health_v1.Health_Check_FullMethodName, strings.NewReader(emptyMessage)))
				request.Header.Set("Content-Type", "application/grpc")
				if _, err := conn.RoundTrip(request); err != nil { //nolint:bodyclose // That would end the stream.
					return err
				}
			}
			return nil
		}
		testenv.NoError(t, callAndTakeNoReplies())
		if callAndTakeNoReplies() == nil {
			t.Errorf("the broker keeps %d replies", connections*callsOnEach)
		}
		e.token(fx.Azure("a", nil))
	})
}

func TestAnAuditLineIsShortWhateverTheCallerWrites(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		target := fx.Azure(strings.Repeat("\x01", 512), nil)
		target.Object = target.GetNamespace()
		e.refused(target, brokerv1.ReasonInvalidRequest)
		if line := e.audit.String(); len(line) > 1024 || len(e.auditLines()) != 1 || !strings.HasPrefix(e.auditLines()[0]["object"], "\x01") {
			t.Errorf("the log has %d bytes: %s", len(line), line)
		}
	})
}

// countingReader counts consistent reads.
type countingReader struct {
	resolver.Reader
	reads *atomic.Int64
}

func (r countingReader) View(ctx context.Context, consistent bool) (catalog.View, error) {
	if consistent {
		r.reads.Add(1)
	}
	return r.Reader.View(ctx, consistent)
}

func TestAnEditChargesTheConsistentReadsOfStreams(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const streams, burst = 30, 10
		var reads atomic.Int64
		e.options.Limits.ConsistentReadRate = 1
		e.wrap = func(r resolver.Reader) resolver.Reader { return countingReader{r, &reads} }
		e.app("a")
		e.app("rotated")
		e.start(fx.AzureSecret("a", fx.NamespaceSecret, "a"))
		target := fx.Azure("a", nil)
		target.ConsistentRead = true
		var open []*stream
		for range streams {
			time.Sleep(time.Second)
			open = append(open, e.watch(target, nil))
			open[len(open)-1].got(1)
		}

		reads.Store(0)
		e.apply(secretOfApp("rotated"))
		synctest.Wait()
		if got := reads.Load(); got > burst {
			t.Fatalf("one edit caused %d consistent reads, and the limit is %d", got, burst)
		}
		time.Sleep(streams * time.Second)
		for _, s := range open {
			s.got(1)
		}

		e.write("grant.yaml", fx.Namespace("c"))
		for _, s := range open {
			if took := s.ends(brokerv1.ReasonCallerNotGranted); took > 0 {
				t.Errorf("a revocation waited %v for the limit", took)
			}
		}
	})
}

func TestRefusalsCannotFillTheAuditLog(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const requests, burst = 4000, 2500
		e.start(e.tenants()...)
		stranger := e.as("stranger.example")
		for i := range requests {
			_, err := stranger.GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: fx.Azure(fmt.Sprint("n", i), nil)})
			testenv.NoError(t, brokertest.CheckRefusal(err, brokerv1.ReasonCallerNotGranted))
		}
		if lines := strings.Count(e.audit.String(), "\n"); lines != burst {
			t.Errorf("%d refusals left %d lines", requests, lines)
		}
		e.refused(fx.Azure("b", nil), brokerv1.ReasonCredentialNotFound)
		testenv.WantMentions(t, e.audit.String(), string(brokerv1.ReasonCredentialNotFound))
	})
}
