package grpcapi

import (
	"encoding/binary"
	"iter"
	"net"
	"sync"

	"golang.org/x/net/http2"
)

// countingConn counts its open HTTP/2 streams. Read fails once the client opens one past its quota.
//
// gRPC keeps a stream until its last frame is written, and does not say when that is. A client
// that takes no replies could otherwise make it keep any number, after their handlers have returned.
type countingConn struct {
	net.Conn
	read, written scanner

	mu      sync.Mutex // guards the fields below
	streams holding
	open    map[uint32]struct{} // nil once closed
	lastID  uint32
}

// countStreams takes a connection from which nothing has been read, after any TLS.
func countStreams(conn net.Conn, streams holding) net.Conn {
	return &countingConn{Conn: conn, streams: streams, read: scanner{skip: len(http2.ClientPreface)}, open: map[uint32]struct{}{}}
}

func (c *countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	for frame := range c.read.frames(p[:n]) {
		switch {
		case frame.Type == http2.FrameHeaders && frame.StreamID > c.lastID && c.open != nil:
			if err := c.streams.add(1); err != nil {
				return 0, err
			}
			c.lastID, c.open[frame.StreamID] = frame.StreamID, struct{}{}
		case frame.Type == http2.FrameRSTStream:
			c.end(frame.StreamID)
		}
	}
	return n, err
}

func (c *countingConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	for frame := range c.written.frames(p[:n]) {
		if frame.Type == http2.FrameRSTStream || frame.Type == http2.FrameHeaders && frame.Flags.Has(http2.FlagHeadersEndStream) {
			c.end(frame.StreamID)
		}
	}
	return n, err
}

func (c *countingConn) end(id uint32) {
	delete(c.open, id)
	c.streams.reduceTo(len(c.open))
}

// Close releases the streams that are still open.
func (c *countingConn) Close() error {
	c.mu.Lock()
	c.streams.reduceTo(0)
	c.open = nil
	c.mu.Unlock()
	return c.Conn.Close()
}

// scanner finds the headers of frames in bytes that come in pieces.
type scanner struct {
	skip   int // bytes before the next header
	header [9]byte
	filled int
}

func (s *scanner) frames(p []byte) iter.Seq[http2.FrameHeader] {
	return func(yield func(http2.FrameHeader) bool) {
		for len(p) > s.skip {
			n := copy(s.header[s.filled:], p[s.skip:])
			p, s.skip, s.filled = p[s.skip+n:], 0, s.filled+n
			if s.filled < len(s.header) {
				return
			}
			h := s.header[:]
			s.skip, s.filled = int(binary.BigEndian.Uint32(h)>>8), 0
			if !yield(http2.FrameHeader{Type: http2.FrameType(h[3]), Flags: http2.Flags(h[4]), StreamID: binary.BigEndian.Uint32(h[5:]) &^ (1 << 31)}) {
				return
			}
		}
		s.skip -= len(p)
	}
}
