package server

import (
	"context"
	"path"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/server/internal/audit"
)

// auditCall writes the call's audit line and counts it. The call's token or certificate may
// be sent only if failure is nil.
func (s *Server) auditCall(c *call, outcome error) (requestID string, failure *refusal.Error) {
	record := s.auditRecord(c)
	if outcome != nil {
		failure = refusal.From(outcome)
		record.Reason = string(failure.Reason)
		if record.Source == "" {
			record.Source = failure.Object
		}
	}
	// A refusal is returned even if its line cannot be written. AUDIT_UNAVAILABLE
	// would tell the caller to keep a token that it must drop.
	if failure != nil && !s.limits.allowRefusalLine(limitKey{record.Caller, record.Namespace}) {
		s.metrics.unauditedRefusals.Inc()
	} else if err := s.writeAudit(&record); err != nil && failure == nil {
		failure = errNoAudit
	}
	if failure == nil {
		s.metrics.countSuccess(c.rpc)
		if c.token.Token != nil {
			s.metrics.served[c.token.Outcome].Inc()
		}
		return record.RequestID, nil
	}
	s.metrics.countRefusal(c.rpc, failure.Reason)
	if failure.Reason == brokerv1.ReasonInternal {
		s.log.Error("request failed", "request_id", record.RequestID, "error", failure.Cause)
	}
	return record.RequestID, failure
}

// auditAndStatus is auditCall for gRPC. It returns the status to reply with.
func (s *Server) auditAndStatus(c *call, outcome error) error {
	if requestID, failure := s.auditCall(c, outcome); failure != nil {
		return statusOf(failure, requestID)
	}
	return nil
}

func (s *Server) newRequestID() string { return s.instance + strconv.FormatUint(s.requests.Add(1), 36) }

// refuseCall is auditAndStatus for a call that is refused before its handler runs.
func (s *Server) refuseCall(ctx context.Context, outcome error) error {
	method, _ := grpc.Method(ctx)
	return s.auditAndStatus(&call{rpc: path.Base(method), caller: callerOf(ctx)}, outcome)
}

func (s *Server) auditRecord(c *call) audit.Record {
	r := audit.Record{
		Time: time.Now(), RequestID: s.newRequestID(),
		RPC: c.rpc, Caller: c.caller.name, Peer: c.caller.address, Pod: c.caller.pod, Serial: c.caller.serial,
		Namespace: audit.Truncate(c.target.GetNamespace(), 64), Object: audit.Truncate(c.target.GetObject(), 512),
	}
	if p := c.plan; p != nil && p.Azure() != nil {
		r.Source, r.SourceVersion = p.Azure().Source, p.SourceVersion
		r.SubscriptionID, r.TenantID, r.ClientID, r.Scope = p.SubscriptionID, p.Azure().TenantID, p.Azure().ClientID, p.Azure().Scope
	} else if p != nil {
		r.Source, r.SourceVersion = p.AWS().Source, p.SourceVersion
	}
	if t := c.token; t.Token != nil {
		r.AccountID, r.ARN = t.AccountID, t.ARN
		r.Fingerprint, r.ExpiresAt, r.Cache = t.Fingerprint(), t.ExpiresAt, string(t.Outcome)
	}
	if c.issued != nil {
		r.Serial, r.ExpiresAt = serialOf(c.issued), c.issued.NotAfter
	}
	return r
}

// writeAudit logs the start and the end of a run of failures, not each one.
func (s *Server) writeAudit(record *audit.Record) error {
	err := s.audit.Write(record)
	if err != nil && s.auditFailedAt.Swap(time.Now().UnixNano()) == 0 {
		s.log.Error("the audit log cannot be written, so no token is served", "error", err)
	} else if err == nil && s.auditFailedAt.Load() != 0 && s.auditFailedAt.Swap(0) != 0 {
		s.log.Info("the audit log is being written again")
	}
	return err
}

// statusOf is the only place where an error becomes a gRPC status.
func statusOf(failure *refusal.Error, requestID string) error {
	info := &errdetails.ErrorInfo{
		Reason: string(failure.Reason), Domain: brokerv1.ErrorDomain,
		Metadata: map[string]string{"request_id": requestID},
	}
	if failure.Object != "" {
		info.Metadata["object"] = failure.Object
	}
	details := []protoadapt.MessageV1{info}
	wait := failure.RetryAfter
	switch {
	case wait > 0:
	case failure.Reason == brokerv1.ReasonShuttingDown:
		wait = 50 * time.Millisecond // Another replica can answer at once.
	case failure.Temporary():
		wait = time.Second
	}
	if wait > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
	}
	plain := status.New(failure.Reason.Code(), failure.Message)
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}
