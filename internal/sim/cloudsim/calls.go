package cloudsim

import (
	"net/http"
	"net/url"
	"sync"
	"time"
)

// Any matches every identity, or every action but [Discovery].
const Any = ""

// An Action is a kind of call.
type Action string

// Entra's actions. Their identity is the client ID.
const (
	// Discovery has no identity, and matches only when it is asked for by name.
	Discovery            Action = "Discovery"
	ClientCredentials    Action = "ClientCredentials"
	ManagedIdentityToken Action = "ManagedIdentityToken"
)

// STS's actions. Their identity is the role's ARN or, for GetCallerIdentity, the caller's.
const (
	AssumeRole                Action = "AssumeRole"
	AssumeRoleWithWebIdentity Action = "AssumeRoleWithWebIdentity"
	GetCallerIdentity         Action = "GetCallerIdentity"
)

// ARM's actions. Their identity is the vault's name in lower case or, for
// ListDeletedVaults, the subscription.
const (
	GetVault          Action = "GetVault"
	PutVault          Action = "PutVault" // create, recover or update
	DeleteVault       Action = "DeleteVault"
	GetDeletedVault   Action = "GetDeletedVault"
	ListDeletedVaults Action = "ListDeletedVaults"
	PurgeVault        Action = "PurgeVault"
	GetPurgeResult    Action = "GetPurgeResult"
)

// A Call is a request as it arrived, whether or not it then succeeded.
type Call struct {
	Time     time.Time
	Action   Action
	Identity string
	Host     string
	Params   url.Values // the form and the query

	AccessKeyID string // STS: the key that signed it
	Region      string // STS: the region that it was signed for
	ClientID    string // ARM: whose token it carried
}

// keptCalls bounds the memory of a long run. Counts stay exact beyond it.
const keptCalls = 50_000

type callKind struct {
	action   Action
	identity string
}

func (k callKind) matches(action Action, identity string) bool {
	return (action == k.action || action == Any && k.action != Discovery) &&
		(identity == k.identity || identity == Any)
}

// recorder records a service's calls, and holds its injected faults.
type recorder struct {
	callsMu sync.Mutex // guards the fields below
	calls   []Call
	counts  map[callKind]int
	faults  []*injected
}

// Count returns how many calls have arrived. Either argument may be [Any].
func (rec *recorder) Count(action Action, identity string) int {
	rec.callsMu.Lock()
	defer rec.callsMu.Unlock()
	total := 0
	for kind, n := range rec.counts {
		if kind.matches(action, identity) {
			total += n
		}
	}
	return total
}

// Calls returns the recent calls, oldest first. Either argument may be [Any].
func (rec *recorder) Calls(action Action, identity string) []Call {
	rec.callsMu.Lock()
	defer rec.callsMu.Unlock()
	var found []Call
	for _, call := range rec.calls {
		if (callKind{call.Action, call.Identity}).matches(action, identity) {
			found = append(found, call)
		}
	}
	return found
}

// ResetCalls forgets the calls so far.
func (rec *recorder) ResetCalls() {
	rec.callsMu.Lock()
	defer rec.callsMu.Unlock()
	rec.calls, rec.counts = nil, nil
}

// record records a call and returns the fault that applies to it, if any.
func (rec *recorder) record(r *http.Request, call Call) injected {
	call.Time, call.Host, call.Params = time.Now(), r.Host, r.Form
	kind := callKind{call.Action, call.Identity}

	rec.callsMu.Lock()
	defer rec.callsMu.Unlock()
	if len(rec.calls) == 2*keptCalls {
		rec.calls = append(rec.calls[:0], rec.calls[keptCalls:]...)
	}
	rec.calls = append(rec.calls, call)
	if rec.counts == nil {
		rec.counts = map[callKind]int{}
	}
	rec.counts[kind]++

	for _, f := range rec.faults {
		if kind.matches(f.Action, f.Identity) && (f.Times == 0 || f.matched < f.Times) {
			f.matched++
			return *f
		}
	}
	return injected{}
}
