package client

import (
	"container/list"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
)

const (
	// maxHeldTokens comes to about 30 MB of Entra tokens.
	maxHeldTokens = 10_000
	// leastValidity is the broker's own rule for a token that it serves.
	leastValidity = time.Minute
	// standInRefresh is when the holder of a token that stood in should ask again.
	standInRefresh = 10 * time.Second
)

// heldTokens is the last token of each request, kept for an outage.
//
// A call takes its slot before it asks the broker, and dropping a token discards
// the slot. So a reply that a refusal overtook lands where nobody looks.
type heldTokens struct {
	limit int

	mu     sync.Mutex // guards slots, recent, and every slot's fields
	slots  map[requestKey]*slot
	recent list.List // of *slot, the last used first
}

type requestKey struct {
	credential string // the fields of the target that choose the identity
	object     string
	options    string
}

type slot struct {
	key       requestKey
	place     *list.Element
	token     *Token
	restUntil time.Time // the broker asked not to be called before this
}

func newHeldTokens(limit int) *heldTokens {
	return &heldTokens{limit: limit, slots: map[requestKey]*slot{}}
}

// slot returns the request's slot, after dropping what the request discredits.
func (h *heldTokens) slot(target *brokerv1.Target, options *brokerv1.TokenOptions) *slot {
	key := requestKey{credentialKey(target), target.GetObject(), encode(lasting(options))}
	if rejected := options.GetRejectedFingerprint(); rejected != "" {
		h.drop(func(s *slot) bool { return s.token != nil && s.token.Fingerprint == rejected })
	}
	if options.GetAzure().GetClaims() != "" {
		h.drop(func(s *slot) bool { return s.key.credential == key.credential && s.key.options == key.options })
	}
	if target.GetConsistentRead() {
		return &slot{} // The caller wants today's decision, which no old token is.
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if s, ok := h.slots[key]; ok {
		h.recent.MoveToFront(s.place)
		return s
	}
	if len(h.slots) >= h.limit {
		h.discard(h.recent.Back().Value.(*slot))
	}
	s := &slot{key: key}
	h.slots[key], s.place = s, h.recent.PushFront(s)
	return s
}

func (h *heldTokens) keep(s *slot, token *Token) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.slots[s.key] == s {
		s.token, s.restUntil = token, time.Time{}
	}
}

func (h *heldTokens) rest(s *slot, pause time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.restUntil = time.Now().Add(min(pause, longestRefresh))
}

// standIn returns the slot's token if it is still fit to use, and whether the
// broker has asked to be left alone.
func (h *heldTokens) standIn(s *slot) (token *Token, resting bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now()
	if s.token == nil || (!s.token.ExpiresAt.IsZero() && s.token.ExpiresAt.Sub(now) < leastValidity) {
		return nil, false
	}
	standIn := *s.token
	standIn.RefreshAt = now.Add(standInRefresh)
	return &standIn, now.Before(s.restUntil)
}

// dropTarget drops the target's tokens, for every object and with any options.
func (h *heldTokens) dropTarget(target *brokerv1.Target) {
	credential := credentialKey(target)
	h.drop(func(s *slot) bool { return s.key.credential == credential })
}

func (h *heldTokens) drop(matches func(*slot) bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.slots {
		if matches(s) {
			h.discard(s)
		}
	}
}

func (h *heldTokens) discard(s *slot) {
	s.token = nil
	h.recent.Remove(s.place)
	delete(h.slots, s.key)
}

func credentialKey(target *brokerv1.Target) string {
	if target == nil {
		return ""
	}
	target = proto.CloneOf(target)
	target.Object, target.ConsistentRead = "", false
	return encode(target)
}

// encode ignores errors: gRPC cannot send such a message either, so no token is
// ever kept for it.
func encode(m proto.Message) string {
	b, _ := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	return string(b)
}
