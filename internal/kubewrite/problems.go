package kubewrite

import (
	"cmp"
	"iter"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/resolver/object"
)

// The reasons of the Events.
const (
	reasonInvalid   = "CredentialInvalid"
	reasonRefused   = "CloudRefused"
	reasonExpiring  = "CertificateExpiring"
	reasonDateNear  = "CredentialExpiring"
	reasonRecovered = "CredentialRecovered"
)

const (
	// A namespace, or a cluster-scoped identity, gets eventBurst Events and then one a minute.
	eventBurst = 10
	// eventTime is what one Event takes at the client's rate. A pass writes as many as fit its interval.
	eventTime = 100 * time.Millisecond
	// repeatInterval is under the hour for which an API server keeps an Event by default.
	repeatInterval = 45 * time.Minute
	// maxEventMessage is the most that the API server allows in an events.k8s.io Event.
	maxEventMessage = 1024
)

// statuses are the credentials of one pass.
type statuses = iter.Seq2[inventory.Credential, *brokerv1.CredentialStatus]

// event is a credential's new problem, or its recovery, to write on the object that source names.
type event struct {
	source string
	problem
}

func (e event) kind() string {
	if e.reason == reasonRecovered {
		return corev1.EventTypeNormal
	}
	return corev1.EventTypeWarning
}

// problem is something that a credential's owner must put right.
type problem struct {
	reason, message string
	// fromRequest is set if only a request can reveal the problem. Only a new token then proves recovery.
	fromRequest bool
	reportedAt  time.Time
	// life tells the credential from an earlier one of the same name.
	life uint64
}

// sameAs ignores the message of a cloud's refusal, which has a new request ID each time.
func (p problem) sameAs(other problem) bool {
	return p.reason == other.reason && p.fromRequest == other.fromRequest && (p.fromRequest || p.message == other.message)
}

// isDueAgain reports whether to repeat p's Event. An error that has not recurred on this replica
// may have ended, since later requests may all have gone to other replicas.
func (p problem) isDueAgain(c *brokerv1.CredentialStatus) bool {
	return time.Since(p.reportedAt) >= repeatInterval && (!p.fromRequest || c.GetLastError().GetTime().AsTime().After(p.reportedAt))
}

// tracker compares credentials with what their owners were last told. A change that the
// limits hold back is found again by a later pass, so the last Event is never out of date for long.
type tracker struct {
	listed   int                // how many credentials the last pass had
	reported map[string]problem // by source
	limit    *limit.Rate[string]
}

func newTracker() *tracker {
	return &tracker{reported: map[string]problem{}, limit: limit.NewRate[string](1.0/60, eventBurst)}
}

// report writes the Events that are due. If a write fails, a later pass finds the same change again.
func (t *tracker) report(credentials statuses, write func(event) error) {
	attempts := 0
	for _, e := range t.findChanges(credentials) {
		if attempts == int(inventory.Interval(t.listed)/eventTime) {
			break
		}
		// The identities that have no namespace belong to different tenants, so each has its own limit.
		if _, namespace, _ := splitSource(e.source); !t.limit.Allow(cmp.Or(namespace, e.source)) {
			continue
		}
		attempts++
		if write(e) != nil {
			continue
		}
		e.reportedAt = time.Now()
		t.reported[e.source] = e.problem
		if e.reason == reasonRecovered {
			delete(t.reported, e.source)
		}
	}
}

// findChanges puts the repeats of old problems last. The order is otherwise random, so that
// namespaces that keep changing cannot block those that are listed after them.
func (t *tracker) findChanges(credentials statuses) []event {
	var changes, repeats []event
	unlisted := maps.Clone(t.reported)
	t.listed = 0
	for credential, c := range credentials {
		t.listed++
		source := c.GetSource()
		// A namespace or a kind that cannot be read stands for all that may be in it.
		if kind, _, name := splitSource(source); kind == "Namespace" || name == "" {
			maps.DeleteFunc(unlisted, func(other string, _ problem) bool {
				_, namespace, _ := splitSource(other)
				return name == "" || namespace == name
			})
		}
		delete(unlisted, source)
		if !object.SameUID(t.reported[source].life, credential.Life) {
			delete(t.reported, source)
		}
		last, known := t.reported[source]
		current, ok := problemOf(c)
		current.life, current.message = credential.Life, printable(current.message)
		switch {
		case known && !canTell(c, last):
		case known && !ok:
			changes = append(changes, event{source, problem{reason: reasonRecovered, message: source + " no longer has a problem"}})
		case ok && !current.sameAs(last):
			changes = append(changes, event{source, current})
		case ok && last.isDueAgain(c):
			repeats = append(repeats, event{source, current})
		}
	}
	// Each of these was deleted, or no longer looks like a credential, which is no recovery.
	for source := range unlisted {
		delete(t.reported, source)
	}
	return append(shuffled(changes), shuffled(repeats)...)
}

// canTell reports whether c's state shows if its last problem is still there.
func canTell(c *brokerv1.CredentialStatus, last problem) bool {
	if hasUnopenedCertificate(c) && !last.fromRequest || c.GetCausedBy() != "" {
		return false
	}
	switch c.GetState() {
	case credstatus.Disabled:
		return false
	case credstatus.Failing:
		return (last.reason == reasonExpiring || last.reason == reasonDateNear) && c.GetConfigError() == nil
	case credstatus.Unused:
		return !last.fromRequest
	default:
		return true
	}
}

func hasUnopenedCertificate(c *brokerv1.CredentialStatus) bool {
	return c.GetMethod() == brokerv1.Method_METHOD_CLIENT_CERTIFICATE && c.GetExpiresAt() == nil && c.GetConfigError() == nil
}

// problemOf leaves out a cloud's outage and another link's fault, which an owner cannot put right.
func problemOf(c *brokerv1.CredentialStatus) (problem, bool) {
	switch state := c.GetState(); {
	case c.GetCausedBy() != "":
	case state == credstatus.Invalid && c.GetConfigError() != nil:
		return problem{reason: reasonInvalid, message: c.GetConfigError().GetMessage()}, true
	case state == credstatus.Invalid:
		return problem{reason: reasonInvalid, message: c.GetLastError().GetMessage(), fromRequest: true}, true
	case state == credstatus.Refused:
		return problem{reason: reasonRefused, message: c.GetLastError().GetMessage(), fromRequest: true}, true
	case state != credstatus.Disabled && credstatus.IsExpiring(c, time.Now()):
		expires := c.GetExpiresAt().AsTime().Format(time.RFC3339)
		if c.GetCertificateExpiresAt() == nil {
			return problem{reason: reasonDateNear, message: c.GetSource() + " is valid only until " + expires + ": replace it, and correct " + v1alpha1.AnnotationExpires}, true
		}
		return problem{reason: reasonExpiring, message: c.GetSource() + " has a certificate that is valid only until " + expires + ": replace it"}, true
	}
	return problem{}, false
}

// printable makes a message safe for kubectl to print, since it can quote a tenant.
func printable(message string) string {
	message = text.Printable(message)
	return strings.ToValidUTF8(message[:min(len(message), maxEventMessage)], "")
}

// splitSource splits "Kind/name" or "Kind/namespace/name".
func splitSource(source string) (kind, namespace, name string) {
	kind, name, _ = strings.Cut(source, "/")
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		return kind, namespace, name
	}
	return kind, "", name
}
