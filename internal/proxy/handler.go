package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

// reasonNoBroker is the reason that the proxy reports if the broker gave none.
const reasonNoBroker brokerv1.Reason = "BROKER_UNAVAILABLE"

// protocol is one cloud's way to ask for a token.
type protocol struct {
	name string
	// presented returns what a request gives as the auth token, and authAdvice says how to give it.
	presented  func(*http.Request) []string
	authAdvice string
	// timeout is how long a request may wait for the broker.
	timeout   time.Duration
	reply     func(context.Context, *watcher, *http.Request) (any, error)
	errorBody func(*rejection) any
}

// rejection is why a request gets no token.
type rejection struct {
	status     int
	reason     brokerv1.Reason
	message    string
	retryAfter time.Duration
}

// Error leads with the reason, because SDKs bury it in text of their own.
func (r *rejection) Error() string { return "credbroker: " + string(r.reason) + ": " + r.message }

func invalid(status int, message string) *rejection {
	return &rejection{status: status, reason: brokerv1.ReasonInvalidRequest, message: message}
}

type handler struct {
	authToken authToken
	watchers  map[*protocol]*watcher
	log       *slog.Logger
}

func newHandler(broker *client.Client, authToken authToken, options Options, log *slog.Logger) *handler {
	h := &handler{authToken: authToken, watchers: map[*protocol]*watcher{}, log: log}
	for p, target := range map[*protocol]*brokerv1.Target{appService: options.Azure, containerCredentials: options.AWS} {
		if target != nil {
			h.watchers[p] = newWatcher(broker, target, p.name, log)
		}
	}
	return h
}

func (h *handler) watchTargets(ctx context.Context) {
	var running sync.WaitGroup
	for _, w := range h.watchers {
		running.Go(func() { w.run(ctx) })
	}
	running.Wait()
}

func (h *handler) checkEach(check func(*watcher) error) error {
	var errs []error
	for _, p := range []*protocol{appService, containerCredentials} {
		if w := h.watchers[p]; w != nil {
			errs = append(errs, check(w))
		}
	}
	return errors.Join(errs...)
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var p *protocol
	switch path := r.URL.Path + "/"; {
	case strings.HasPrefix(path, "/aws/"):
		p = containerCredentials
	case strings.HasPrefix(path, "/azure/"):
		p = appService
	default:
		http.Error(w, "credbroker: the proxy serves /aws and /azure", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/json") // The AWS SDKs accept no charset here.
	w.Header().Set("Cache-Control", "no-store")
	body, err := h.reply(p, r)
	if err != nil {
		rejected := asRejection(err)
		// The path may hold the auth token.
		h.log.Warn("request rejected", "cloud", p.name, "reason", rejected.reason, "detail", rejected.message)
		if rejected.retryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int((rejected.retryAfter+time.Second-1)/time.Second)))
		}
		w.WriteHeader(rejected.status)
		body = p.errorBody(rejected)
	}
	_ = json.NewEncoder(w).Encode(body) // It fails only if the SDK has hung up.
}

func (h *handler) reply(p *protocol, r *http.Request) (any, error) {
	watcher := h.watchers[p]
	switch {
	case !isLoopback((&url.URL{Host: r.Host}).Hostname()):
		// A web page whose own name resolves to loopback sends that name.
		return nil, invalid(http.StatusForbidden, "the Host header must be localhost or a loopback address")
	case !h.authToken.matches(p.presented(r)):
		return nil, &rejection{status: http.StatusUnauthorized, reason: brokerv1.ReasonUnauthenticated, message: p.authAdvice}
	case r.Method != http.MethodGet:
		return nil, invalid(http.StatusBadRequest, "the method must be GET")
	case watcher == nil:
		return nil, invalid(http.StatusBadRequest, "the proxy has no target for this cloud")
	}
	ctx, cancel := context.WithTimeout(r.Context(), p.timeout)
	defer cancel()
	return p.reply(ctx, watcher, r)
}

// asRejection gives a refusal a status that no SDK retries, and a temporary failure
// one that they all do.
func asRejection(err error) *rejection {
	if rejected, ok := errors.AsType[*rejection](err); ok {
		return rejected
	}
	failure, ok := errors.AsType[*client.Error](err)
	if !ok || failure.Reason == "" {
		return &rejection{status: http.StatusServiceUnavailable, reason: reasonNoBroker, message: err.Error()}
	}
	rejected := &rejection{status: http.StatusForbidden, reason: failure.Reason, message: failure.Message}
	switch {
	case failure.Code == codes.InvalidArgument:
		rejected.status = http.StatusBadRequest
	case !failure.Refused():
		rejected.status, rejected.retryAfter = http.StatusServiceUnavailable, failure.RetryAfter
	}
	return rejected
}
