package client

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/enroll"
	"github.com/credbroker/credbroker/internal/mtls"
)

// channel owns the gRPC connection. A connection keeps the certificate that it was opened
// with, so a new certificate needs a new connection.
type channel struct {
	target     string
	options    []grpc.DialOption
	serverName string

	// At most one of these is set, and neither on a Unix socket.
	certFiles *mtls.Source
	enroller  *enroll.Enroller

	open     context.Context // ends at close
	end      context.CancelFunc
	renewing sync.WaitGroup

	mu      sync.Mutex                 // guards replacing current, and closing it
	current atomic.Pointer[connection] // nil until the first enrollment
}

type connection struct {
	*grpc.ClientConn
	brokerv1.BrokerServiceClient
	brokerv1.StatusServiceClient
	notAfter time.Time // of its certificate
}

func newChannel(broker string, options Options) (*channel, error) {
	c := &channel{target: "dns:///" + broker, options: dialOptions(options), serverName: options.ServerName}
	c.open, c.end = context.WithCancel(context.Background())
	if path, ok := strings.CutPrefix(broker, "unix://"); ok && path != "" {
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		c.target = (&url.URL{Scheme: "unix", Path: path}).String()
		return c, c.connect(insecure.NewCredentials(), time.Time{})
	}
	if !enroll.IsHostPort(broker) {
		return nil, fmt.Errorf("the broker's address %q is neither HOST:PORT nor unix://PATH", broker)
	}
	if options.EnrollTokenFile != "" {
		return c, c.startEnrollment(broker, options)
	}
	var err error
	c.certFiles, err = mtls.Load(mtls.Files{Cert: options.CertFile, Key: options.KeyFile, CA: options.CAFile}, options.Logger)
	if err != nil {
		return nil, err
	}
	return c, c.connect(c.certFiles.ClientCredentials(c.serverName), c.certFiles.NotAfter())
}

func dialOptions(options Options) []grpc.DialOption {
	return append([]grpc.DialOption{
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithResolvers(dnsBuilder{}),
		// The broker permits a ping every 10 s, which is also gRPC's shortest interval.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second, PermitWithoutStream: true}),
		// By default gRPC would wait up to two minutes before it reconnects after an outage.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: maxBackoff},
			MinConnectTimeout: 10 * time.Second,
		}),
	}, options.DialOptions...)
}

// connect replaces the connection. Calls on the old connection fail, and attempt repeats them on
// the new connection. The caller holds mu, unless the channel is not shared yet.
func (c *channel) connect(creds credentials.TransportCredentials, notAfter time.Time) error {
	conn, err := grpc.NewClient(c.target, slices.Concat([]grpc.DialOption{grpc.WithTransportCredentials(creds)}, c.options)...)
	if err != nil {
		return err
	}
	if old := c.current.Swap(&connection{conn, brokerv1.NewBrokerServiceClient(conn), brokerv1.NewStatusServiceClient(conn), notAfter}); old != nil {
		_ = old.Close() // It fails only if it is closed already.
	}
	return nil
}

// connection returns the connection for a call, or why enrollment has provided none.
func (c *channel) connection() (*connection, error) {
	conn := c.current.Load()
	// While enrollment works, the broker's clock decides whether the certificate has expired.
	if c.enroller != nil && (conn == nil || (time.Now().After(conn.notAfter) && c.enroller.Err() != nil)) {
		return nil, c.enrollmentFailure()
	}
	return conn, nil
}

// reloadCertificate replaces a connection that the broker no longer accepts, if a newer
// certificate is on disk.
func (c *channel) reloadCertificate(rejected *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.certFiles == nil || c.isClosed() || c.current.Load() != rejected {
		return
	}
	if notAfter := c.certFiles.NotAfter(); !notAfter.Equal(rejected.notAfter) && time.Now().Before(notAfter) {
		// The same options worked before. If they fail now, the caller gets the rejection.
		_ = c.connect(c.certFiles.ClientCredentials(c.serverName), notAfter)
	}
}

func (c *channel) close() error {
	c.end()
	c.renewing.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.current.Load(); conn != nil && conn.GetState() != connectivity.Shutdown {
		return conn.Close()
	}
	return nil
}

func (c *channel) isClosed() bool { return c.open.Err() != nil }
