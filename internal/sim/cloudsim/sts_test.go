package cloudsim_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"
	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

const (
	userARN   = "arn:aws:iam::111111111111:user/ops"
	jumpARN   = "arn:aws:iam::111111111111:role/path/jump"
	tenantARN = "arn:aws:iam::222222222222:role/tenant"
)

var userKeys = aws.Credentials{AccessKeyID: "AKIAOPS", SecretAccessKey: "secret"}

func cloudWithRoles() *cloudsim.Cloud {
	cloud := cloudsim.New()
	cloud.STS.SetUser(cloudsim.User{ARN: userARN, AccessKeyID: userKeys.AccessKeyID, SecretAccessKey: userKeys.SecretAccessKey})
	cloud.STS.SetRole(cloudsim.Role{ARN: jumpARN, Trusts: []string{userARN}, MaxDuration: 2 * time.Hour, AllowTagSession: true})
	cloud.STS.SetRole(cloudsim.Role{ARN: tenantARN, Trusts: []string{jumpARN}, MaxDuration: 2 * time.Hour, ExternalID: "xid"})
	return cloud
}

func stsClient(cloud *cloudsim.Cloud, region string, keys aws.Credentials) *sts.Client {
	return sts.New(sts.Options{
		Region: region, HTTPClient: cloud.Client(), Retryer: aws.NopRetryer{},
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) { return keys, nil }),
	})
}

func assume(ctx context.Context, cloud *cloudsim.Cloud, keys aws.Credentials, in sts.AssumeRoleInput) (aws.Credentials, error) {
	if in.RoleArn == nil {
		in.RoleArn = new(jumpARN)
	}
	if in.RoleSessionName == nil {
		in.RoleSessionName = new("test")
	}
	out, err := stsClient(cloud, "eu-west-1", keys).AssumeRole(ctx, &in)
	if err != nil {
		return aws.Credentials{}, err
	}
	c := out.Credentials
	return aws.Credentials{AccessKeyID: *c.AccessKeyId, SecretAccessKey: *c.SecretAccessKey, SessionToken: *c.SessionToken, Expires: *c.Expiration}, nil
}

func TestSTSVerifiesSignatures(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		cloud := cloudWithRoles()
		session := testenv.Must(assume(t.Context(), cloud, userKeys, sts.AssumeRoleInput{}))
		whoAmI := func(region string, keys aws.Credentials) error {
			_, err := stsClient(cloud, region, keys).GetCallerIdentity(t.Context(), nil)
			return err
		}
		out := testenv.Must(stsClient(cloud, "us-east-2", session).GetCallerIdentity(t.Context(), nil))
		if *out.Arn != "arn:aws:sts::111111111111:assumed-role/jump/test" || *out.Account != "111111111111" {
			t.Errorf("the session is %s in %s", *out.Arn, *out.Account)
		}
		wantError(t, whoAmI("us-east-1", aws.Credentials{AccessKeyID: "AKIAOPS", SecretAccessKey: "wrong"}), "SignatureDoesNotMatch")
		wantError(t, whoAmI("us-east-1", aws.Credentials{AccessKeyID: "AKIANOBODY", SecretAccessKey: "secret"}), "InvalidClientTokenId")
		wantError(t, whoAmI("us-east-1", aws.Credentials{AccessKeyID: session.AccessKeyID, SecretAccessKey: session.SecretAccessKey}), "InvalidClientTokenId")
		for _, region := range []string{"cn-north-1", "us-gov-west-1", "eusc-de-east-1", "us-iso-east-1", "us-isob-east-1"} {
			wantError(t, whoAmI(region, userKeys), "InvalidClientTokenId")
		}
		time.Sleep(time.Until(session.Expires))
		wantError(t, whoAmI("us-east-1", session), "ExpiredToken")
	})
}

func tags(keys ...string) []types.Tag {
	var list []types.Tag
	for _, key := range keys {
		list = append(list, types.Tag{Key: new(key), Value: new("v")})
	}
	return list
}

func policyOf(account string) []types.PolicyDescriptorType {
	return []types.PolicyDescriptorType{{Arn: new("arn:aws:iam::" + account + ":policy/p")}}
}

func TestAssumeRoleEnforcesLimitsAndTrust(t *testing.T) {
	cloud := cloudWithRoles()
	jump := testenv.Must(assume(t.Context(), cloud, userKeys, sts.AssumeRoleInput{}))
	tagged := testenv.Must(assume(t.Context(), cloud, userKeys, sts.AssumeRoleInput{Tags: tags("team"), TransitiveTagKeys: []string{"team"}}))
	type input = sts.AssumeRoleInput
	for name, c := range map[string]struct {
		keys aws.Credentials
		in   input
		want string
	}{
		"up to the role's maximum":  {userKeys, input{DurationSeconds: aws.Int32(7200), Policy: new("{}"), Tags: tags("a", "b")}, ""},
		"above the role's maximum":  {userKeys, input{DurationSeconds: aws.Int32(7201)}, "MaxSessionDuration"},
		"too short":                 {userKeys, input{DurationSeconds: aws.Int32(899)}, "ValidationError"},
		"a long session name":       {userKeys, input{RoleSessionName: new(strings.Repeat("n", 65))}, "ValidationError"},
		"an empty external ID":      {userKeys, input{ExternalId: new("")}, "ValidationError"},
		"a policy that is not JSON": {userKeys, input{Policy: new("allow")}, "MalformedPolicyDocument"},
		"a long policy":             {userKeys, input{Policy: new("{}" + strings.Repeat(" ", 2047))}, "PackedPolicyTooLarge"},
		"a policy beyond Latin-1":   {userKeys, input{Policy: new(`{"Id":"→"}`)}, "at 'policy'"},
		"a policy in Latin-1":       {userKeys, input{Policy: new(`{"Id":"é"}`), PolicyArns: policyOf("aws")}, ""},
		"another account's policy":  {userKeys, input{PolicyArns: policyOf("333333333333")}, "PolicyArns"},
		"a repeated transitive tag": {tagged, input{RoleArn: new(tenantARN), Tags: tags("TEAM")}, "transitive tag"},
		"tags that differ in case":  {userKeys, input{Tags: tags("a", "A")}, "InvalidParameterValue"},
		"a stray transitive key":    {userKeys, input{TransitiveTagKeys: []string{"a"}}, "InvalidParameterValue"},
		"a source identity":         {userKeys, input{SourceIdentity: new("me")}, "sts:SetSourceIdentity"},
		"an untrusted caller":       {userKeys, input{RoleArn: new(tenantARN), ExternalId: new("xid")}, "AccessDenied"},
		"an unknown role":           {userKeys, input{RoleArn: new(tenantARN + "2")}, "AccessDenied"},
		"a chain":                   {jump, input{RoleArn: new(tenantARN), ExternalId: new("xid")}, ""},
		"a wrong external ID":       {jump, input{RoleArn: new(tenantARN), ExternalId: new("no")}, "AccessDenied"},
		"a chain above an hour":     {jump, input{RoleArn: new(tenantARN), ExternalId: new("xid"), DurationSeconds: aws.Int32(3601)}, "role chaining"},
		"tags without TagSession":   {jump, input{RoleArn: new(tenantARN), ExternalId: new("xid"), Tags: tags("a")}, "sts:TagSession"},
		"inherited tags":            {tagged, input{RoleArn: new(tenantARN), ExternalId: new("xid")}, "sts:TagSession"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := assume(t.Context(), cloud, c.keys, c.in)
			wantError(t, err, c.want)
		})
	}
}

func TestRevokingARolesSessionsSparesLaterOnes(t *testing.T) {
	cloud := cloudWithRoles()
	before := testenv.Must(assume(t.Context(), cloud, userKeys, sts.AssumeRoleInput{}))
	cloud.STS.RevokeSessions(jumpARN)
	after := testenv.Must(assume(t.Context(), cloud, userKeys, sts.AssumeRoleInput{}))
	for session, want := range map[aws.Credentials]string{before: "AccessDenied", after: ""} {
		_, err := assume(t.Context(), cloud, session, sts.AssumeRoleInput{RoleArn: new(tenantARN), ExternalId: new("xid")})
		wantError(t, err, want)
	}
}

func TestSessionsAndCallsCanBeTraced(t *testing.T) {
	cloud := cloudWithRoles()
	session := testenv.Must(assume(t.Context(), cloud, userKeys, sts.AssumeRoleInput{Tags: tags("team")}))
	if who, ok := cloud.STS.Lookup(session.AccessKeyID); !ok || who.RoleARN != jumpARN || who.ParentKeyID != "AKIAOPS" || who.Tags["team"] != "v" {
		t.Errorf("the session is %+v", who)
	}
	call := cloud.STS.Calls(cloudsim.AssumeRole, jumpARN)[0]
	if call.Host != "sts.eu-west-1.amazonaws.com" || call.Region != "eu-west-1" || call.AccessKeyID != "AKIAOPS" || call.Params.Get("RoleSessionName") != "test" {
		t.Errorf("the call is %+v", call)
	}
	if n := cloud.STS.Count(cloudsim.AssumeRole, tenantARN); n != 0 {
		t.Errorf("counted %d calls for a role that nobody assumed", n)
	}
}

func TestWebIdentityNeedsAValidTokenThatTheRoleTrusts(t *testing.T) {
	cloud := cloudsim.New()
	issuer := cloud.NewIssuer(issuerURL)
	key := testenv.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	wantError(t, cloud.TrustIssuer("https://keys.example", testenv.Must(json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}}))), "")
	wantError(t, cloud.TrustIssuer("https://empty.example", []byte("{}")), "is empty")
	cloud.STS.SetRole(cloudsim.Role{ARN: tenantARN, Federations: []cloudsim.Federation{
		{Issuer: issuerURL, Subject: cloudsim.Subject("a", "sa")},
		{Issuer: "https://keys.example", Subject: "s", Audience: "custom"},
	}})
	fromKeySet := testenv.Must(jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{
		"iss": "https://keys.example", "sub": "s", "aud": "custom", "exp": time.Now().Add(time.Hour).Unix(),
	}).SignedString(key))
	twoAudiences := testenv.Must(jwt.NewWithClaims(jwt.SigningMethodES256, jwt.MapClaims{
		"iss": "https://keys.example", "sub": "s", "aud": []string{"custom", "other"}, "exp": time.Now().Add(time.Hour).Unix(),
	}).SignedString(key))
	for token, want := range map[string]string{
		fromKeySet:   "",
		twoAudiences: "more than one audience",
		issuer.Token("a", "sa", "sts.amazonaws.com", time.Hour):                              "",
		issuer.Token("b", "sa", "sts.amazonaws.com", time.Hour):                              "AccessDenied",
		issuer.Token("a", "sa", "elsewhere", time.Hour):                                      "AccessDenied",
		issuer.Token("a", "sa", "sts.amazonaws.com", -time.Minute):                           "ExpiredTokenException",
		cloudsim.New().NewIssuer(issuerURL).Token("a", "sa", "sts.amazonaws.com", time.Hour): "InvalidIdentityToken",
	} {
		_, err := stsClient(cloud, "us-east-1", aws.Credentials{}).AssumeRoleWithWebIdentity(t.Context(),
			&sts.AssumeRoleWithWebIdentityInput{RoleArn: new(tenantARN), RoleSessionName: new("test"), WebIdentityToken: &token})
		wantError(t, err, want)
	}
}
