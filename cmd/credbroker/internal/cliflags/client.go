package cliflags

import (
	"errors"
	"log/slog"
	"net"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/net/http/httpproxy"
	"google.golang.org/grpc"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/enroll"
)

// Client holds the flags that say how to reach the broker.
type Client struct {
	Broker  string
	options client.Options
}

// Bind adds the flags to a command.
func (f *Client) Bind(flags *pflag.FlagSet) {
	f.BindEnrollment(flags)
	flags.StringVar(&f.options.CertFile, "cert", "", "PEM `file` of the client certificate")
	flags.StringVar(&f.options.KeyFile, "key", "", "PEM `file` of the client certificate's key")
}

// BindEnrollment adds every flag but --cert and --key.
func (f *Client) BindEnrollment(flags *pflag.FlagSet) {
	flags.StringVar(&f.Broker, "broker", "", "the broker's `address`: HOST:PORT or unix://PATH")
	flags.StringVar(&f.options.CAFile, "ca", "", "PEM `file` of the CAs that may sign the broker's certificate")
	flags.StringVar(&f.options.ServerName, "server-name", "", "the `name` in the broker's certificate (default: the host of --broker)")
	flags.StringVar(&f.options.EnrollTokenFile, "enroll-token-file", "", "get the client certificate by enrollment, with the ServiceAccount token in this `file`")
	flags.StringVar(&f.options.EnrollAddress, "enroll-address", "", "the `HOST:PORT` to enroll at (default: the host of --broker, with port 8444)")
	flags.BoolVar(&f.options.UseHTTPSProxy, "use-https-proxy", false, "reach the broker through $HTTPS_PROXY, and not directly")
}

// Connect returns a client that the caller must close. log may be nil.
func (f *Client) Connect(log *slog.Logger, extra ...grpc.DialOption) (*client.Client, error) {
	options := f.options
	switch enrolls := options.EnrollTokenFile != ""; {
	case f.Broker == "":
		return nil, errors.New("--broker is required: HOST:PORT or unix://PATH")
	case strings.HasPrefix(f.Broker, "unix:"):
	case enrolls && (options.CertFile != "" || options.KeyFile != ""):
		return nil, errors.New("give --enroll-token-file, or --cert and --key, but not both")
	case options.CAFile == "" || (!enrolls && (options.CertFile == "" || options.KeyFile == "")):
		return nil, errors.New("--ca is required, with --enroll-token-file or with --cert and --key, unless --broker is unix://PATH")
	}
	options.Logger, options.DialOptions = log, extra
	return client.New(f.Broker, options)
}

// At returns the flags for one replica of the broker, which has the broker's name in its certificate.
func (f *Client) At(address string) Client {
	replica := Client{Broker: address, options: f.options}
	if host, _, err := net.SplitHostPort(f.Broker); err == nil && replica.options.ServerName == "" {
		replica.options.ServerName = host
	}
	return replica
}

// EnrollConfig returns the configuration of a command that only enrolls.
func (f *Client) EnrollConfig(log *slog.Logger) (enroll.Config, error) {
	o := f.options
	if o.CAFile == "" || o.EnrollTokenFile == "" || (f.Broker == "" && o.EnrollAddress == "") {
		return enroll.Config{}, errors.New("--ca and --enroll-token-file are required, with --broker or --enroll-address")
	}
	config := enroll.Config{
		Address: o.EnrollAddress, Broker: f.Broker, ServerName: o.ServerName,
		CAFile: o.CAFile, TokenFile: o.EnrollTokenFile, Logger: log,
	}
	if !o.UseHTTPSProxy {
		config.DialOptions = []grpc.DialOption{grpc.WithNoProxy()}
	}
	return config, nil
}

// IgnoresProxy reports whether the environment names an HTTP proxy that the client does not use.
func (f *Client) IgnoresProxy() bool {
	return httpproxy.FromEnvironment().HTTPSProxy != "" && !f.options.UseHTTPSProxy && !strings.HasPrefix(f.Broker, "unix:")
}
