package main

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"time"

	acr "github.com/Azure/azure-sdk-for-go/sdk/containers/azcontainerregistry"
	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/ecr"

	"github.com/credbroker/credbroker/resolver/plan"
)

var registry = with(app, "azure.registry")

var aboutLogins = []assumption{
	{name: "ACR: a token for the registries' own audience gets a password, which is a JWT with an expiry", needs: registry, check: func(t *trial) {
		password, err := t.logInToACR(t.token("https://containerregistry.azure.net/.default").Token)
		t.succeeds(err)
		t.lasts(t.claimsOf(*password).ExpiresAt.Time, time.Hour, 3*time.Hour)
	}},
	{name: "ACR: a refusal has a list of errors, which a proxy's page lacks", needs: registry, check: func(t *trial) {
		t.refused(errorOf(t.logInToACR(t.selfSigned(unknownIssuer, testName))), "UNAUTHORIZED")
	}},
	{name: "AKS: the token for its audience is a JWT with an expiry", needs: app, check: func(t *trial) {
		token := t.token("6dae42f8-4368-4678-94ff-3960e28e3630/.default")
		t.lasts(t.claimsOf(token.Token).ExpiresAt.Time, time.Hour, 28*time.Hour)
	}},
	{name: "ECR: a session gets a user and a password, in base64", needs: role, check: func(t *trial) {
		out, err := t.logInToECR(request{})
		t.succeeds(err)
		pair, err := base64.StdEncoding.DecodeString(*out.AuthorizationData[0].AuthorizationToken)
		t.expect(err == nil && strings.HasPrefix(string(pair), "AWS:"), "it is not AWS:PASSWORD")
	}},
	{name: "ECR: a password lasts no less than its session, and at most 12 hours", needs: role, notInMoto: "gives a fixed expiry", check: func(t *trial) {
		out, err := t.logInToECR(request{})
		t.succeeds(err)
		t.lasts(*out.AuthorizationData[0].ExpiresAt, time.Hour, 12*time.Hour)
	}},
	{name: "ECR: a session policy takes away what it does not allow", needs: role, notInMoto: "ignores session policies", check: func(t *trial) {
		t.succeeds(errorOf(t.logInToECR(request{Policy: new(allow("ecr:Get*", "*"))})))
		t.refused(errorOf(t.logInToECR(request{Policy: new(allow("s3:GetObject", "*"))})), "AccessDeniedException")
	}},
	{name: "EKS: STS accepts a token for 15 minutes, though it says 60 seconds", needs: user, notInMoto: noPresigning, check: func(t *trial) {
		t.answersEKS(http.StatusOK, t.user(), 13*time.Minute, testName)
		t.answersEKS(http.StatusForbidden, t.user(), 20*time.Minute, testName)
	}},
	{name: "EKS: a session's token works for one cluster only", needs: role, notInMoto: noPresigning, check: func(t *trial) {
		session := t.session(request{})
		t.answersEKS(http.StatusOK, session, 0, testName)
		t.answersEKS(http.StatusForbidden, session, 0, "another")
	}},
}

const noPresigning = "does not verify presigned requests"

func (t *trial) logInToACR(token string) (password *string, err error) {
	host := t.settings["azure.registry"]
	client, err := acr.NewAuthenticationClient("https://"+host, &acr.AuthenticationClientOptions{ClientOptions: t.azureOptions()})
	t.succeeds(err)
	out, err := client.ExchangeAADAccessTokenForACRRefreshToken(t.ctx, acr.PostContentSchemaGrantTypeAccessToken, host,
		&acr.AuthenticationClientExchangeAADAccessTokenForACRRefreshTokenOptions{Tenant: new(t.settings["azure.tenantID"]), AccessToken: &token})
	return out.RefreshToken, err
}

func (t *trial) logInToECR(session request) (*ecr.GetAuthorizationTokenOutput, error) {
	return ecr.NewFromConfig(t.awsConfig(t.session(session))).GetAuthorizationToken(t.ctx, nil)
}

// answersEKS signs a token as the broker would have some time ago, and sends it to STS as a cluster would.
func (t *trial) answersEKS(status int, keys aws.Credentials, age time.Duration, cluster string) {
	region := t.settings["aws.region"]
	endpoint := cmp.Or(strings.TrimSuffix(t.settings["aws.endpoint"], "/"), "https://sts."+region+"."+plan.DomainOf(region))
	newRequest := func(url, cluster string) *http.Request {
		r, err := http.NewRequestWithContext(t.ctx, http.MethodGet, url, nil)
		t.succeeds(err)
		r.Header.Set("X-K8s-Aws-Id", cluster)
		return r
	}
	unsigned := newRequest(endpoint+"/?Action=GetCallerIdentity&Version=2011-06-15&X-Amz-Expires=60", testName)
	signed, _, err := v4.NewSigner().PresignHTTP(t.ctx, keys, unsigned, fmt.Sprintf("%x", sha256.Sum256(nil)), "sts", region, time.Now().Add(-age))
	t.succeeds(err)
	reply, err := t.http.Do(newRequest(signed, cluster))
	t.succeeds(err)
	defer reply.Body.Close()
	t.expect(reply.StatusCode == status, "got %d, want %d", reply.StatusCode, status)
}
