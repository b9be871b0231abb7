package azure

import (
	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// EncodeToken implements cloud.Encoder.
func (m *Minter) EncodeToken(out *brokerv1.Token, token *cache.Token) {
	out.Cloud = &brokerv1.Token_Azure{Azure: &brokerv1.AzureToken{AccessToken: token.AccessToken.Reveal()}}
}

// EncodeConfig implements cloud.Encoder.
func (m *Minter) EncodeConfig(out *brokerv1.GetClientConfigResponse, p *plan.Plan, _ *brokerv1.Target) {
	out.Cloud = &brokerv1.GetClientConfigResponse_Azure{Azure: &brokerv1.AzureConfig{
		Cloud: m.cloud.Name(), AuthorityHost: m.cloud.AuthorityHost(), ArmEndpoint: m.cloud.ARMEndpoint(), ArmAudience: m.cloud.ARMAudience(),
		AdditionalTenants: p.AdditionalTenants,
	}}
}
