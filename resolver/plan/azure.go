package plan

import (
	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
)

// Azure is one request to Entra.
type Azure struct {
	Common

	TenantID string
	ClientID string
	// Secret is the client secret, or the certificate and its key as PEM.
	Secret secret.Value

	Scope     string
	EnableCAE bool

	known knownKey[Azure]
}

// Cloud implements Credential.
func (c *Azure) Cloud() Cloud { return CloudAzure }

// AssumedWith implements Credential.
func (c *Azure) AssumedWith() Credential { return nil }

func (c *Azure) describe(id *brokerv1.Identity) { id.TenantId, id.ClientId = c.TenantID, c.ClientID }

// Key implements Credential.
func (c *Azure) Key() Key {
	if c.known.of == c {
		return c.known.key
	}
	var space [keySpace]byte
	return keyInput(space[:0]).common(&c.Common).
		text(c.TenantID).text(c.ClientID).digest(c.Secret.Digest()).
		text(c.Scope).flag(c.EnableCAE).sum()
}
