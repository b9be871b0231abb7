package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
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

// describe rewrites a call's error for a terminal.
func (f *callFlags) describe(err error) error {
	failure, ok := errors.AsType[*client.Error](err)
	switch {
	case !ok:
		return err
	case failure.Reason != "" && failure.RetryAfter > 0:
		return fmt.Errorf("%s (try again in %v)", printable(failure.Error()), max(time.Second, failure.RetryAfter.Round(time.Second)))
	case failure.Reason != "":
		return errors.New(printable(failure.Error()))
	}
	advice := cmp.Or(certificateAdvice(failure.Message), f.networkAdvice(failure))
	return fmt.Errorf("cannot reach the broker at %s: %s\n  %s", f.broker, advice, printable(failure.Message))
}

// certificateAdvice reads a failed handshake from its text, which is all that
// gRPC passes on. It returns "" for any other failure.
func certificateAdvice(message string) string {
	for _, known := range []struct{ symptom, advice string }{
		{"x509: certificate signed by unknown authority", "its certificate is not signed by a CA in --ca"},
		{"x509: certificate is valid for", "its certificate is for another name: set --server-name"},
		{"x509: certificate is not valid for any names", "its certificate is for another name: set --server-name"},
		{"x509: cannot validate certificate for", "its certificate is for another name: set --server-name"},
		{"x509: certificate has expired", "its certificate has expired, or a clock is wrong"},
		{"x509:", "its certificate is not acceptable"},
		{"remote error: tls: expired certificate", "it says that --cert has expired"},
		{"remote error: tls: unknown certificate authority", "it does not trust the CA that signed --cert"},
		{"remote error: tls:", "it does not accept --cert"},
		{"does not look like a TLS handshake", "that port does not speak TLS"},
	} {
		if strings.Contains(message, known.symptom) {
			return known.advice
		}
	}
	return ""
}

func (f *callFlags) networkAdvice(failure *client.Error) string {
	switch message := failure.Message; {
	case strings.Contains(message, "connection refused"), strings.Contains(message, "no such file"):
		return "nothing is listening there"
	case strings.Contains(message, "permission denied"):
		return "this user may not open the socket: see the broker's --socket-mode"
	case strings.Contains(message, "no such host"):
		return "the name does not resolve"
	case failure.Code == codes.Unimplemented:
		return "the server there is not a credbroker"
	case errors.Is(failure, context.DeadlineExceeded):
		return fmt.Sprintf("no answer within --timeout %v", f.timeout)
	default:
		return "the call failed"
	}
}
