// Package call holds the commands that call a running broker and print its reply.
package call

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
)

var errBadTimeout = errors.New("--timeout must be positive")

// callFlags are the flags of a command that makes one call and prints the reply.
type callFlags struct {
	cliflags.Client
	output  output.Flag
	timeout time.Duration
	// failFast ends the call at a refused connection, in place of waiting for the broker to start.
	failFast bool
}

func (f *callFlags) bind(flags *pflag.FlagSet, moreFormats ...string) {
	f.bindConnection(flags)
	f.output.Bind(flags, moreFormats...)
}

func (f *callFlags) bindConnection(flags *pflag.FlagSet) {
	f.Bind(flags)
	flags.DurationVar(&f.timeout, "timeout", 15*time.Second, "how long to wait for the broker")
}

// call runs do with a client, within --timeout.
func (f *callFlags) call(ctx context.Context, do func(context.Context, *client.Client) error) error {
	if f.timeout <= 0 {
		return errBadTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()

	// The client would wait for a certificate to be reissued. A command fails at once.
	var rejected atomic.Pointer[client.Error] // Enrollment calls from another goroutine.
	stopEarly := func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		err := invoke(ctx, method, request, reply, conn, options...)
		st := status.Convert(err)
		hopeless := certificateAdvice(st.Message()) != "" || f.failFast && strings.Contains(st.Message(), "connection refused")
		if st.Code() == codes.Unavailable && len(st.Details()) == 0 && hopeless {
			rejected.Store(&client.Error{Code: st.Code(), Message: st.Message()})
			cancel()
		}
		return err
	}
	broker, err := f.Connect(nil, grpc.WithUnaryInterceptor(stopEarly))
	if err != nil {
		return err
	}
	defer broker.Close()
	err = do(ctx, broker)
	if failure := rejected.Load(); failure != nil {
		err = failure
	}
	return f.describe(err)
}
