package enroll

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
)

// Credentials returns gRPC credentials that present certificate and follow the CA file. If a
// broker rejects the certificate in a handshake, as it does after its enrollment CA is replaced,
// they call RenewEarly.
func (e *Enroller) Credentials(certificate *Certificate) credentials.TransportCredentials {
	return transportCredentials{e.roots.Presenting(&certificate.TLS).ClientCredentials(e.config.ServerName), e}
}

type transportCredentials struct {
	credentials.TransportCredentials
	enroller *Enroller
}

func (c transportCredentials) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ClientHandshake(ctx, authority, raw)
	if err != nil {
		return nil, nil, err
	}
	accepted, err := awaitFirstByte(ctx, conn)
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		c.enroller.RenewEarly()
	}
	return accepted, info, err
}

func (c transportCredentials) Clone() credentials.TransportCredentials { return c }

// awaitFirstByte waits for the broker's HTTP/2 settings, and closes conn if they do not come. In
// TLS 1.3 a client learns only at its first read that its certificate was rejected. gRPC writes
// first, and would often see just a broken pipe.
func awaitFirstByte(ctx context.Context, conn net.Conn) (net.Conn, error) {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	reader := bufio.NewReader(conn)
	if _, err := reader.Peek(1); err != nil {
		_ = conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return bufferedConn{conn, reader}, nil
}

type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }
