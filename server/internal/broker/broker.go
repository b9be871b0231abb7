// Package broker has the one path that every request takes, whichever listener it came to:
// authenticate, limit, authorize, resolve, cache, audit.
//
// A transport parses a request into a Call, passes it to Issue, Watch or Answer, and encodes the
// result. It has no other way to a token, so it cannot skip a limit or the audit line. The resolver
// runs on every request, hit or miss, so a change of policy holds from the next request on.
package broker

import (
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/audit"
	"github.com/credbroker/credbroker/server/internal/status"
	"github.com/credbroker/credbroker/server/internal/tokens"
)

// Config is what a Broker is made of. Only Metrics may be nil.
type Config struct {
	Resolver *resolver.Resolver
	Tokens   *tokens.Source
	Uses     *status.Table
	Audit    io.Writer
	Rates    Rates
	Logger   *slog.Logger
	Metrics  prometheus.Registerer
}

// Broker answers calls. It keeps nothing that another replica needs.
type Broker struct {
	resolvers map[resolver.Access]*resolver.Resolver
	reader    resolver.Reader
	tokens    *tokens.Source
	uses      *status.Table
	audit     *audit.Log
	limits    *limits
	metrics   *metrics
	log       *slog.Logger

	instance      string // starts each request ID
	requests      atomic.Uint64
	auditFailedAt atomic.Int64 // in Unix nanoseconds, or 0 since a write succeeded
	unready       atomic.Bool
}

// New returns a Broker, which the caller must Close.
func New(config Config) *Broker {
	b := &Broker{
		resolvers: map[resolver.Access]*resolver.Resolver{}, reader: config.Resolver.Reader(),
		tokens: config.Tokens, uses: config.Uses, audit: audit.New(config.Audit),
		limits: newLimits(config.Rates), log: config.Logger,
		instance: strings.ToLower(rand.Text()[:10]),
	}
	for _, access := range resolver.Accesses() {
		b.resolvers[access] = config.Resolver.For(access)
	}
	b.metrics = newMetrics(config.Metrics, b)
	return b
}

// Close ends the audit log. Call it once serving has ended.
func (b *Broker) Close() { b.audit.Close() }

// Instance names this process.
func (b *Broker) Instance() string { return b.instance }

// NewRequestID returns an ID that no other request has.
func (b *Broker) NewRequestID() string {
	return b.instance + "-" + strconv.FormatUint(b.requests.Add(1), 36)
}

// Ready returns why the broker should get no traffic, or nil. It never depends on a
// cloud: an outage there is no reason to stop serving valid tokens.
func (b *Broker) Ready(ctx context.Context) error {
	if b.unready.Load() {
		return errShuttingDown
	}
	// Only for 10 s: an unready replica gets no requests, so no write would show that the log works again.
	if time.Since(time.Unix(0, b.auditFailedAt.Load())) < 10*time.Second {
		return errNoAudit
	}
	_, err := b.reader.View(ctx, false)
	return err
}

// MarkUnready makes Ready fail from now on.
func (b *Broker) MarkUnready() { b.unready.Store(true) }

var (
	errShuttingDown = refusal.New(brokerv1.ReasonShuttingDown, "", "this replica is shutting down: connect again")
	errNoAudit      = refusal.New(brokerv1.ReasonAuditUnavailable, "", "the audit log cannot be written, and no token leaves without it: check the broker's --audit-log")
)
