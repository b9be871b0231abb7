package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	rdsauth "github.com/aws/aws-sdk-go-v2/feature/rds/auth"
	"github.com/aws/aws-sdk-go-v2/service/ecr"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

const (
	ecrLifetime = 12 * time.Hour
	// signatureLifetime is the 15 minutes that EKS and RDS allow, less one for clocks that differ.
	signatureLifetime = 14 * time.Minute
)

// LogIn implements cloud.Minter. Only a registry's login needs a call.
func (m *Minter) LogIn(ctx context.Context, c *plan.Login, keys *cache.Token) (*cache.Token, error) {
	var password string
	var err error
	expiresAt := time.Now().Add(signatureLifetime).Round(0)
	switch t := c.Target; t.Service {
	case plan.Registry:
		return m.logInToECR(ctx, c, keys)
	case plan.Cluster:
		partition := cmp.Or(c.Parent.(*plan.AWS).Partition(), plan.PartitionOf(m.region))
		password, err = signForEKS(ctx, t.Name, plan.RegionIn(partition, m.region), keys)
	case plan.Database:
		password, err = rdsauth.BuildAuthToken(ctx, t.Address, t.Region, t.User, providerOf(keys))
	}
	if err != nil {
		return nil, fmt.Errorf("signing the login to %s: %w", c.Target, err)
	}
	return &cache.Token{Username: c.Target.User, Password: secret.New(password), ExpiresAt: expiresAt}, nil
}

// signForEKS presigns a GetCallerIdentity, which the cluster sends to learn who the caller is. It
// ignores the broker's own endpoint, since EKS accepts only STS's real hosts.
func signForEKS(ctx context.Context, cluster, region string, keys *cache.Token) (string, error) {
	address := "https://sts." + region + "." + plan.DomainOf(region) + "/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60"
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return "", err
	}
	req.Header.Set("X-K8s-Aws-Id", cluster)
	signed, _, err := v4.NewSigner().PresignHTTP(ctx, providerOf(keys).Value, req, fmt.Sprintf("%x", sha256.Sum256(nil)), "sts", region, time.Now())
	return "k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(signed)), err
}

// logInToECR calls ECR's API in the registry's region. It sends nothing to the registry's own host.
func (m *Minter) logInToECR(ctx context.Context, c *plan.Login, keys *cache.Token) (login *cache.Token, err error) {
	err = m.ecr.Call(ctx, c.ConcurrencyKey, func(ctx context.Context, exchange *cloud.Exchange) error {
		latest := time.Now().Add(ecrLifetime)
		out, err := m.ecrAPI.GetAuthorizationToken(ctx, &ecr.GetAuthorizationTokenInput{}, func(o *ecr.Options) {
			o.HTTPClient, o.Retryer, o.RetryMaxAttempts = exchange, sdk.NopRetryer{}, 0
			o.Credentials, o.Region = providerOf(keys), c.Target.Region
		})
		if err != nil || len(out.AuthorizationData) == 0 {
			return classifyECR(c, exchange, err)
		}
		data := out.AuthorizationData[0]
		pair, err := base64.StdEncoding.DecodeString(sdk.ToString(data.AuthorizationToken))
		user, password, _ := strings.Cut(string(pair), ":")
		if err != nil || !cloud.IsTokenText(user, password) {
			return classifyECR(c, exchange, nil)
		}
		login = &cache.Token{Username: user, Password: secret.New(password), ExpiresAt: cloud.ClampExpiry(sdk.ToTime(data.ExpiresAt), latest)}
		return nil
	})
	return login, err
}

func classifyECR(c *plan.Login, x *cloud.Exchange, err error) error {
	code, _ := apiError(err)
	reply := cloud.ErrorReply{Source: c.Source, Code: code, RequestID: x.Header.Get("X-Amzn-Requestid")}
	if !x.IsRefusal() || code == "" || isTemporary(code) {
		return x.Unavailable(reply, "")
	}
	return x.Refused(reply, c.Target.Name, "the identity, and any session policy, must allow ecr:GetAuthorizationToken in that region")
}
