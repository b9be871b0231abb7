package limit

import "sync"

// Quota counts what each key holds, such as streams or bytes. Once the total is reached, a key gets
// more only up to a quarter of an equal share, so a few keys cannot lock out the rest.
type Quota struct {
	perKey, total int

	mu    sync.Mutex // guards the fields below
	byKey map[string]int
	held  int
}

// NewQuota returns a Quota of which nothing is held.
func NewQuota(perKey, total int) *Quota {
	return &Quota{perKey: perKey, total: total, byKey: map[string]int{}}
}

// Acquire takes n for key, unless key is already at its limit. The caller must Release them.
func (q *Quota) Acquire(key string, n int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	has := q.byKey[key]
	if has >= q.perKey || q.held >= q.total && has > q.total/(4*len(q.byKey)) {
		return false
	}
	q.byKey[key] = has + n
	q.held += n
	return true
}

// Release gives back n of what key holds.
func (q *Quota) Release(key string, n int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held -= n
	if left := q.byKey[key] - n; left > 0 {
		q.byKey[key] = left
	} else {
		delete(q.byKey, key)
	}
}

// Held returns how much key holds, and how much all keys do.
func (q *Quota) Held(key string) (byKey, byAll int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.byKey[key], q.held
}
