//go:build linux

package hostile_test

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// podAddress is where the hostile tenant's own connections come from.
const podAddress = "127.0.0.2"

// An attack repeats one step, with no pause, until it is stopped or has taken all its steps.
type attack struct {
	name           string
	workers, steps int
	enough         int // the steps that take it past the broker's limit, if they reach the broker
	// after must have had enough steps first, since this one would get it refused.
	after *attack
	// step makes attempt n, and returns an error unless it reached the part of the broker that it
	// is meant for. What it opens stays open until ctx ends.
	step func(ctx context.Context, n int) error

	reached, missed atomic.Int64
	lastMiss        atomic.Pointer[error]
}

func (a *attack) hasHadEnough() bool { return a.reached.Load() >= int64(a.enough) }

// checkProgress returns an error if too few steps are left for the attack to have its effect.
func (a *attack) checkProgress() error {
	if missed := a.missed.Load(); missed > int64(a.steps-a.enough) {
		return fmt.Errorf("%s: %d of %d steps missed, the last with: %w", a.name, missed, a.steps, *a.lastMiss.Load())
	}
	return nil
}

// answered returns err unless the broker served the call, limited it, or gave one of the reasons.
func answered(err error, reasons ...brokerv1.Reason) error {
	if slices.Contains(append(reasons, brokerv1.ReasonRateLimited), brokertest.ReasonOf(err)) {
		return nil
	}
	return err
}

// firstReply waits for a stream's first message.
func firstReply[T any](stream grpc.ServerStreamingClient[T], err error) error {
	if err == nil {
		_, err = stream.Recv()
	}
	return answered(err)
}

// launch starts the attacks that list returns. stop ends them, and closes what they opened.
func (e *environment) launch(list func(context.Context) []*attack) (attacks []*attack, stop func()) {
	ctx, cancel := context.WithCancel(e.t.Context())
	attacks = list(ctx)
	var wg sync.WaitGroup
	for _, a := range attacks {
		for first := range a.workers {
			wg.Go(func() {
				for a.after != nil && !a.after.hasHadEnough() && ctx.Err() == nil {
					time.Sleep(100 * time.Millisecond)
				}
				for n := first; n < a.steps && ctx.Err() == nil; n += a.workers {
					if err := a.step(ctx, n); err != nil {
						a.lastMiss.Store(&err)
						a.missed.Add(1)
					} else {
						a.reached.Add(1)
					}
				}
			})
		}
	}
	return attacks, func() {
		cancel()
		wg.Wait()
	}
}

func (e *environment) everyAttack(ctx context.Context) []*attack {
	return append(e.throughObjects(), e.fromItsPod(ctx)...)
}

func (e *environment) getHostile(ctx context.Context, secret string, scopeNumber int, options ...grpc.CallOption) error {
	_, err := e.controller.GetToken(ctx, &brokerv1.GetTokenRequest{
		Target:  fx.Azure(hostile, fx.From(secret)),
		Options: &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{Scopes: []string{scope(scopeNumber)}}},
	}, options...)
	return err
}

// overfillCache gets more tokens, and more failures, than the cache holds. It comes before the
// attacks, which leave the hostile namespace too few calls to the cloud for that.
func (e *environment) overfillCache() {
	var g errgroup.Group
	g.SetLimit(8)
	for n := range cacheEntries + 100 {
		g.Go(func() error { return e.getHostile(e.t.Context(), nthSecret("good", n), n/secretsOfEachSort) })
		g.Go(func() error {
			return brokertest.CheckRefusal(e.getHostile(e.t.Context(), nthSecret("wrong", n), n/secretsOfEachSort), brokerv1.ReasonCloudRefused)
		})
	}
	testenv.NoError(e.t, g.Wait())
}

// throughObjects are the attacks that need only objects, which the shared controller then asks about.
func (e *environment) throughObjects() []*attack {
	get := func(ctx context.Context, secret string, scopeNumber int, reasons ...brokerv1.Reason) error {
		ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond) // The fetch goes on.
		defer cancel()
		var broker peer.Peer // It is set once the call has been sent.
		err := e.getHostile(ctx, secret, scopeNumber, grpc.Peer(&broker))
		if status.Code(err) == codes.DeadlineExceeded && broker.Addr != nil {
			return nil
		}
		return answered(err, append(reasons, brokerv1.ReasonCloudUnavailable)...)
	}
	misses := func(sort string, reasons ...brokerv1.Reason) func(context.Context, int) error {
		return func(ctx context.Context, n int) error {
			return get(ctx, nthSecret(sort, n), n/secretsOfEachSort, reasons...)
		}
	}
	rewrite := func(name, key string, value func() []byte) func(context.Context, int) error {
		return func(ctx context.Context, n int) error {
			secrets, secret := e.Clientset.CoreV1().Secrets(hostile), secretWith(name, key, value())
			_, err := secrets.Update(ctx, secret, metav1.UpdateOptions{})
			if apierrors.IsNotFound(err) {
				_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
			}
			return errors.Join(err, get(ctx, name, n, brokerv1.ReasonCredentialInvalid))
		}
	}
	const keys = secretsOfEachSort * scopes
	return []*attack{
		{name: "tokens that would fill the cache", workers: 2, enough: 100, steps: keys, step: misses("good")},
		{name: "failures that would fill the cache", workers: 2, enough: 100, steps: keys, step: misses("wrong", brokerv1.ReasonCloudRefused)},
		{name: "federated fetches that hang", workers: 16, enough: keys, steps: 2 * keys, step: misses("hung")},
		{name: "signatures with a large key", workers: 4, enough: 64, steps: keys, step: misses("signing", brokerv1.ReasonCloudRefused)},
		{name: "edits of an oversized Secret", workers: 1, enough: 160, steps: 200, step: rewrite("edited", "AZURE_CLIENT_SECRET", megabyte)},
		{name: "slow PKCS#12 files", workers: 1, enough: 3, steps: 100, step: rewrite("pfx", "AZURE_CLIENT_CERTIFICATE", func() []byte {
			return append(slowPKCS12(), rand.Text()...) // What follows the file makes it new.
		})},
		{name: "edits that each need a status write", workers: 1, enough: 100, steps: 10 * identities, step: func(ctx context.Context, n int) error {
			identity := &v1alpha1.AWSServiceAccountIdentity{ObjectMeta: metav1.ObjectMeta{Namespace: hostile, Name: fmt.Sprint("i", n%identities)}}
			patch := fmt.Appendf(nil, `{"spec": {"roleARN": %q}}`, fx.RoleARN(fmt.Sprint(time.Now().UnixNano())))
			return e.Client.Patch(ctx, identity, client.RawPatch(types.MergePatchType, patch))
		}},
	}
}

// fromItsPod are the attacks of a pod that has enrolled. Its connection lasts until ctx ends.
func (e *environment) fromItsPod(ctx context.Context) []*attack {
	enrolled := e.enroll(ctx)
	pod := testenv.Must(grpc.NewClient(e.broker.Address, grpc.WithTransportCredentials(credentials.NewTLS(enrolled))))
	context.AfterFunc(ctx, func() { _ = pod.Close() })
	bareHTTP2 := &http.Transport{TLSClientConfig: enrolled.Clone(), ForceAttemptHTTP2: true, MaxConnsPerHost: 1}
	padding := strings.Repeat("x", 63<<10)
	consistent := fx.Azure(hostile, nil)
	consistent.ConsistentRead = true
	dialer := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(podAddress)}}
	sts := &http.Client{Transport: &http.Transport{TLSClientConfig: e.AnonymousTLS(), DialContext: dialer.DialContext, DisableKeepAlives: true}}
	watches := &attack{name: "health watches", workers: 16, enough: 12_000, steps: 60_000, step: func(ctx context.Context, _ int) error {
		ctx = metadata.AppendToOutgoingContext(ctx, "padding", padding[:7<<10])
		return firstReply(grpc_health_v1.NewHealthClient(pod).Watch(ctx, &grpc_health_v1.HealthCheckRequest{Service: padding[:1<<10]}))
	}}
	return []*attack{
		{name: "streams with consistent reads", workers: 2, enough: 1000, steps: 1200, step: func(ctx context.Context, n int) error {
			err := firstReply(brokerv1.NewBrokerServiceClient(pod).WatchToken(ctx, &brokerv1.WatchTokenRequest{Target: consistent}))
			if err == nil && n%100 == 0 { // which wakes them all
				return e.TryApply(e.t, fx.AzureSecret(hostile, fx.NamespaceSecret, hostile, fmt.Sprintf("AZURE_ADDITIONAL_TENANTS: %s", fx.GUID(time.Now().String()))))
			}
			return answered(err, brokerv1.ReasonCloudRefused, brokerv1.ReasonCloudUnavailable)
		}},
		watches,
		{name: "calls that never finish their request", workers: 1, enough: 2000, steps: 6000, after: watches, step: func(ctx context.Context, _ int) error {
			body, sender := io.Pipe()
			context.AfterFunc(ctx, func() { _ = sender.Close() })
			var sent atomic.Bool
			ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }})
			request := testenv.Must(http.NewRequestWithContext(ctx, http.MethodPost, "https://"+e.broker.Address+brokerv1.BrokerService_GetToken_FullMethodName, body))
			request.Header.Set("Content-Type", "application/grpc")
			go func() {
				if reply, err := bareHTTP2.RoundTrip(request); err == nil {
					_ = reply.Body.Close()
				}
			}()
			const announces64KiB = "\x00\x00\x01\x00\x00"
			if _, err := io.WriteString(sender, announces64KiB+padding); !sent.Load() {
				return err
			}
			return nil // If the write failed, the broker refused the call.
		}},
		{name: "idle connections", workers: 1, enough: 2500, steps: 3000, step: func(ctx context.Context, _ int) error {
			conn, err := dialer.DialContext(ctx, "tcp", e.broker.Address)
			if err == nil {
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return err
		}},
		{name: "handshakes that fail", workers: 4, enough: 100, steps: 5000, step: func(ctx context.Context, _ int) error {
			// In TLS 1.3, a client finishes its part before the server refuses it.
			conn, err := (&tls.Dialer{NetDialer: dialer, Config: e.AnonymousTLS()}).DialContext(ctx, "tcp", e.broker.Address)
			if err == nil {
				_ = conn.Close()
			}
			return err
		}},
		{name: "forged tokens for enrollment", workers: 4, enough: 30, steps: 5000, step: func(ctx context.Context, _ int) error {
			conn := e.DialAnonymously(podAddress, e.enrollAddress)
			defer conn.Close()
			_, err := brokertest.Enroll(ctx, conn, e.podToken+"AA")
			return answered(err, brokerv1.ReasonUnauthenticated)
		}},
		{name: "wrong tokens for the STS endpoint", workers: 4, enough: 30, steps: 5000, step: func(context.Context, int) error {
			reply, err := sts.PostForm("https://"+e.stsAddress, url.Values{
				"Action": {"AssumeRoleWithWebIdentity"}, "RoleArn": {fx.RoleARN("any")}, "WebIdentityToken": {e.podToken},
			})
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if text, err := io.ReadAll(reply.Body); !tokenRefused.Match(text) {
				return errors.Join(err, fmt.Errorf("the STS endpoint says: %s", text))
			}
			return nil
		}},
	}
}

var tokenRefused = regexp.MustCompile("UNAUTHENTICATED|RATE_LIMITED")

func (e *environment) enroll(ctx context.Context) *tls.Config {
	config := e.AnonymousTLS()
	testenv.Eventually(e.t, func() error { // Its own forged tokens may have used up the address's reviews.
		enrollment := e.DialAnonymously(podAddress, e.enrollAddress)
		defer enrollment.Close()
		pair, err := brokertest.Enroll(ctx, enrollment, e.podToken)
		config.Certificates = []tls.Certificate{pair}
		return err
	})
	return config
}
