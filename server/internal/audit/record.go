package audit

import (
	"fmt"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// Record is one line of the log. It has no field that could hold a secret.
type Record struct {
	Time      time.Time
	RequestID string
	RPC       string
	Caller    string
	Peer      string
	// Pod is the pod that the caller's token is bound to. Serial is the serial number of the caller's
	// enrolled certificate.
	Pod, Serial string
	Namespace   string
	Object      string
	// Login is what the caller asked to log in to.
	Login string

	// Source is the credential used or, in a refusal, the object at fault.
	Source        string
	SourceVersion string

	SubscriptionID string
	TenantID       string
	ClientID       string
	Scope          string
	AccountID      string
	ARN            string
	// NarrowedBy is the grant whose awsSession applies.
	NarrowedBy string

	Fingerprint string
	ExpiresAt   time.Time
	Cache       string

	// Reason is empty unless the request was refused.
	Reason string
}

// appendJSON appends the record as one line, without its empty fields. It does not use
// encoding/json, which takes five times as long (a tenth more CPU for each request) and leaves
// non-ASCII characters unescaped.
func (r *Record) appendJSON(b []byte) []byte {
	b = appendTime(b, `{"time":"`, r.Time)
	for _, f := range [...]struct{ name, value string }{
		{`,"request_id":"`, r.RequestID},
		{`,"rpc":"`, r.RPC},
		{`,"caller":"`, r.Caller},
		{`,"peer":"`, r.Peer},
		{`,"pod":"`, r.Pod},
		{`,"serial":"`, r.Serial},
		{`,"namespace":"`, r.Namespace},
		{`,"object":"`, r.Object},
		{`,"login":"`, r.Login},
		{`,"source":"`, r.Source},
		{`,"source_version":"`, r.SourceVersion},
		{`,"subscription_id":"`, r.SubscriptionID},
		{`,"tenant_id":"`, r.TenantID},
		{`,"client_id":"`, r.ClientID},
		{`,"scope":"`, r.Scope},
		{`,"account_id":"`, r.AccountID},
		{`,"arn":"`, r.ARN},
		{`,"narrowed_by":"`, r.NarrowedBy},
		{`,"fingerprint":"`, r.Fingerprint},
		{`,"cache":"`, r.Cache},
		{`,"reason":"`, r.Reason},
	} {
		if f.value != "" {
			b = append(appendEscaped(append(b, f.name...), f.value), '"')
		}
	}
	if !r.ExpiresAt.IsZero() {
		b = appendTime(b, `,"expires_at":"`, r.ExpiresAt.Truncate(time.Second))
	}
	return append(b, "}\n"...)
}

func appendTime(b []byte, name string, t time.Time) []byte {
	return append(t.UTC().AppendFormat(append(b, name...), time.RFC3339Nano), '"')
}

var unescaped = func() (unescaped [256]bool) {
	for c := ' '; c <= '~'; c++ {
		unescaped[c] = c != '"' && c != '\\'
	}
	return unescaped
}()

// appendEscaped leaves only printable ASCII, so a caller's text stays text in a
// terminal too.
func appendEscaped(b []byte, s string) []byte {
	i := 0
	for i < len(s) && unescaped[s[i]] {
		i++
	}
	b = append(b, s[:i]...)
	for _, r := range s[i:] {
		if r < 0x80 && unescaped[r] {
			b = append(b, byte(r))
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			b = append(b, fmt.Sprintf(`\u%04x`, unit)...)
		}
	}
	return b
}

// Truncate returns the start of a caller's text that takes at most size bytes in a line.
func Truncate(s string, size int) string {
	for i, r := range s {
		if r < utf8.RuneSelf && unescaped[r] {
			size--
		} else {
			size -= len(`\u0000`) * utf16.RuneLen(r)
		}
		if size < 0 {
			return strings.Clone(s[:i]) // The result must not keep a large request alive.
		}
	}
	return s
}
