package cloudsim

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// A Fault makes some calls misbehave. A call gets the oldest fault that matches it.
type Fault struct {
	Action   Action // zero: Any
	Identity string // zero: Any
	Times    int    // how many calls it affects; zero: all, until it is lifted

	// These come first. The call then goes on, unless it was cancelled.
	Hang   bool          // wait until the fault is lifted
	Delay  time.Duration // wait this long
	Before func()        // change the simulated state first

	// Code or Status makes the call fail in the service's own format.
	Code       string // such as "AADSTS7000215" or "Throttling"
	Status     int    // zero: 400
	Message    string
	RetryAfter time.Duration
	Applied    bool // ARM: the call takes effect before it fails, as when a reply is lost

	Garbage   bool   // answer 200 with neither JSON nor XML
	Oversized bool   // answer 200 with 4 MiB
	Redirect  string // answer 307 to this URL

	// ExpirySkew is added to the expiry that the reply states, not to the real one.
	ExpirySkew time.Duration
}

type injected struct {
	Fault
	matched int
	lifted  chan struct{}
}

// Inject adds a fault. Lifting it releases the calls that hang on it, and may be repeated.
func (rec *recorder) Inject(fault Fault) (lift func()) {
	f := &injected{Fault: fault, lifted: make(chan struct{})}
	rec.callsMu.Lock()
	defer rec.callsMu.Unlock()
	rec.faults = append(rec.faults, f)
	return func() {
		rec.callsMu.Lock()
		defer rec.callsMu.Unlock()
		if i := slices.Index(rec.faults, f); i >= 0 {
			rec.faults = slices.Delete(rec.faults, i, i+1)
			close(f.lifted)
		}
	}
}

// ClearFaults lifts every fault.
func (rec *recorder) ClearFaults() {
	rec.callsMu.Lock()
	defer rec.callsMu.Unlock()
	for _, f := range rec.faults {
		close(f.lifted)
	}
	rec.faults = nil
}

// A refusal is an error reply, before a service puts it in its own format.
type refusal struct {
	status  int
	code    string
	message string
}

func refuse(status int, code, format string, args ...any) *refusal {
	return &refusal{status, code, fmt.Sprintf(format, args...)}
}

// intercept applies the fault, and reports whether that finished the call.
func (f *injected) intercept(w http.ResponseWriter, r *http.Request, writeRefusal func(http.ResponseWriter, *refusal)) bool {
	if f.Hang {
		select {
		case <-f.lifted:
		case <-r.Context().Done():
			return true
		}
	}
	if f.Delay > 0 {
		select {
		case <-time.After(f.Delay):
		case <-r.Context().Done():
			return true
		}
	}
	if f.Before != nil {
		f.Before()
	}
	switch {
	case f.Code != "" || f.Status != 0:
		if f.RetryAfter > 0 {
			setRetryAfter(w, f.RetryAfter)
		}
		writeRefusal(w, &refusal{max(f.Status, http.StatusBadRequest), f.Code, f.Message})
	case f.Garbage:
		_, _ = io.WriteString(w, "<html>\x00\x1b[31m{ not what was asked for "+f.Message)
	case f.Oversized:
		_, _ = w.Write(bytes.Repeat([]byte{' '}, 4<<20)) // A JSON or XML parser reads white space to its end.
	case f.Redirect != "":
		http.Redirect(w, r, f.Redirect, http.StatusTemporaryRedirect)
	default:
		return false
	}
	return true
}

func setRetryAfter(w http.ResponseWriter, wait time.Duration) {
	w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
}
