package broker

import (
	"cmp"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/server/internal/audit"
)

// finish writes a call's audit line and counts it. Only then does the call's token leave this package.
func (b *Broker) finish(c *Call, outcome error) (Issued, error) {
	record := newRecord(c, b.NewRequestID())
	if outcome != nil {
		failure := refusal.From(outcome)
		record.Reason, record.Source = string(failure.Reason), cmp.Or(record.Source, failure.Object)
		if b.limits.allowRefusalLine(c, record.Namespace) {
			// The refusal stands without its line. AUDIT_UNAVAILABLE would tell the caller to keep its token.
			_ = b.writeAudit(&record)
		} else {
			b.metrics.unauditedRefusals.Inc()
		}
		return Issued{}, b.fail(c, failure, record.RequestID)
	}
	if !methods[c.Method].quiet && b.writeAudit(&record) != nil {
		return Issued{}, b.fail(c, errNoAudit, record.RequestID)
	}
	b.metrics.countSuccess(c)
	return Issued{Result: c.token, Plan: c.plan, Identity: c.identity, RequestID: record.RequestID}, nil
}

func (b *Broker) fail(c *Call, failure *refusal.Error, requestID string) error {
	b.metrics.requests.WithLabelValues(string(c.Method), string(failure.Reason)).Inc()
	if failure.Reason == brokerv1.ReasonInternal {
		b.log.Error("request failed", "request_id", requestID, "error", failure.Cause)
	}
	return &Failure{failure, requestID}
}

func newRecord(c *Call, requestID string) audit.Record {
	r := audit.Record{
		Time: time.Now(), RequestID: requestID,
		RPC: string(c.Method), Caller: c.Caller.Name, Peer: c.Caller.Address, Pod: c.Caller.Pod, Serial: c.Caller.Serial,
		Namespace: audit.Truncate(c.Target.GetNamespace(), 64), Object: audit.Truncate(c.Target.GetObject(), 512),
	}
	if login := c.request.Login(); login != nil {
		r.Login = login.String()
	}
	if id := c.identity; id != nil {
		r.Source, r.SourceVersion = id.Source, c.plan.SourceVersion
		r.SubscriptionID, r.TenantID, r.ClientID = id.SubscriptionId, id.TenantId, id.ClientId
		r.AccountID, r.ARN, r.NarrowedBy = id.AccountId, id.Arn, c.plan.NarrowedBy
		if azure := c.plan.Azure(); azure != nil {
			r.Scope = azure.Scope
		}
	}
	if t := c.token; t.Token != nil {
		r.Fingerprint, r.ExpiresAt, r.Cache = t.Fingerprint(), t.ExpiresAt, string(t.Outcome)
	}
	if c.Certificate != nil {
		r.Serial, r.ExpiresAt = mtls.Serial(c.Certificate), c.Certificate.NotAfter
	}
	return r
}

// writeAudit logs the start and the end of a run of failures, not each one.
func (b *Broker) writeAudit(record *audit.Record) error {
	err := b.audit.Write(record)
	if err != nil && b.auditFailedAt.Swap(time.Now().UnixNano()) == 0 {
		b.log.Error("the audit log cannot be written, so no token is served", "error", err)
	} else if err == nil && b.auditFailedAt.Load() != 0 && b.auditFailedAt.Swap(0) != 0 {
		b.log.Info("the audit log is being written again")
	}
	return err
}
