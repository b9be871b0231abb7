package connlimit

import (
	"io"
	"net"
	"net/http"
	"slices"
	"testing"
)

func TestAFullPoolClosesTheOldestConnectionOfTheLargestOwner(t *testing.T) {
	for name, tc := range map[string]struct {
		owners     []string
		wantClosed []int
	}{
		"below the limit":          {[]string{"a", "a", "b", "b"}, nil},
		"one owner has half":       {[]string{"b", "a", "a", "a", "a"}, []int{1, 2}},
		"a newcomer finds it full": {[]string{"b", "a", "a", "c", "d"}, []int{1}},
	} {
		pool := NewPool(4, 100, nil)
		var conns []*Conn
		for _, owner := range tc.owners {
			raw, _ := net.Pipe()
			c := &Conn{Conn: raw, closed: make(chan struct{}), pool: pool}
			c.MoveTo(pool, owner)
			conns = append(conns, c)
		}
		var closed []int
		for i, c := range conns {
			if c.pool == nil {
				closed = append(closed, i)
			}
			_ = c.Close()
		}
		if !slices.Equal(closed, tc.wantClosed) {
			t.Errorf("%s: connections %v were closed, want %v", name, closed, tc.wantClosed)
		}
		if pool.total != 0 || len(pool.owners) != 0 {
			t.Errorf("%s: %d connections of %d owners are left", name, pool.total, len(pool.owners))
		}
	}
}

func TestAStrangerTakesPlacesForItsLargestRequest(t *testing.T) {
	strangers, callers := NewPool(20, 100, nil), NewPool(20, 100, nil)
	raw, peer := net.Pipe()
	defer peer.Close()
	c := &Conn{Conn: raw, closed: make(chan struct{}), pool: strangers}
	receive := func(places, want int) {
		t.Helper()
		go func() { _, _ = peer.Write(make([]byte, places*bytesPerPlace)) }()
		_, _ = io.CopyN(io.Discard, c, int64(places*bytesPerPlace))
		if got := strangers.total + callers.total; got != want {
			t.Errorf("it has %d places, want %d", got, want)
		}
	}
	receive(2, 3)
	receive(2, 5)
	ConnState(c, http.StateIdle)
	receive(3, 5)
	c.MoveTo(callers, "caller")
	receive(30, 1)

	_ = c.Close()
	raw, peer = net.Pipe()
	c = &Conn{Conn: raw, closed: make(chan struct{}), pool: strangers}
	receive(30, 0) // which is past half of the pool, so it is closed
}
