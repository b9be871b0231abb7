package azure

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Trust implements cloud.Minter. It returns the federated credential, if the credential needs one.
func (m *Minter) Trust(ctx context.Context, credential plan.Credential) ([]*brokerv1.Trust, error) {
	c := credential.(*plan.Azure)
	if c.Federation == nil {
		return nil, nil
	}
	f, err := m.assertions.DescribeFully(ctx, &c.Common)
	if err != nil {
		return nil, err
	}
	// Entra wants a short name of few characters, and a different one for each issuer and subject.
	digest := sha256.Sum256([]byte(f.GetIssuer() + " " + f.GetSubject()))
	document, err := json.Marshal(map[string]any{
		"name": fmt.Sprintf("credbroker-%x", digest[:6]), "issuer": f.GetIssuer(), "subject": f.GetSubject(), "audiences": f.GetAudiences(),
	})
	return []*brokerv1.Trust{{Source: c.Source, CloudIdentity: c.ClientID, Document: string(document)}}, err
}
