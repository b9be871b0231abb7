package client

import (
	"sync"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/pin"
)

// Pin keeps a running program to the subscription or account of its first token, and from moving
// to the global Azure credential. Watch and the SDK adapters each have one. Use one for each target
// whose Token you ask for again and again.
//
// Its zero value is ready, and it is safe for concurrent use.
type Pin struct {
	mu   sync.Mutex // guards last
	last *brokerv1.Identity
}

// Check returns a refusal with the reason IDENTITY_CHANGED if a token of this identity must not be used.
func (p *Pin) Check(identity *brokerv1.Identity) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := pin.Check(p.last, identity); err != nil {
		const reason = brokerv1.ReasonIdentityChanged
		return &Error{Code: reason.Code(), Reason: reason, Message: err.Error()}
	}
	p.last = identity
	return nil
}
