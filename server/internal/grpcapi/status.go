package grpcapi

import (
	"context"
	"os"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
)

type statusService struct {
	brokerv1.UnimplementedStatusServiceServer
	*API
	replica string
}

func newStatusService(a *API) *statusService {
	host, _ := os.Hostname() // The instance is unique without it.
	return &statusService{API: a, replica: host + "/" + a.Broker.Instance()}
}

func (s *statusService) ListCredentials(ctx context.Context, req *brokerv1.ListCredentialsRequest) (*brokerv1.ListCredentialsResponse, error) {
	c := callFor(ctx, &brokerv1.Target{Namespace: req.GetNamespace()}, nil)
	page := &brokerv1.ListCredentialsResponse{Replica: s.replica}
	return page, statusOf(s.Broker.Answer(ctx, c, func(r *resolver.Resolver) error { return s.Uses.FillPage(ctx, page, r, c.Caller.Name, req) }))
}

func (s *statusService) ProbeCredential(ctx context.Context, req *brokerv1.ProbeCredentialRequest) (*brokerv1.ProbeCredentialResponse, error) {
	c := callFor(ctx, req.GetTarget(), req.GetOptions())
	c.Parse = func(r *resolver.Resolver) (resolver.Request, error) {
		if c.Options.GetAzure().GetClaims() != "" {
			return resolver.Request{}, refusal.New(brokerv1.ReasonInvalidRequest, "", "options.azure.claims would change the token that other callers get: remove it")
		}
		return r.Parse(c.Target, c.Options)
	}
	issued, err := s.Broker.Issue(ctx, c)
	if err != nil {
		return nil, statusOf(err)
	}
	return &brokerv1.ProbeCredentialResponse{
		Identity: issued.Identity, FetchedAt: timestamppb.New(issued.FetchedAt()), TokenExpiresAt: timestampOrNil(issued.ExpiresAt),
	}, nil
}
