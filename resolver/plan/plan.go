// Package plan holds what the resolver decides and a minter carries out.
//
// A credential is everything that a minter is given, so its Key covers every
// field but ConcurrencyKey and Revision: two requests share a token only if their
// calls to the cloud would be identical.
package plan

import (
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

// Cloud names a cloud, as the metrics do.
type Cloud string

// The clouds.
const (
	CloudAzure Cloud = "azure"
	CloudAWS   Cloud = "aws"
)

// Credential is everything that a minter needs to get one token.
type Credential interface {
	Cloud() Cloud
	// Key identifies the token that the credential yields.
	Key() Key
	// Base returns the fields that every credential has.
	Base() *Common
	// AssumedWith returns the credential whose token is needed to get this one's, or nil.
	AssumedWith() Credential

	describe(*brokerv1.Identity)
}

// Common is the part of a Credential that does not depend on its cloud.
type Common struct {
	// Source is the object that defines the credential.
	Source string
	// SourceLife is that object's own Life.
	SourceLife uint64
	// Life changes when an object behind the credential is replaced or stopped, so that no earlier
	// token is served again.
	Life uint64
	// NamespaceLife is the Life of the only namespace that gets the token, or 0 if several may.
	NamespaceLife uint64
	// Revision changes when an object behind the credential is edited.
	Revision uint64
	// ConcurrencyKey names the limit on concurrent cloud calls that a fetch counts
	// against: a namespace's, or the credential's own if several namespaces depend on it.
	ConcurrencyKey string
	Method         brokerv1.Method
	// Federation is nil unless a Kubernetes token proves the credential.
	Federation *Federation
}

// Base implements Credential.
func (c *Common) Base() *Common { return c }

// Plan is an allowed request: which credential to use, and how it was chosen.
type Plan struct {
	Credential
	// SourceVersion is the version of the object that defines the credential.
	SourceVersion string
	Level         brokerv1.Level
	// NamespaceLife changes when the request's namespace is replaced or stopped.
	NamespaceLife uint64

	// For Azure.
	SubscriptionID    string
	AdditionalTenants []string
	LastCredential    string
	// Shared is set for the global credential and for an AzureSharedIdentity.
	Shared bool

	// RecordedAccount is the AWS account that the token must be in, if any.
	RecordedAccount string
	// NarrowedBy is the grant whose awsSession applies, if any.
	NarrowedBy string
}

// Login returns the plan's credential if it is a login, and otherwise nil.
func (p *Plan) Login() *Login {
	c, _ := p.Credential.(*Login)
	return c
}

// Underlying returns the credential that the plan's source defines: a login's parent, or else the plan's own.
func (p *Plan) Underlying() Credential {
	if login := p.Login(); login != nil {
		return login.Parent
	}
	return p.Credential
}

// Azure returns the plan's credential if it is Azure's, and otherwise nil.
func (p *Plan) Azure() *Azure {
	c, _ := p.Credential.(*Azure)
	return c
}

// AWS returns the plan's credential if it is AWS's, and otherwise nil.
func (p *Plan) AWS() *AWS {
	c, _ := p.Credential.(*AWS)
	return c
}

// Identity describes the plan's identity, as far as it is known without a cloud.
func (p *Plan) Identity() *brokerv1.Identity {
	id := &brokerv1.Identity{
		Source: p.Base().Source, Method: p.Base().Method, Level: p.Level,
		SubscriptionId: p.SubscriptionID, LastCredential: p.LastCredential, Shared: p.Shared,
	}
	p.describe(id)
	return id
}

// CheckAccount refuses an account other than the recorded one. The resolver calls it
// with a role's account. The account of keys is known only after STS has replied.
func (p *Plan) CheckAccount(account string) error {
	if p.RecordedAccount == "" || p.RecordedAccount == account {
		return nil
	}
	return refusal.New(brokerv1.ReasonAccountMismatch, p.Base().Source,
		"is in account %s, but the object was created in account %s: point it back at an identity in that account",
		account, p.RecordedAccount)
}

// Federation names the Kubernetes token that proves an identity to a cloud.
type Federation struct {
	// Namespace and ServiceAccount are empty for the broker's own token.
	Namespace      string
	ServiceAccount string
	Audiences      []string
	Lifetime       time.Duration
}

// IsBrokers reports whether the token is the broker's own.
func (f *Federation) IsBrokers() bool { return f.ServiceAccount == "" }

// Subject returns the token's subject, or "" for the broker's own token.
func (f *Federation) Subject() string {
	if f.IsBrokers() {
		return ""
	}
	return "system:serviceaccount:" + f.Namespace + ":" + f.ServiceAccount
}
