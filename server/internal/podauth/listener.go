package podauth

import (
	"context"
	"crypto/sha256"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/broker"
)

// Policy says which tokens a listener accepts.
type Policy struct {
	// Name is the listener's, for the metrics.
	Name string
	// Audiences are tried in order. The first that a token has decides its way in.
	Audiences []Audience
	// Strict accepts only tokens that are bound to a pod, and has each reviewed every time.
	Strict bool
}

// Audience is a token's audience, and the way in that it gives.
type Audience struct {
	Name   string
	Access resolver.Access
}

// Listener authenticates the callers of one listener. Any pod can reach it, so what fails before
// authentication is counted in a metric, and not audited.
type Listener struct {
	Policy
	accounts *Accounts
	broker   *broker.Broker

	reviewed      *memory[[sha256.Size]byte, Pod]
	limits        reviewLimits
	quickRefusals *limit.Rate[string] // by host
}

// Listener returns a Listener with limits of its own.
func (a *Accounts) Listener(b *broker.Broker, policy Policy) *Listener {
	maxStaleness := a.MaxStaleness
	if policy.Strict {
		maxStaleness = 0
	}
	for _, reason := range []brokerv1.Reason{
		brokerv1.ReasonInvalidRequest, brokerv1.ReasonUnauthenticated, brokerv1.ReasonCallerNotGranted, brokerv1.ReasonRateLimited, brokerv1.ReasonNotSynced,
	} {
		a.unauthenticated.WithLabelValues(policy.Name, string(reason))
	}
	return &Listener{
		Policy: policy, accounts: a, broker: b,
		reviewed: newMemory[[sha256.Size]byte, Pod](maxStaleness), limits: newReviewLimits(), quickRefusals: limit.NewRate[string](20, 200),
	}
}

// Pod is whose token was accepted.
type Pod struct {
	ServiceAccount
	// UID is the ServiceAccount's.
	UID string

	name      string // empty for a token that is not bound to a pod
	access    resolver.Access
	limitName string
}

// Authenticate returns whose token this is. The error is a *broker.Failure, whose reason is
// UNAUTHENTICATED only if the token is at fault.
func (l *Listener) Authenticate(ctx context.Context, address, token string) (Pod, *broker.Caller, error) {
	pod, err := l.identify(ctx, connlimit.Host(address), strings.TrimSpace(token)) // SDKs send a file's last newline too.
	if err != nil {
		return Pod{}, nil, l.refuseStranger(ctx, address, err)
	}
	return pod, &broker.Caller{
		Name: l.callerName(pod.ServiceAccount), LimitName: pod.limitName, Address: address, Access: pod.access, Pod: pod.name,
		Verify: func(ctx context.Context) error {
			return l.accounts.verify(ctx, accountKey{ServiceAccount: pod.ServiceAccount, uid: pod.UID})
		},
	}, nil
}

func (l *Listener) identify(ctx context.Context, host, token string) (Pod, error) {
	key := sha256.Sum256([]byte(token))
	if pod, ok := l.reviewed.recall(key); ok {
		return pod, nil
	}
	claimed, err := l.parse(token)
	if err != nil {
		return Pod{}, err
	}
	// The grant comes first, so that a caller with none causes no request to the API server.
	if err := l.accounts.Resolver.For(claimed.audience.Access).CheckCaller(ctx, l.callerName(claimed.account), claimed.account.Namespace); err != nil {
		return Pod{}, err
	}
	return l.reviewed.ask(key, claimed.expires, func() (Pod, error) { return l.review(ctx, host, token, claimed) })
}

func (l *Listener) callerName(account ServiceAccount) string {
	return "spiffe://" + l.accounts.TrustDomain + "/ns/" + account.Namespace + "/sa/" + account.Name
}

// refuseStranger counts the refusal of an unauthenticated caller. It delays the refusal if the
// address has had many, so that a program that retries at once takes little CPU.
func (l *Listener) refuseStranger(ctx context.Context, address string, cause error) error {
	failure := &broker.Failure{Refusal: refusal.From(cause), RequestID: l.broker.NewRequestID()}
	l.accounts.unauthenticated.WithLabelValues(l.Name, string(failure.Refusal.Reason)).Inc()
	if !l.quickRefusals.Allow(connlimit.Host(address)) {
		retry.Sleep(ctx, time.Second)
	}
	return failure
}
