package grpcapi

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/broker"
)

// brokerService is BrokerService on one listener.
type brokerService struct {
	brokerv1.UnimplementedBrokerServiceServer
	*API
	draining <-chan struct{}
}

func callFor(ctx context.Context, target *brokerv1.Target, options *brokerv1.TokenOptions) *broker.Call {
	c := newCall(ctx)
	c.Target, c.Options = target, options
	return c
}

func (s *brokerService) GetToken(ctx context.Context, req *brokerv1.GetTokenRequest) (*brokerv1.GetTokenResponse, error) {
	issued, err := s.Broker.Issue(ctx, callFor(ctx, req.GetTarget(), req.GetOptions()))
	if err != nil {
		return nil, statusOf(err)
	}
	return &brokerv1.GetTokenResponse{Token: s.encode(issued)}, nil
}

func (s *brokerService) WatchToken(req *brokerv1.WatchTokenRequest, stream grpc.ServerStreamingServer[brokerv1.WatchTokenResponse]) error {
	ctx := stream.Context()
	return statusOf(s.Broker.Watch(ctx, callFor(ctx, req.GetTarget(), req.GetOptions()), s.draining, func(issued broker.Issued) error {
		return stream.Send(&brokerv1.WatchTokenResponse{Token: s.encode(issued)})
	}))
}

func (s *brokerService) GetClientConfig(ctx context.Context, req *brokerv1.GetClientConfigRequest) (*brokerv1.GetClientConfigResponse, error) {
	issued, err := s.Broker.Issue(ctx, callFor(ctx, req.GetTarget(), nil))
	if err != nil {
		return nil, statusOf(err)
	}
	reply := &brokerv1.GetClientConfigResponse{Identity: issued.Identity}
	s.Tokens.Encoder(issued.Plan).EncodeConfig(reply, issued.Plan, req.GetTarget())
	return reply, nil
}

func (s *brokerService) Explain(ctx context.Context, req *brokerv1.ExplainRequest) (*brokerv1.ExplainResponse, error) {
	reply, err := s.Broker.Explain(ctx, callFor(ctx, req.GetTarget(), req.GetOptions()), req)
	return reply, statusOf(err)
}

func (s *brokerService) WhoAmI(ctx context.Context, _ *brokerv1.WhoAmIRequest) (*brokerv1.WhoAmIResponse, error) {
	c := newCall(ctx)
	reply := &brokerv1.WhoAmIResponse{
		Caller: c.Caller.Name, Enrolled: c.Caller.Access == resolver.Enrolled, CertificateExpiresAt: timestampOrNil(c.Caller.Expires),
	}
	return reply, statusOf(s.Broker.Answer(ctx, c, func(r *resolver.Resolver) (err error) {
		reply.Grants, err = r.GrantsOf(ctx, c.Caller.Name)
		return err
	}))
}

func (s *brokerService) encode(issued broker.Issued) *brokerv1.Token {
	token := &brokerv1.Token{
		Identity: issued.Identity, Fingerprint: issued.Fingerprint(),
		ExpiresAt: timestampOrNil(issued.ExpiresAt), RefreshAt: timestamppb.New(issued.RefreshAt),
	}
	s.Tokens.Encoder(issued.Plan).EncodeToken(token, issued.Token)
	return token
}

func timestampOrNil(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
