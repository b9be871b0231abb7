package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/client"
)

// clientFlags say how to reach the broker.
type clientFlags struct {
	broker  string
	options client.Options
}

func (f *clientFlags) bind(flags *pflag.FlagSet) {
	flags.StringVar(&f.broker, "broker", "", "the broker's `address`: HOST:PORT or unix://PATH")
	flags.StringVar(&f.options.CAFile, "ca", "", "PEM `file` of the CAs that may sign the broker's certificate")
	flags.StringVar(&f.options.CertFile, "cert", "", "PEM `file` of the client certificate")
	flags.StringVar(&f.options.KeyFile, "key", "", "PEM `file` of the client certificate's key")
	flags.StringVar(&f.options.ServerName, "server-name", "", "the `name` in the broker's certificate (default: the host of --broker)")
}

// connect returns a client that the caller must close. log may be nil.
func (f *clientFlags) connect(log *slog.Logger, extra ...grpc.DialOption) (*client.Client, error) {
	if f.broker == "" {
		return nil, errors.New("--broker is required: HOST:PORT or unix://PATH")
	}
	options := f.options
	if !strings.HasPrefix(f.broker, "unix:") && (options.CAFile == "" || options.CertFile == "" || options.KeyFile == "") {
		return nil, errors.New("--ca, --cert and --key are all required, unless --broker is unix://PATH")
	}
	options.Logger, options.DialOptions = log, extra
	return client.New(f.broker, options)
}

// callFlags are the flags of a command that makes one call and prints the reply.
type callFlags struct {
	clientFlags
	output  outputFlag
	timeout time.Duration
}

func (f *callFlags) bind(flags *pflag.FlagSet, moreFormats ...string) {
	f.clientFlags.bind(flags)
	f.output.bind(flags, moreFormats...)
	flags.DurationVar(&f.timeout, "timeout", 15*time.Second, "how long to wait for the broker")
}

// call runs do with a client, within --timeout.
func (f *callFlags) call(ctx context.Context, do func(context.Context, *client.Client) error) error {
	if f.timeout <= 0 {
		return errors.New("--timeout must be positive")
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()

	// The client waits for a certificate to be reissued. A person would rather know.
	var rejected error
	stopOnBadCertificate := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		if st := status.Convert(err); st.Code() == codes.Unavailable && len(st.Details()) == 0 && certificateAdvice(st.Message()) != "" {
			rejected = &client.Error{Code: st.Code(), Message: st.Message()}
			cancel()
		}
		return err
	}
	broker, err := f.connect(nil, grpc.WithUnaryInterceptor(stopOnBadCertificate))
	if err != nil {
		return err
	}
	defer broker.Close()
	err = do(ctx, broker)
	return f.describe(cmp.Or(rejected, err))
}
