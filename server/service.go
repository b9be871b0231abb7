package server

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/stswire"
)

// The RPCs, as the audit log and the metrics name them.
const (
	rpcGetToken        = "GetToken"
	rpcWatchToken      = "WatchToken"
	rpcGetClientConfig = "GetClientConfig"
	rpcExplain         = "Explain"
	rpcWhoAmI          = "WhoAmI"
	rpcEnroll          = "Enroll"
	rpcAssumeRole      = stswire.Action
)

// service is the Server as gRPC sees it on one listener.
type service struct {
	brokerv1.UnimplementedBrokerServiceServer
	*Server
	draining <-chan struct{}
}

func (s *service) GetToken(ctx context.Context, req *brokerv1.GetTokenRequest) (*brokerv1.GetTokenResponse, error) {
	c := call{rpc: rpcGetToken, caller: callerOf(ctx), target: req.GetTarget(), options: req.GetOptions()}
	if err := s.handleUnary(ctx, &c); err != nil {
		return nil, err
	}
	return &brokerv1.GetTokenResponse{Token: c.wireToken()}, nil
}

func (s *service) GetClientConfig(ctx context.Context, req *brokerv1.GetClientConfigRequest) (*brokerv1.GetClientConfigResponse, error) {
	c := call{rpc: rpcGetClientConfig, caller: callerOf(ctx), target: req.GetTarget()}
	if err := s.handleUnary(ctx, &c); err != nil {
		return nil, err
	}
	reply := &brokerv1.GetClientConfigResponse{Identity: c.identity()}
	if c.plan.Azure() != nil {
		cloud := s.resolver.Config().AzureCloud
		reply.Cloud = &brokerv1.GetClientConfigResponse_Azure{Azure: &brokerv1.AzureConfig{
			Cloud: cloud.Name(), AuthorityHost: cloud.AuthorityHost(), ArmEndpoint: cloud.ARMEndpoint(), ArmAudience: cloud.ARMAudience(),
			AdditionalTenants: c.plan.AdditionalTenants,
		}}
		return reply, nil
	}
	ownRegion := s.options.AWS.Region
	partition := cmp.Or(c.plan.AWS().Partition(), plan.PartitionOf(ownRegion))
	reply.Cloud = &brokerv1.GetClientConfigResponse_Aws{Aws: &brokerv1.AWSConfig{
		Partition: partition, Region: cmp.Or(c.target.GetAws().GetRegion(), plan.RegionIn(partition, ownRegion)),
	}}
	return reply, nil
}

func (s *service) Explain(ctx context.Context, in *brokerv1.ExplainRequest) (*brokerv1.ExplainResponse, error) {
	c := call{rpc: rpcExplain, caller: callerOf(ctx), target: in.GetTarget(), options: in.GetOptions()}
	if err := s.admit(&c); err != nil {
		return nil, s.auditAndStatus(&c, err)
	}
	steps, p, err := c.caller.resolver.Explain(ctx, c.caller.name, in.GetAsCaller(), &c.request)
	if len(steps) == 0 { // No check was made.
		return nil, s.auditAndStatus(&c, err)
	}
	reply := &brokerv1.ExplainResponse{Steps: steps}
	if err != nil {
		failure := refusal.From(err)
		reply.Result = &brokerv1.ExplainResponse_Refusal{Refusal: &brokerv1.Refusal{Reason: string(failure.Reason), Message: failure.Message}}
		if len(steps) == 1 { // The caller itself was refused, which is audited.
			_ = s.auditAndStatus(&c, err)
			return reply, nil
		}
	} else {
		reply.Result = &brokerv1.ExplainResponse_Identity{Identity: p.Identity()}
		reply.Federation = s.tokens.describe(ctx, p.Base().Federation)
	}
	s.metrics.countSuccess(rpcExplain)
	return reply, nil
}

func (s *service) WhoAmI(ctx context.Context, _ *brokerv1.WhoAmIRequest) (*brokerv1.WhoAmIResponse, error) {
	c := call{rpc: rpcWhoAmI, caller: callerOf(ctx)}
	if err := s.limits.requests.allow(limitKey{caller: c.caller.name}); err != nil {
		return nil, s.auditAndStatus(&c, err)
	}
	grants, err := c.caller.resolver.GrantsOf(ctx, c.caller.name)
	if err != nil {
		return nil, s.auditAndStatus(&c, err)
	}
	s.metrics.countSuccess(rpcWhoAmI)
	reply := &brokerv1.WhoAmIResponse{Caller: c.caller.name, Grants: grants, Enrolled: c.caller.isPod}
	if !c.caller.expires.IsZero() {
		reply.CertificateExpiresAt = timestamppb.New(c.caller.expires)
	}
	return reply, nil
}

func (c *call) identity() *brokerv1.Identity {
	id := c.plan.Identity()
	id.AccountId, id.Arn = c.token.AccountID, c.token.ARN
	return id
}

// wireToken returns the call's token for the wire.
func (c *call) wireToken() *brokerv1.Token {
	t := c.token
	out := &brokerv1.Token{RefreshAt: timestamppb.New(t.RefreshAt), Fingerprint: t.Fingerprint(), Identity: c.identity()}
	if !t.ExpiresAt.IsZero() {
		out.ExpiresAt = timestamppb.New(t.ExpiresAt)
	}
	if c.plan.Azure() != nil {
		out.Cloud = &brokerv1.Token_Azure{Azure: &brokerv1.AzureToken{AccessToken: t.AccessToken.Reveal()}}
	} else {
		out.Cloud = &brokerv1.Token_Aws{Aws: &brokerv1.AWSToken{
			AccessKeyId: t.AccessKeyID, SecretAccessKey: t.SecretAccessKey.Reveal(), SessionToken: t.SessionToken.Reveal(),
		}}
	}
	return out
}
