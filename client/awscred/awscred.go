// Package awscred provides an aws.CredentialsProvider that gets credentials from the broker.
package awscred

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

var errNotAWS = errors.New("awscred: the target is not an AWS target")

// Provider is the aws.CredentialsProvider of one target. It keeps its token until
// its RefreshAt, so it needs no aws.CredentialsCache. It keeps to the account of its
// first token, as a client.Pin does, and is safe for concurrent use.
type Provider struct {
	broker *client.Client
	target *brokerv1.Target
	pin    client.Pin
	token  atomic.Pointer[client.Token]
}

// New returns the provider of an AWS target. It calls nothing, so it is cheap to
// make one for each reconcile.
func New(broker *client.Client, target *brokerv1.Target) *Provider {
	return &Provider{broker: broker, target: proto.CloneOf(target)}
}

// Retrieve implements aws.CredentialsProvider. The broker's errors are
// *client.Error.
//
// Expires is the token's RefreshAt, not its real expiry, and static keys have one too: a
// cache around the provider would otherwise never learn of a refusal.
func (p *Provider) Retrieve(ctx context.Context) (aws.Credentials, error) {
	if p.target.GetAws() == nil {
		return aws.Credentials{}, errNotAWS
	}
	token := p.token.Load()
	if token == nil || !time.Now().Before(token.RefreshAt) {
		var err error
		if token, err = p.broker.Token(ctx, p.target, nil); err != nil {
			return aws.Credentials{}, err
		}
		if err := p.pin.Check(token.Identity); err != nil {
			return aws.Credentials{}, err
		}
		p.token.Store(token)
	}
	keys := token.Reveal().GetAws()
	return aws.Credentials{
		AccessKeyID:     keys.GetAccessKeyId(),
		SecretAccessKey: keys.GetSecretAccessKey(),
		SessionToken:    keys.GetSessionToken(),
		AccountID:       token.Identity.GetAccountId(),
		Source:          "credbroker",
		CanExpire:       true,
		Expires:         token.RefreshAt,
	}, nil
}

// LoadConfig is config.LoadDefaultConfig with the target's credentials and
// region, whatever the environment and options say about those two. It fails if
// the credential does not work.
func LoadConfig(ctx context.Context, broker *client.Client, target *brokerv1.Target, options ...func(*config.LoadOptions) error) (aws.Config, error) {
	if target.GetAws() == nil {
		return aws.Config{}, errNotAWS
	}
	reply, err := broker.ClientConfig(ctx, target)
	if err != nil {
		return aws.Config{}, err
	}
	provider := New(broker, target)
	_ = provider.pin.Check(reply.GetIdentity()) // A pin accepts its first identity.
	return config.LoadDefaultConfig(ctx, append(slices.Clip(options),
		config.WithRegion(reply.GetAws().GetRegion()),
		config.WithCredentialsProvider(provider),
	)...)
}
