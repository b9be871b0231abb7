package grpcapi

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"strings"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/selector"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/broker"
)

// middleware counts each call, logs it at debug level, turns a panic into INTERNAL, and
// authenticates the calls of gRPC's own services.
func (a *API) middleware() []grpc.ServerOption {
	unary := []grpc.UnaryServerInterceptor{a.grpcMetrics.UnaryServerInterceptor()}
	stream := []grpc.StreamServerInterceptor{a.grpcMetrics.StreamServerInterceptor()}

	if a.Logger.Enabled(context.Background(), slog.LevelDebug) {
		log := logging.LoggerFunc(func(ctx context.Context, _ logging.Level, message string, fields ...any) {
			a.Logger.DebugContext(ctx, message, append(fields, "caller", callerOf(ctx).Name)...)
		})
		onlyEnd := logging.WithLogOnEvents(logging.FinishCall)
		unary, stream = append(unary, logging.UnaryServerInterceptor(log, onlyEnd)), append(stream, logging.StreamServerInterceptor(log, onlyEnd))
	}

	// The default handler would send the panic's value to the caller.
	onPanic := recovery.WithRecoveryHandlerContext(func(ctx context.Context, p any) error { return a.refuse(ctx, refusal.FromPanic(p)) })
	admit := func(ctx context.Context) (context.Context, error) {
		return ctx, statusOf(a.Broker.Answer(ctx, newCall(ctx), func(*resolver.Resolver) error { return nil }))
	}
	// The handlers of our own services go through the broker themselves.
	isForeign := selector.MatchFunc(func(_ context.Context, call interceptors.CallMeta) bool {
		return !strings.HasPrefix(call.Service, "credbroker.")
	})
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(append(unary,
			recovery.UnaryServerInterceptor(onPanic), selector.UnaryServerInterceptor(auth.UnaryServerInterceptor(admit), isForeign))...),
		grpc.ChainStreamInterceptor(append(stream,
			recovery.StreamServerInterceptor(onPanic), selector.StreamServerInterceptor(auth.StreamServerInterceptor(admit), isForeign))...),
	}
}

// newCall returns the call that ctx belongs to, without its request.
func newCall(ctx context.Context) *broker.Call {
	name, _ := grpc.Method(ctx)
	c := &broker.Call{Method: broker.Method(path.Base(name)), Caller: callerOf(ctx)}
	switch {
	case strings.HasPrefix(name, "/grpc.health."):
		c.Method = broker.Health
	case strings.HasPrefix(name, "/grpc.reflection."):
		c.Method = broker.Reflection
	}
	return c
}

// refuse audits a call that did not get through its handler, and returns its status.
func (a *API) refuse(ctx context.Context, cause error) error {
	return statusOf(a.Broker.Refuse(newCall(ctx), cause))
}

// statusOf is the only place where a *broker.Failure becomes a gRPC status. It returns any other
// error as it is.
func statusOf(err error) error {
	failed, ok := errors.AsType[*broker.Failure](err)
	if !ok {
		return err
	}
	failure := failed.Refusal
	info := &errdetails.ErrorInfo{
		Reason: string(failure.Reason), Domain: brokerv1.ErrorDomain,
		Metadata: map[string]string{"request_id": failed.RequestID},
	}
	if failure.Object != "" {
		info.Metadata["object"] = failure.Object
	}
	details := []protoadapt.MessageV1{info}
	if wait := failure.RetryDelay(); wait > 0 {
		details = append(details, &errdetails.RetryInfo{RetryDelay: durationpb.New(wait)})
	}
	plain := status.New(failure.Reason.Code(), failure.Message)
	if detailed, err := plain.WithDetails(details...); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}
