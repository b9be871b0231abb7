// Package aws gets credentials from STS, and logins with them, through the AWS SDK.
package aws

import (
	"context"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ecr"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

// renewInterval is the least time between renewals of a source's credentials after STS rejects a
// call. A role that is denied for its own reasons must not keep renewing a source that other roles
// share.
const renewInterval = time.Minute

// Minter turns AWS identities into credentials.
type Minter struct {
	region     string
	api        *sts.Client
	sts        *cloud.Client
	assertions *cloud.Assertions
	own        *ownCredentials
	ecrAPI     *ecr.Client
	ecr        *cloud.Client
}

// NewMinter returns a Minter that calls AWS over network. config holds the broker's
// region, its own credentials and any endpoint override.
func NewMinter(config sdk.Config, network *cloud.Network, assertions *cloud.Assertions) *Minter {
	return &Minter{
		region: config.Region, assertions: assertions, own: &ownCredentials{provider: config.Credentials},
		api: sts.NewFromConfig(config), sts: network.Client(plan.CloudAWS, "STS"),
		ecrAPI: ecr.NewFromConfig(config), ecr: network.Client(plan.CloudAWS, "ECR"),
	}
}

// Mint implements cloud.Minter.
func (m *Minter) Mint(ctx context.Context, credential plan.Credential, attempt cache.Attempt, sessions cloud.Cached) (*cache.Token, error) {
	c := credential.(*plan.AWS)
	switch c.Method {
	case brokerv1.Method_METHOD_ASSUME_ROLE:
		return m.assumeRole(ctx, c, sessions)
	case brokerv1.Method_METHOD_WEB_IDENTITY:
		token, err := m.assumeWithWebIdentity(ctx, c)
		if isAssertionRefused(codeOf(err)) {
			token, err = m.assumeWithWebIdentity(ctx, c)
		}
		return token, err
	default:
		return m.identify(ctx, c, attempt)
	}
}

// identify proves that a root's keys work, and learns their account.
func (m *Minter) identify(ctx context.Context, c *plan.AWS, attempt cache.Attempt) (*cache.Token, error) {
	keys, err := m.rootKeys(ctx, c, "")
	if err == nil && attempt.Forced {
		keys, err = m.rootKeys(ctx, c, keys.AccessKeyID)
	}
	if err != nil {
		return nil, err
	}
	err = m.sts.Call(ctx, c.ConcurrencyKey, func(ctx context.Context, exchange *cloud.Exchange) error {
		out, err := m.api.GetCallerIdentity(ctx, &sts.GetCallerIdentityInput{}, callOptions(exchange, keys, c))
		if err != nil || !cloud.IsTokenText(sdk.ToString(out.Account), sdk.ToString(out.Arn)) {
			return classify(c, secret.Value{}, exchange, err)
		}
		keys.AccountID, keys.ARN = *out.Account, *out.Arn
		return nil
	})
	return keys, err
}

func (m *Minter) assumeRole(ctx context.Context, c *plan.AWS, sessions cloud.Cached) (*cache.Token, error) {
	parent, err := m.sourceKeys(ctx, c.Parent, sessions)
	if err != nil {
		return nil, err
	}
	seconds := c.Role.DurationSeconds
	token, err := m.assumeWith(ctx, c, parent, seconds)

	// STS answers AccessDenied both if a source's sessions were revoked and if the role does not trust the source.
	if code := codeOf(err); code == codeExpiredSession || code == codeAccessDenied {
		renewed, renewErr := m.renewSource(ctx, c.Parent, parent, code, sessions)
		switch {
		case renewErr == nil && renewed.AccessKeyID != parent.AccessKeyID:
			parent = renewed
			token, err = m.assumeWith(ctx, c, parent, seconds)
		case renewErr != nil && code == codeExpiredSession: // A denial stands, and drops the session.
			return nil, renewErr
		}
	}
	// Only STS can tell that the root is itself a role's session, as under IRSA.
	if codeOf(err) == codeValidation && seconds > plan.MaxChainedSeconds && !parent.SessionToken.IsZero() {
		token, err = m.assumeWith(ctx, c, parent, plan.MaxChainedSeconds)
	}
	return token, err
}

func (m *Minter) assumeWith(ctx context.Context, c *plan.AWS, parent *cache.Token, seconds int32) (token *cache.Token, err error) {
	role := c.Role
	in := &sts.AssumeRoleInput{
		RoleArn: &role.ARN.Text, RoleSessionName: &role.SessionName, DurationSeconds: &seconds,
		Policy: optional(role.InlinePolicy), PolicyArns: policyARNs(role),
		ExternalId: optional(role.ExternalID.Reveal()), SourceIdentity: optional(role.SourceIdentity),
	}
	// Even an empty list of tags would need sts:TagSession.
	for _, tag := range role.Tags {
		in.Tags = append(in.Tags, types.Tag{Key: &tag.Key, Value: &tag.Value})
	}
	in.TransitiveTagKeys = append(in.TransitiveTagKeys, role.TransitiveTags...)

	err = m.sts.Call(ctx, c.ConcurrencyKey, func(ctx context.Context, exchange *cloud.Exchange) error {
		askedAt := time.Now()
		out, err := m.api.AssumeRole(ctx, in, callOptions(exchange, parent, c))
		if err == nil {
			token = session(role, out.Credentials, askedAt, seconds)
		}
		if token == nil {
			return classify(c, secret.Value{}, exchange, err)
		}
		return nil
	})
	return token, err
}

func (m *Minter) assumeWithWebIdentity(ctx context.Context, c *plan.AWS) (token *cache.Token, err error) {
	role := c.Role
	assertion, err := m.assertions.Get(ctx, &c.Common)
	if err != nil {
		return nil, err
	}
	err = m.sts.Call(ctx, c.ConcurrencyKey, func(ctx context.Context, exchange *cloud.Exchange) error {
		askedAt := time.Now()
		out, err := m.api.AssumeRoleWithWebIdentity(ctx, &sts.AssumeRoleWithWebIdentityInput{
			RoleArn: &role.ARN.Text, RoleSessionName: &role.SessionName, DurationSeconds: &role.DurationSeconds,
			Policy: optional(role.InlinePolicy), PolicyArns: policyARNs(role),
			WebIdentityToken: optional(assertion.Reveal()),
		}, callOptions(exchange, nil, c))
		if err == nil {
			token = session(role, out.Credentials, askedAt, role.DurationSeconds)
		}
		if token == nil {
			return classify(c, assertion, exchange, err)
		}
		return nil
	})
	return token, err
}

// sourceKeys returns the keys that a role behind source is assumed with.
func (m *Minter) sourceKeys(ctx context.Context, source *plan.AWS, sessions cloud.Cached) (*cache.Token, error) {
	if source.Role == nil {
		return m.rootKeys(ctx, source, "")
	}
	return sessions(ctx, source, cache.Freshness{})
}

// renewSource tries to replace the source's keys, which STS rejected with code.
func (m *Minter) renewSource(ctx context.Context, source *plan.AWS, rejected *cache.Token, code string, sessions cloud.Cached) (*cache.Token, error) {
	switch {
	case source.Role == nil:
		return m.rootKeys(ctx, source, rejected.AccessKeyID)
	case code == codeAccessDenied && rejected.Age() < renewInterval:
		return rejected, nil
	}
	return sessions(ctx, source, cache.Freshness{RejectedFingerprint: rejected.Fingerprint()})
}

// rootKeys returns static keys or the broker's own, with no call to STS.
func (m *Minter) rootKeys(ctx context.Context, c *plan.AWS, rejectedKeyID string) (*cache.Token, error) {
	if c.Keys != nil {
		return &cache.Token{AccessKeyID: c.Keys.AccessKeyID, SecretAccessKey: c.Keys.SecretAccessKey, SessionToken: c.Keys.SessionToken}, nil
	}
	own, err := m.own.get(ctx, rejectedKeyID)
	if err != nil {
		return nil, refusal.New(brokerv1.ReasonCloudUnavailable, c.Source,
			"cannot be used, since the broker got no valid AWS credentials of its own (%v): check its IRSA, Pod Identity or AWS_ variables", err)
	}
	keys := &cache.Token{AccessKeyID: own.AccessKeyID, SecretAccessKey: secret.New(own.SecretAccessKey), SessionToken: secret.New(own.SessionToken)}
	if own.CanExpire {
		keys.ExpiresAt = own.Expires
	}
	return keys, nil
}

// callOptions sets up one call: with keys or none, in c's partition, and with no
// retries, since the cache backs off and the SDK's budget is shared by all tenants.
func callOptions(exchange *cloud.Exchange, keys *cache.Token, c *plan.AWS) func(*sts.Options) {
	return func(o *sts.Options) {
		o.HTTPClient, o.Retryer, o.RetryMaxAttempts, o.Credentials = exchange, sdk.NopRetryer{}, 0, nil
		if keys != nil {
			o.Credentials = providerOf(keys)
		}
		switch {
		case c.Role != nil:
			o.Region = plan.RegionIn(c.Role.ARN.Partition, o.Region)
		case c.Keys != nil && c.Keys.Partition != "":
			o.Region = plan.RegionIn(c.Keys.Partition, o.Region)
		}
	}
}

func providerOf(keys *cache.Token) credentials.StaticCredentialsProvider {
	return credentials.NewStaticCredentialsProvider(keys.AccessKeyID, keys.SecretAccessKey.Reveal(), keys.SessionToken.Reveal())
}

// session returns nil for a reply that lacks a part.
func session(role *plan.Role, c *types.Credentials, askedAt time.Time, seconds int32) *cache.Token {
	if c == nil || !cloud.IsTokenText(sdk.ToString(c.AccessKeyId), sdk.ToString(c.SecretAccessKey), sdk.ToString(c.SessionToken)) {
		return nil
	}
	return &cache.Token{
		AccessKeyID: *c.AccessKeyId, SecretAccessKey: secret.New(*c.SecretAccessKey), SessionToken: secret.New(*c.SessionToken),
		AccountID: role.ARN.Account, ARN: role.ARN.Text,
		ExpiresAt: cloud.ClampExpiry(sdk.ToTime(c.Expiration), askedAt.Add(time.Duration(seconds)*time.Second)),
	}
}

func policyARNs(role *plan.Role) []types.PolicyDescriptorType {
	var list []types.PolicyDescriptorType
	for _, arn := range role.PolicyARNs {
		list = append(list, types.PolicyDescriptorType{Arn: &arn})
	}
	return list
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
