package status

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

const (
	maxCallers = 8
	// errorLife is how long an error decides the state, if it is not repeated. Controllers
	// retry at least every 17 minutes, so after that nobody is asking.
	errorLife = time.Hour
)

// subject is the credential of a use. The lives tell it, and the namespace, from earlier objects of
// the same names.
type subject struct {
	source              string
	life, namespaceLife uint64
}

func (s subject) sameAs(other subject) bool {
	return object.SameUID(s.life, other.life) && object.SameUID(s.namespaceLife, other.namespaceLife)
}

// use is one namespace's use of one credential. It is safe for concurrent use.
type use struct {
	subject

	activeAt, succeededAt, fetchedAt, expiresAt latestTime

	revision atomic.Uint64 // of the credential, at the last request
	failure  atomic.Pointer[failure]
	callers  list[caller]
}

type caller struct {
	name    string
	askedAt latestTime
}

// failure is never changed once it is stored.
type failure struct {
	*refusal.Error
	audience audience
	at       time.Time
	ended    bool
}

// recordCaller records a caller's request. Past maxCallers, the least recent caller is forgotten.
func (u *use) recordCaller(name string, now time.Time) {
	for {
		old := u.callers.items.Load()
		var callers []*caller
		if old != nil {
			callers = *old
		}
		if i := slices.IndexFunc(callers, func(c *caller) bool { return c.name == name }); i >= 0 {
			callers[i].askedAt.advanceToSecond(now)
			return
		}
		added := &caller{name: name}
		added.askedAt.advanceToSecond(now)
		next := slices.Concat([]*caller{added}, callers)
		slices.SortStableFunc(next, func(a, b *caller) int { return cmp.Compare(b.askedAt.Load(), a.askedAt.Load()) })
		if u.callers.items.CompareAndSwap(old, new(next[:min(len(next), maxCallers)])) {
			return
		}
	}
}

// recordToken notes a token, and reports whether it is newer than the others. It ends a failure if
// the token is for the same audience, or if the cloud issued it afterwards.
func (u *use) recordToken(a audience, fetchedAt, expiresAt, now time.Time) (isNew bool) {
	isNew = u.fetchedAt.isBefore(fetchedAt)
	u.succeededAt.advanceToSecond(now)
	u.fetchedAt.advance(fetchedAt)
	u.expiresAt.advance(expiresAt)
	if f := u.failure.Load(); f != nil && !f.ended && (a == f.audience || fetchedAt.After(f.at)) {
		ended := *f
		ended.ended = true
		u.failure.CompareAndSwap(f, &ended)
	}
	return isNew
}

func (u *use) recordFailure(a audience, cause *refusal.Error, now time.Time) {
	u.failure.Store(&failure{Error: cause, audience: a, at: now})
}

func (u *use) isExpired(now time.Time) bool { return u.activeAt.isBefore(now.Add(-retention)) }

// status returns the use for the wire. What happened to another revision says nothing of this one.
// causedBy returns the name to show for an object at fault.
func (u *use) status(namespace string, revision uint64, causedBy func(string) string, now time.Time) *brokerv1.CredentialUse {
	status := &brokerv1.CredentialUse{
		Namespace: namespace, State: credstatus.Unused,
		LastSuccessAt: u.succeededAt.timestamp(), FetchedAt: u.fetchedAt.timestamp(), TokenExpiresAt: u.expiresAt.timestamp(),
	}
	f, isEdited := u.failure.Load(), u.revision.Load() != revision
	if f != nil && !isEdited {
		status.LastError = &brokerv1.CredentialError{Reason: string(f.Reason), Message: f.Message, Time: timestamppb.New(f.at), CausedBy: causedBy(f.Object)}
	}
	switch unresolved := f != nil && !f.ended; {
	case isEdited:
	case unresolved && now.Sub(f.at) < errorLife:
		status.State = credstatus.StateOf(f.Reason)
	case unresolved && u.succeededAt.isBefore(f.at.Add(errorLife)): // Nothing is known since.
	case status.LastSuccessAt != nil:
		status.State = credstatus.OK
	}
	for _, c := range u.callers.load() {
		if !c.askedAt.isBefore(now.Add(-retention)) {
			status.Callers = append(status.Callers, &brokerv1.CredentialCaller{Name: c.name, LastRequestAt: c.askedAt.timestamp()})
		}
	}
	slices.SortFunc(status.Callers, credstatus.MostRecentFirst)
	return status
}

// latestTime is the latest time recorded, in Unix nanoseconds, or 0.
type latestTime struct{ atomic.Int64 }

func (l *latestTime) advance(t time.Time) {
	if !t.IsZero() {
		l.raise(t.UnixNano())
	}
}

// advanceToSecond writes at most once a second, so that cores do not contend for a busy credential.
func (l *latestTime) advanceToSecond(t time.Time) { l.raise(t.Unix() * int64(time.Second)) }

func (l *latestTime) raise(nanoseconds int64) {
	for old := l.Load(); old < nanoseconds && !l.CompareAndSwap(old, nanoseconds); {
		old = l.Load()
	}
}

func (l *latestTime) isBefore(t time.Time) bool { return l.Load() < t.UnixNano() }

func (l *latestTime) timestamp() *timestamppb.Timestamp {
	if nanoseconds := l.Load(); nanoseconds != 0 {
		return timestamppb.New(time.Unix(0, nanoseconds))
	}
	return nil
}
