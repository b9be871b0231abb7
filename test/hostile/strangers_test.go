//go:build linux

package hostile_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"golang.org/x/sync/errgroup"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// strangersLimit is how many MiB the callers that have not authenticated may hold.
const strangersLimit = 256

func TestStrangersHoldLittleMemory(t *testing.T) {
	if held := memoryHeldByStrangers(t); held > strangersLimit {
		t.Errorf("they held %.0f MiB", held)
	}
}

func BenchmarkStrangersMemory(b *testing.B) {
	testenv.Headline("MiB that strangers hold at the peak, on all listeners together", memoryHeldByStrangers(b), fmt.Sprint("at most ", strangersLimit))
}

// memoryHeldByStrangers opens thousands of connections, in waves. Each sends the start of a
// request, and waits. A pod must still be able to enroll after each wave.
func memoryHeldByStrangers(t testing.TB) float64 {
	e := &environment{Cluster: kubetest.Start(t), Kit: brokertest.New(t, fx.Caller), t: t}
	e.Apply(t, fx.Join(fx.Namespace(victim), fx.Grant("pods", "spiffe://cluster.local/ns/{namespace}/sa/app", "namespaces: {all: true}", "azure: {}", "allowEnrollment: true")))
	e.podToken = testenv.Must(e.PodToken(t.Context(), victim, "app", "app", brokertest.EnrollAudience))
	e.broker = e.StartBroker(t, nil, append(brokertest.ServiceAccountFlags(t), "--kubeconfig="+kubetest.Kubeconfig(t, e.Config))...)
	e.capMemory(e.broker.Process, brokerLimit)
	e.enrollAddress, e.stsAddress = brokertest.ServiceAccountAddresses(t, e.broker.Process)
	e.broker.AwaitReady(t)
	entraAddress := brokertest.EntraAddress(t, e.broker.Process)
	before, _ := e.broker.Memory(t)

	type start struct {
		address string
		overTLS bool
		bytes   []byte
	}
	enrollment := func(size int) start { return start{e.enrollAddress, true, startOfEnrollment(size)} }
	form := func(address, path string) start { return start{address, true, startOfForm(path, 32<<10)} }
	hello := func(address string) start { return start{address, false, startOfClientHello()} }
	for _, wave := range [][]start{
		{enrollment(63 << 10), form(e.stsAddress, "/"), form(entraAddress, "/adfs/oauth2/token")},
		{hello(e.broker.Address), hello(e.enrollAddress), hello(e.stsAddress), hello(entraAddress)},
		{enrollment(5 << 10)},
	} {
		conns := make([]net.Conn, 6000)
		var g errgroup.Group
		g.SetLimit(16)
		for i := range conns {
			g.Go(func() (err error) {
				s, from := wave[i%len(wave)], &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 2, byte(1+i%101))}}
				if conns[i], err = from.Dial("tcp", s.address); err != nil {
					return err
				}
				if s.overTLS {
					config := e.AnonymousTLS()
					config.NextProtos = []string{"h2", "http/1.1"}
					conns[i] = tls.Client(conns[i], config)
				}
				_ = conns[i].SetDeadline(time.Now().Add(time.Minute))
				_, _ = conns[i].Write(s.bytes) // The broker may close it to make room.
				return nil
			})
		}
		testenv.NoError(t, g.Wait())
		e.enroll(t.Context())
		testenv.NoError(t, brokertest.CheckPage(e.broker.Ops, "/readyz", http.StatusOK))
		for _, conn := range conns {
			_ = conn.Close()
		}
	}
	if brokertest.CheckPage(e.broker.Ops, "/metrics", http.StatusOK, "credbroker_connections_evicted_total 0\n") == nil {
		t.Error("the strangers did not reach the limit")
	}
	_, peak := e.broker.Memory(t)
	return peak - before
}

// startOfEnrollment announces a request of 64 KiB, and has size bytes of it.
func startOfEnrollment(size int) []byte {
	var headers bytes.Buffer
	encoder := hpack.NewEncoder(&headers)
	for _, field := range [][2]string{
		{":method", "POST"}, {":scheme", "https"}, {":authority", brokertest.ServerName},
		{":path", brokerv1.EnrollmentService_Enroll_FullMethodName}, {"content-type", "application/grpc"},
	} {
		_ = encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]})
	}
	all := bytes.NewBufferString(http2.ClientPreface)
	frames := http2.NewFramer(all, nil)
	_ = frames.WriteSettings()
	_ = frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: headers.Bytes(), EndHeaders: true})
	for piece := range slices.Chunk(append([]byte{0, 0, 1, 0, 0}, make([]byte, size)...), 16<<10) {
		_ = frames.WriteData(1, false, piece)
	}
	return all.Bytes()
}

// startOfForm lacks the last byte of its body.
func startOfForm(path string, size int) []byte {
	return fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: broker\r\nPadding: %s\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n%s",
		path, strings.Repeat("x", 7<<10), size, strings.Repeat("x", size-1))
}

// startOfClientHello is four TLS records, which lack the last bytes of a message of 64 KiB.
func startOfClientHello() (records []byte) {
	const handshake, clientHello = 22, 1
	for piece := range slices.Chunk(append([]byte{clientHello, 1, 0, 0}, make([]byte, 64<<10-4)...), 16<<10) {
		records = append(append(records, handshake, 3, 1, 0x40, 0), piece...)
	}
	return records
}
