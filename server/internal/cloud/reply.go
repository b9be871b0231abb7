package cloud

import (
	"strings"
	"time"
)

// IsTokenText reports whether every value could be part of a token. Callers put
// them in headers, shells and files, so nothing but printable ASCII is passed on.
func IsTokenText(values ...string) bool {
	const longest = 64 << 10
	for _, v := range values {
		if v == "" || len(v) > longest || strings.ContainsFunc(v, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return false
		}
	}
	return true
}

// ClampExpiry bounds the expiry that a cloud states by the latest that can be true,
// since its clock and the broker's may differ. A missing expiry is in the past, and
// never passes for a token that lasts for ever.
func ClampExpiry(stated, latest time.Time) time.Time {
	switch {
	case stated.IsZero():
		return time.Unix(0, 0)
	case stated.Before(latest):
		return stated
	}
	return latest.Round(0) // The monotonic clock stops while a machine sleeps.
}
