package grpcapi

import (
	"cmp"
	"context"

	"slices"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
)

const (
	// maxCallMemory bounds the memory of one caller's calls in progress. It allows over 5,000 typical calls.
	maxCallMemory = 128 << 20
	// callOverhead is what a call takes beside its request: a goroutine's stack, and headers.
	callOverhead     = 24 << 10
	maxCalls         = maxCallMemory / callOverhead
	usualRequestSize = 1 << 10
)

// quotas bound what each caller holds.
type quotas struct{ streams, memory, unfinished quota }

func newQuotas(streams int) quotas {
	unfinished := (streams + maxCalls) * 5 / 4 // The rest is for refusals on their way.
	return quotas{
		streams:    quota{limit.NewQuota(streams, 2*streams), "streams open: close some, or raise the broker's --caller-streams"},
		memory:     quota{limit.NewQuota(maxCallMemory, maxCallMemory*3/2), "bytes in calls in progress: make fewer at once"},
		unfinished: quota{limit.NewQuota(unfinished, 2*unfinished), "calls whose replies it has not taken"},
	}
}

type quota struct {
	*limit.Quota
	what string
}

// holding is what one call or connection holds of its caller's quota.
type holding struct {
	quota  quota
	caller string
	held   int
}

func (h *holding) add(n int) error {
	if !h.quota.Acquire(h.caller, n) {
		has, all := h.quota.Held(h.caller)
		return refusal.New(brokerv1.ReasonRateLimited, "", "%s already has %d, and all callers together %d, %s", h.caller, has, all, h.quota.what)
	}
	h.held += n
	return nil
}

func (h *holding) reduceTo(n int) {
	if n < h.held {
		h.quota.Release(h.caller, h.held-n)
		h.held = n
	}
}

// chargingRegistrar holds every call to its caller's quotas. An interceptor cannot do that, since it
// sees a unary call only once its request has arrived. Until then a call is charged the largest
// request, since the transport buffers whatever the caller sends.
type chargingRegistrar struct {
	*grpc.Server
	api *API
}

func (r chargingRegistrar) RegisterService(service *grpc.ServiceDesc, implementation any) {
	charged := *service
	charged.Methods, charged.Streams = slices.Clone(service.Methods), slices.Clone(service.Streams)
	for i, method := range service.Methods {
		charged.Methods[i].Handler = r.api.chargeUnary(method.Handler)
	}
	for i, method := range service.Streams {
		charged.Streams[i].Handler = r.api.chargeStream(method)
	}
	r.Server.RegisterService(&charged, implementation)
}

func (a *API) chargeUnary(handler grpc.MethodHandler) grpc.MethodHandler {
	return func(implementation any, ctx context.Context, decode func(any) error, interceptor grpc.UnaryServerInterceptor) (any, error) {
		memory := holding{quota: a.quotas.memory, caller: callerOf(ctx).LimitName}
		if err := memory.add(callOverhead + maxRequestSize); err != nil {
			return nil, a.refuse(ctx, err)
		}
		defer memory.reduceTo(0)
		return handler(implementation, ctx, func(request any) error {
			err := decode(request)
			memory.reduceTo(callOverhead + proto.Size(request.(proto.Message)))
			return err
		}, interceptor)
	}
}

func (a *API) chargeStream(method grpc.StreamDesc) grpc.StreamHandler {
	return func(implementation any, stream grpc.ServerStream) error {
		ctx := stream.Context()
		streams, memory := holding{quota: a.quotas.streams, caller: callerOf(ctx).LimitName}, holding{quota: a.quotas.memory, caller: callerOf(ctx).LimitName}
		defer streams.reduceTo(0)
		defer memory.reduceTo(0)
		if err := cmp.Or(streams.add(1), memory.add(callOverhead+maxRequestSize)); err != nil {
			return a.refuse(ctx, err)
		}
		if !method.ClientStreams {
			stream = &chargedStream{stream, &memory}
		}
		return method.Handler(implementation, stream)
	}
}

// chargedStream is a stream with one request.
type chargedStream struct {
	grpc.ServerStream
	memory *holding
}

func (s *chargedStream) RecvMsg(request any) error {
	err := s.ServerStream.RecvMsg(request)
	// The limit on streams already covers a request of typical size.
	s.memory.reduceTo(max(proto.Size(request.(proto.Message))-usualRequestSize, 0))
	return err
}
