// Package sandbox runs the real server in this process, with fresh certificates and
// simulated clouds, all on loopback. It is behind "credbroker dev", servertest and
// the project's own tests. Its calls to the clouds cannot leave loopback.
//
// The clouds accept each identity as the manifests first describe it. A later edit of
// its secret or external ID is refused, as it really would be.
package sandbox

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"golang.org/x/sync/errgroup"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/server"
)

// Who the broker itself is, in the simulated clouds.
const (
	BrokerARN            = "arn:aws:iam::100000000000:user/credbroker"
	BrokerServiceAccount = "credbroker"
	IssuerURL            = "https://cluster.example"
)

const (
	certificateLifetime = 30 * 24 * time.Hour
	armAudience         = "https://management.core.windows.net/"
	azureAudience       = "api://AzureADTokenExchange"
)

// Options configure a Sandbox. The zero value serves an empty folder of manifests.
type Options struct {
	// Listen is a loopback HOST:PORT. Empty means the address of the last run in the
	// same folder, or else a free port.
	Listen string
	// Audit and Logger are nil to discard.
	Audit  io.Writer
	Logger *slog.Logger
	// Policy and Kinds are as for a real broker, except that Policy.AzureCloud is ignored.
	Policy resolver.Config
	Kinds  resolver.Kinds
}

// Sandbox is a running broker.
type Sandbox struct {
	// Address is the broker's HOST:PORT.
	Address string
	// Manifests is the folder that it reads.
	Manifests string
	// Scratch is the folder of the sandbox's own files. It is a separate one,
	// since a user may keep real keys of the same names beside the manifests.
	Scratch string

	Cloud     *cloudsim.Cloud
	Endpoints *cloudsim.Endpoints

	options   Options
	issuer    *cloudsim.Issuer // signs the broker's own token, and every tenant's
	resolver  *resolver.Resolver
	transport *registeringTransport
	ca        *mtls.CA
	tls       *mtls.Source

	stopReader, stopBroker func() error
}

// Start starts a broker that keeps its files in dir. The caller must Close it.
func Start(dir string, options Options) (*Sandbox, error) {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	s := &Sandbox{Manifests: filepath.Join(dir, "manifests"), Scratch: filepath.Join(dir, "credbroker-sandbox"), Cloud: cloudsim.New(), options: options}
	s.issuer = s.Cloud.NewIssuer(IssuerURL)
	if err := s.start(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Sandbox) start() error {
	if err := errors.Join(os.MkdirAll(s.Manifests, 0o700), os.MkdirAll(s.Scratch, 0o700)); err != nil {
		return err
	}
	certificate, err := s.issueServerCertificate()
	if err != nil {
		return err
	}
	ports := loadPorts(s.Scratch, s.options.Logger)
	if s.Endpoints, err = s.Cloud.Listen(certificate, s.ca.Certificate, ports.listen); err != nil {
		return err
	}
	if err := s.startResolver(); err != nil {
		return err
	}
	var listener net.Listener
	if s.options.Listen == "" {
		listener, err = ports.listen("broker")
	} else {
		listener, err = ports.listenOn("broker", s.options.Listen)
	}
	if err != nil {
		return err
	}
	s.Address = listener.Addr().String()
	return s.serve(listener)
}

func (s *Sandbox) startResolver() error {
	manifests, err := folder.Open([]string{s.Manifests}, folder.Options{Kinds: s.options.Kinds, Logger: s.options.Logger})
	if err != nil {
		return err
	}
	s.stopReader = goUntilStopped(manifests.Run)
	policy := s.options.Policy
	if policy.AzureCloud, err = resolver.CustomAzureCloud(s.Endpoints.EntraURL, s.Endpoints.ARMURL, armAudience); err != nil {
		return err
	}
	s.resolver, err = resolver.New(withIssuer{manifests, s.issuer}, policy)
	s.transport = &registeringTransport{next: s.Endpoints.Client.Transport, cloud: s.Cloud, resolver: s.resolver, known: map[string]bool{}}
	return err
}

func (s *Sandbox) serve(listener net.Listener) error {
	broker, err := s.newServer()
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	s.stopBroker = goUntilStopped(func(ctx context.Context) error {
		defer broker.Close()
		return broker.ServeTLS(ctx, listener, s.tls.ServerCredentials())
	})
	return nil
}

// goUntilStopped starts run in a goroutine. stop cancels it, and returns its error.
func goUntilStopped(run func(context.Context) error) (stop func() error) {
	ctx, cancel := context.WithCancel(context.Background())
	var running errgroup.Group
	running.Go(func() error { return run(ctx) })
	return func() error {
		cancel()
		return running.Wait()
	}
}

// StopBroker shuts the broker down, and leaves the clouds running.
func (s *Sandbox) StopBroker() error {
	if s.stopBroker == nil {
		return nil
	}
	return s.stopBroker()
}

// RestartBroker replaces the broker, stopped or not, with one at the same address that has an
// empty cache.
func (s *Sandbox) RestartBroker() error {
	if err := s.StopBroker(); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.Address)
	if err != nil {
		return err
	}
	return s.serve(listener)
}

func (s *Sandbox) newServer() (*server.Server, error) {
	own := cloudsim.User{ARN: BrokerARN, AccessKeyID: "AKIASIMULATEDBROKER0", SecretAccessKey: "simulated-broker-key"}
	s.Cloud.STS.SetUser(own)
	tokenFile := s.Path("broker-token")
	token := s.issuer.Token(s.resolver.Config().BrokerNamespace, BrokerServiceAccount, azureAudience, certificateLifetime)
	if err := os.WriteFile(tokenFile, []byte(token), 0o600); err != nil {
		return nil, err
	}
	return server.New(s.resolver, cmp.Or(s.options.Audit, io.Discard), server.Options{
		Logger:    s.options.Logger,
		Transport: s.transport, AzureFederatedTokenFile: tokenFile,
		AWS: aws.Config{
			BaseEndpoint: &s.Endpoints.STSURL,
			Credentials:  credentials.NewStaticCredentialsProvider(own.AccessKeyID, own.SecretAccessKey, ""),
		},
	})
}

// issueServerCertificate makes the certificate of both the broker and the clouds.
func (s *Sandbox) issueServerCertificate() (_ tls.Certificate, err error) {
	if s.ca, err = s.loadOrCreateCA(); err != nil {
		return tls.Certificate{}, err
	}
	pair, err := s.ca.IssueServer(certificateLifetime, "localhost", "127.0.0.1", "::1")
	if err != nil {
		return tls.Certificate{}, err
	}
	files := s.files("server")
	if err := pair.Write(files.Cert, files.Key); err != nil {
		return tls.Certificate{}, err
	}
	if s.tls, err = mtls.Load(files, s.options.Logger); err != nil {
		return tls.Certificate{}, err
	}
	return tls.LoadX509KeyPair(files.Cert, files.Key)
}

// Path returns the path of a file in Scratch.
func (s *Sandbox) Path(name string) string { return filepath.Join(s.Scratch, name) }

func (s *Sandbox) files(name string) mtls.Files {
	return mtls.Files{Cert: s.Path(name + ".crt"), Key: s.Path(name + ".key"), CA: s.Path("ca.crt")}
}

// Issue writes a client certificate for caller to NAME.crt and NAME.key.
func (s *Sandbox) Issue(name, caller string) (client.Options, error) {
	pair, err := s.ca.IssueClient(certificateLifetime, caller)
	if err != nil {
		return client.Options{}, err
	}
	files := s.files(name)
	return client.Options{CAFile: files.CA, CertFile: files.Cert, KeyFile: files.Key}, pair.Write(files.Cert, files.Key)
}

// Apply writes a file of manifests, or deletes it if content has no document: the broker would
// take an emptied file for an unfinished one. The next request sees the change.
func (s *Sandbox) Apply(name, content string) error {
	if !filepath.IsLocal(name) {
		return errors.New("a manifest's name must stay inside the folder: " + name)
	}
	// The draft is outside the folder that the broker reads.
	path, draft := filepath.Join(s.Manifests, name), s.Path("draft-"+rand.Text()+filepath.Ext(name))
	err := os.WriteFile(draft, []byte(content), 0o600)
	if err != nil {
		return err
	}
	defer os.Remove(draft)
	if isEmpty(draft) {
		err = os.Remove(path)
	} else {
		err = os.Rename(draft, path)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := s.resolver.Reader().View(context.Background(), true); err != nil {
		// The refusal is written for callers. Opening the folder names the line.
		_, detailed := folder.Open([]string{s.Manifests}, folder.Options{Kinds: s.options.Kinds})
		return cmp.Or(detailed, err)
	}
	return nil
}

func isEmpty(path string) bool {
	file, err := folder.Open([]string{path}, folder.Options{})
	return err == nil && slices.ContainsFunc(file.Skipped(), func(f folder.FileError) bool { return strings.HasPrefix(f.Message, "is empty") })
}

// Close stops the broker and the clouds. It leaves the files.
func (s *Sandbox) Close() error {
	if s.Endpoints != nil {
		s.Endpoints.Close()
	}
	err := s.StopBroker()
	if s.stopReader != nil {
		err = errors.Join(err, s.stopReader())
	}
	return err
}
