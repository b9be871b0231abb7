package main

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
)

const (
	testName      = "credbroker-test"
	unknownIssuer = "https://credbroker-test.invalid"
)

var (
	app       = []string{"azure.tenantID", "azure.clientID", "azure.clientSecret"}
	secondApp = with(app, "azure.groupClientID", "azure.groupClientSecret")
	// The broker retries these once, and reports the issuer, the subject and the audience.
	mismatch = []string{"AADSTS70021", "AADSTS70025", "AADSTS700211", "AADSTS700212", "AADSTS700213", "AADSTS7002138"}
)

var aboutEntra = []assumption{
	{name: "Entra: a client secret gets a JWT that lasts 60 to 90 minutes", needs: app, check: func(t *trial) {
		token := t.token(t.armScope())
		t.lasts(token.ExpiresOn, time.Hour, 90*time.Minute)
		t.lasts(t.claimsOf(token.Token).ExpiresAt.Time, time.Hour, 90*time.Minute)
	}},
	{name: "Entra: with continuous access evaluation, a token lasts at most 28 hours", needs: app, check: func(t *trial) {
		token, err := t.app().GetToken(t.ctx, policy.TokenRequestOptions{Scopes: []string{t.armScope()}, EnableCAE: true})
		t.succeeds(err)
		t.lasts(token.ExpiresOn, time.Hour, 28*time.Hour)
	}},
	{name: "Entra: each request gets a new token", needs: app, check: func(t *trial) {
		first, second := t.token(t.armScope()), t.token(t.armScope())
		t.expect(first.Token != second.Token, "the same token came twice")
	}},
	{name: "Entra: a token's audience is spelt as in the scope", needs: app, check: func(t *trial) {
		for _, resource := range []string{t.azure.ARMAudience(), strings.TrimSuffix(t.azure.ARMAudience(), "/")} {
			t.expect(t.claimsOf(t.token(resource + "/.default").Token).Audience[0] == resource, "the audience differs")
		}
	}},
	{name: "Entra: a wrong secret, app or tenant each has its own code", needs: app, check: func(t *trial) {
		tenant, client := t.settings["azure.tenantID"], t.settings["azure.clientID"]
		t.refused(t.signIn(t.withSecret(tenant, client, "wrong")), "AADSTS7000215")
		t.refused(t.signIn(t.withSecret(tenant, uuid.NewString(), "wrong")), "AADSTS700016")
		t.refused(t.signIn(t.withSecret(uuid.NewString(), client, "wrong")), "AADSTS90002")
	}},
	{name: "Entra: a scope must end in /.default", needs: app, check: func(t *trial) {
		_, err := t.app().GetToken(t.ctx, policy.TokenRequestOptions{Scopes: []string{t.azure.ARMAudience() + "read"}})
		t.refused(err, "AADSTS1002012", "AADSTS70011")
	}},
	{name: "Entra: the app's certificate signs in", needs: with(app, "azure.certificate"), check: func(t *trial) {
		certs, key, err := azidentity.ParseCertificates([]byte(t.settings["azure.certificate"]), nil)
		t.expect(err == nil, "azure.certificate is not a certificate and its key, as PEM")
		t.succeeds(t.signInWithCertificate(certs[0], key))
	}},
	{name: "Entra: any other certificate is refused", needs: app, check: func(t *trial) {
		key, template := t.newKey(), &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
		der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		t.succeeds(err)
		cert, err := x509.ParseCertificate(der)
		t.succeeds(err)
		t.refused(t.signInWithCertificate(cert, key), "AADSTS700027")
	}},
	{name: "Entra: a ServiceAccount's token signs in, with this cloud's audience", needs: with(app, "azure.federatedToken"), check: func(t *trial) {
		token := t.settings["azure.federatedToken"]
		t.expect(t.claimsOf(token).Audience[0] == t.federationAudience(), "azure.federatedToken needs the audience %s", t.federationAudience())
		t.succeeds(t.signInWithAssertion("azure.clientID", token))
	}},
	{name: "Entra: an issuer that the app does not trust is a mismatch", needs: app, check: func(t *trial) {
		t.refused(t.signInWithAssertion("azure.clientID", t.selfSigned(unknownIssuer, t.federationAudience())), mismatch...)
	}},
	{name: "Entra: an app with no federated credential is a mismatch", needs: secondApp, check: func(t *trial) {
		t.refused(t.signInWithAssertion("azure.groupClientID", t.selfSigned(unknownIssuer, t.federationAudience())), mismatch...)
	}},
	{name: "Entra: an issuer that it cannot reach is not a mismatch", needs: with(app, "azure.unreachableIssuer"), check: func(t *trial) {
		token := t.selfSigned(t.settings["azure.unreachableIssuer"], t.federationAudience())
		t.refused(t.signInWithAssertion("azure.clientID", token), "AADSTS50166", "AADSTS90061", "AADSTS501661")
	}},
}

func (t *trial) azureOptions() azcore.ClientOptions {
	return azcore.ClientOptions{
		Transport: t.http, Retry: policy.RetryOptions{MaxRetries: -1},
		Cloud: cloud.Configuration{
			ActiveDirectoryAuthorityHost: t.azure.AuthorityHost(),
			Services: map[cloud.ServiceName]cloud.ServiceConfiguration{
				cloud.ResourceManager: {Endpoint: t.azure.ARMEndpoint(), Audience: t.azure.ARMAudience()},
			},
		},
	}
}

func (t *trial) armScope() string { return t.azure.ARMAudience() + "/.default" }

func (t *trial) federationAudience() string {
	return "api://AzureADTokenExchange" + map[string]string{"usgov": "USGov", "china": "China"}[t.settings["azure.cloud"]]
}

// app returns a new credential each time, so that no token comes from the SDK's cache.
func (t *trial) app() azcore.TokenCredential {
	return t.withSecret(t.settings["azure.tenantID"], t.settings["azure.clientID"], t.settings["azure.clientSecret"])
}

func (t *trial) withSecret(tenant, client, secret string) azcore.TokenCredential {
	credential, err := azidentity.NewClientSecretCredential(tenant, client, secret,
		&azidentity.ClientSecretCredentialOptions{ClientOptions: t.azureOptions(), DisableInstanceDiscovery: true})
	t.expect(err == nil, "azure.tenantID is not a tenant's ID")
	return credential
}

func (t *trial) token(scope string) azcore.AccessToken {
	token, err := t.app().GetToken(t.ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	t.succeeds(err)
	return token
}

func (t *trial) signIn(credential azcore.TokenCredential) error {
	return errorOf(credential.GetToken(t.ctx, policy.TokenRequestOptions{Scopes: []string{t.armScope()}}))
}

func (t *trial) signInWithCertificate(cert *x509.Certificate, key any) error {
	credential, err := azidentity.NewClientCertificateCredential(t.settings["azure.tenantID"], t.settings["azure.clientID"], []*x509.Certificate{cert}, key,
		&azidentity.ClientCertificateCredentialOptions{ClientOptions: t.azureOptions(), DisableInstanceDiscovery: true})
	t.succeeds(err)
	return t.signIn(credential)
}

func (t *trial) signInWithAssertion(clientSetting, assertion string) error {
	credential, err := azidentity.NewClientAssertionCredential(t.settings["azure.tenantID"], t.settings[clientSetting],
		func(context.Context) (string, error) { return assertion, nil },
		&azidentity.ClientAssertionCredentialOptions{ClientOptions: t.azureOptions(), DisableInstanceDiscovery: true})
	t.succeeds(err)
	return t.signIn(credential)
}

func (t *trial) newKey() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	t.succeeds(err)
	return key
}

// selfSigned returns a token like a ServiceAccount's, which nobody can verify.
func (t *trial) selfSigned(issuer, audience string) string {
	now := time.Now().Unix()
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{"iss": issuer, "sub": testName, "aud": audience, "iat": now, "nbf": now, "exp": now + 600})
	token.Header["kid"] = testName
	signed, err := token.SignedString(t.newKey())
	t.succeeds(err)
	return signed
}

func (t *trial) claimsOf(token string) (claims jwt.RegisteredClaims) {
	_, _, err := jwt.NewParser().ParseUnverified(token, &claims)
	t.expect(err == nil, "the token is not a JWT")
	return claims
}

func errorOf[T any](_ T, err error) error { return err }
