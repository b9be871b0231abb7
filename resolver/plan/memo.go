package plan

import (
	"slices"
	"sync/atomic"
)

// Memo holds the credential that was last planned from one object, with its Key. The
// resolver still plans every request. If the result equals the last one, the Memo
// returns that, so the Key is computed only when something changes. The zero value is
// ready, and it is safe for concurrent use.
//
// Neither a returned credential nor anything that it points to may be changed.
type Memo struct {
	azure atomic.Pointer[Azure]
	aws   atomic.Pointer[AWS]
}

// knownKey is the Key of the credential at one address. A copy of that credential may be edited, so
// the key does not apply to a copy.
type knownKey[C any] struct {
	of  *C
	key Key
}

// Azure returns a credential equal to c.
func (m *Memo) Azure(c Azure) *Azure {
	if last := m.azure.Load(); last != nil {
		c.known = last.known
		if c.Federation.equal(last.Federation) {
			c.Federation = last.Federation
		}
		if c == *last {
			return last
		}
	}
	next := new(c)
	next.known = knownKey[Azure]{next, next.Key()}
	m.azure.Store(next)
	return next
}

// AWS returns a link equal to c.
func (m *Memo) AWS(c AWS) *AWS {
	if last := m.aws.Load(); last != nil {
		c.known = last.known
		if c == *last {
			return last
		}
	}
	next := new(c)
	next.known = knownKey[AWS]{next, next.Key()}
	m.aws.Store(next)
	return next
}

func (f *Federation) equal(other *Federation) bool {
	return f != nil && other != nil && f.Namespace == other.Namespace && f.ServiceAccount == other.ServiceAccount &&
		f.Lifetime == other.Lifetime && slices.Equal(f.Audiences, other.Audiences)
}
