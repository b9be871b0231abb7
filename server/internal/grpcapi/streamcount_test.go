package grpcapi

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"

	"golang.org/x/net/http2"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/testenv"
)

// pieces is a connection that gives what the client sent a few bytes at a time.
type pieces struct {
	net.Conn
	sent bytes.Buffer
	size int
}

func (c *pieces) Read(p []byte) (int, error)  { return c.sent.Read(p[:min(len(p), c.size)]) }
func (c *pieces) Write(p []byte) (int, error) { return len(p), nil }
func (c *pieces) Close() error                { return nil }

func TestAStreamCountsUntilEitherSideEndsIt(t *testing.T) {
	for size := 1; size < 100; size++ {
		streams, raw := quota{Quota: limit.NewQuota(3, 3)}, &pieces{size: size}
		conn := countStreams(raw, holding{quota: streams})
		raw.sent.WriteString(http2.ClientPreface)
		client, server := http2.NewFramer(&raw.sent, nil), http2.NewFramer(conn, nil)
		headers := func(from *http2.Framer, id uint32, end bool) error {
			return from.WriteHeaders(http2.HeadersFrameParam{StreamID: id, EndStream: end, BlockFragment: make([]byte, 20)})
		}
		want := func(open int, after string, errs ...error) {
			t.Helper()
			_, err := io.Copy(io.Discard, conn)
			testenv.NoError(t, errors.Join(append(errs, err)...))
			if held, _ := streams.Held(""); held != open {
				t.Fatalf("in pieces of %d bytes, %d streams are open after %s, want %d", size, held, after, open)
			}
		}
		want(3, "three requests", headers(client, 1, false), client.WriteData(1, true, nil), headers(client, 3, true), headers(client, 5, false))
		want(3, "the start of a reply", headers(server, 1, false), server.WriteData(1, false, make([]byte, 50)))
		want(2, "its trailers", headers(server, 1, true))
		want(2, "a reset of that stream", client.WriteRSTStream(1, http2.ErrCodeCancel))
		want(0, "a reset by each side", client.WriteRSTStream(3, http2.ErrCodeCancel), server.WriteRSTStream(5, http2.ErrCodeCancel))
		want(3, "three more requests", headers(client, 7, true), headers(client, 9, true), headers(client, 11, true))

		testenv.NoError(t, headers(client, 13, true))
		if _, err := io.Copy(io.Discard, conn); err == nil || refusal.From(err).Reason != brokerv1.ReasonRateLimited {
			t.Fatalf("a stream past the quota gave %v", err)
		}
		want(0, "closing twice", conn.Close(), conn.Close())
	}
}
