package aws

import (
	"cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// EncodeToken implements cloud.Encoder.
func (m *Minter) EncodeToken(out *brokerv1.Token, token *cache.Token) {
	out.Cloud = &brokerv1.Token_Aws{Aws: &brokerv1.AWSToken{
		AccessKeyId: token.AccessKeyID, SecretAccessKey: token.SecretAccessKey.Reveal(), SessionToken: token.SessionToken.Reveal(),
	}}
}

// EncodeConfig implements cloud.Encoder.
func (m *Minter) EncodeConfig(out *brokerv1.GetClientConfigResponse, p *plan.Plan, target *brokerv1.Target) {
	partition := cmp.Or(p.AWS().Partition(), plan.PartitionOf(m.region))
	out.Cloud = &brokerv1.GetClientConfigResponse_Aws{Aws: &brokerv1.AWSConfig{
		Partition: partition, Region: cmp.Or(target.GetAws().GetRegion(), plan.RegionIn(partition, m.region)),
	}}
}
