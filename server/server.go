// Package server serves the broker's gRPC services and its STS endpoint.
//
// Every token takes one path: authenticate, authorize, resolve, cache, audit, reply.
// The resolver runs on every request, hit or miss, so a change of policy holds from
// the next request on.
package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/audit"
)

// Server is a broker. It keeps nothing that another replica needs.
type Server struct {
	options  Options
	log      *slog.Logger
	resolver *resolver.Resolver
	// enrolledResolver knows only the grants with allowEnrollment.
	enrolledResolver *resolver.Resolver
	tokens           *tokens
	audit            *audit.Log
	limits           *limits
	metrics          *metrics
	uses             uses
	status           *statusService

	instance      string // starts each request ID
	requests      atomic.Uint64
	auditFailedAt atomic.Int64 // in Unix nanoseconds, or 0 since a write succeeded
	unready       atomic.Bool
}

// New returns a Server that decides with r and writes its audit log to auditSink.
// The caller must Close it.
func New(r *resolver.Resolver, auditSink io.Writer, options Options) (*Server, error) {
	if r == nil || auditSink == nil {
		return nil, errors.New("a server needs a resolver and an audit sink")
	}
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.AWS.Region = cmp.Or(options.AWS.Region, "us-east-1")
	options.Limits = options.Limits.withDefaults()

	s := &Server{
		options: options, log: options.Logger, resolver: r, enrolledResolver: r.ForEnrolled(),
		metrics:  newMetrics(),
		instance: strings.ToLower(rand.Text()[:10]) + "-",
	}
	s.uses = newUses(r)
	s.limits = newLimits(options.Limits, s.metrics)
	s.status = newStatusService(s)
	var err error
	if s.tokens, err = newTokens(r, s.metrics, s.uses, options); err != nil {
		return nil, err
	}
	s.audit = audit.New(auditSink)
	if options.Metrics != nil {
		if err := s.registerMetrics(options.Metrics); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close ends the background work and the audit log. Call it once serving has ended.
func (s *Server) Close() {
	s.tokens.close()
	s.audit.Close()
}

// Ready returns why the server should get no traffic, or nil. It never depends on a
// cloud: an outage there is no reason to stop serving valid tokens.
func (s *Server) Ready(ctx context.Context) error {
	if s.unready.Load() {
		return errShuttingDown
	}
	// Only for 10 s: an unready replica gets no requests, so no write would show that the log works again.
	if time.Since(time.Unix(0, s.auditFailedAt.Load())) < 10*time.Second {
		return errNoAudit
	}
	_, err := s.resolver.Reader().View(ctx, false)
	return err
}

// MarkUnready makes Ready fail from now on. Serving goes on, so that a load balancer
// has time to notice before connections end.
func (s *Server) MarkUnready() { s.unready.Store(true) }

var (
	errShuttingDown = refusal.New(brokerv1.ReasonShuttingDown, "", "this replica is shutting down: connect again")
	errNoAudit      = refusal.New(brokerv1.ReasonAuditUnavailable, "", "the audit log cannot be written, and no token leaves without it: check the broker's --audit-log")
)
