package main

import (
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"
)

var (
	user    = []string{"aws.accessKeyID", "aws.secretAccessKey", "aws.region"}
	role    = with(user, "aws.roleARN")
	chain   = with(role, "aws.chainedRoleARN")
	webRole = with(user, "aws.webRoleARN")
)

const (
	noLimits      = "does not enforce STS's limits"
	noTags        = "ignores tags and source identities"
	noWebIdentity = "does not verify web identity tokens"
)

type request = sts.AssumeRoleInput

var aboutSTS = []assumption{
	{name: "STS: any keys can learn their account and ARN", needs: user, check: func(t *trial) {
		who, err := t.sts(t.user()).GetCallerIdentity(t.ctx, nil)
		t.succeeds(err)
		t.expect(t.parseARN(*who.Arn).AccountID == *who.Account, "the account is not the ARN's")
	}},
	{name: "STS: an unknown key and a wrong secret each have their own code", needs: user, check: func(t *trial) {
		unknown, wrong := t.user(), t.user()
		unknown.AccessKeyID, wrong.SecretAccessKey = "AKIA"+strings.Repeat("A", 16), "wrong"
		t.refused(errorOf(t.sts(unknown).GetCallerIdentity(t.ctx, nil)), "InvalidClientTokenId")
		t.refused(errorOf(t.sts(wrong).GetCallerIdentity(t.ctx, nil)), "SignatureDoesNotMatch")
	}},
	{name: "STS: a session lasts as long as was asked, and its ARN has the role's account and name", needs: role, check: func(t *trial) {
		session := t.session(request{DurationSeconds: aws.Int32(7200)})
		t.lasts(session.Expires, 2*time.Hour, 2*time.Hour)
		who, err := t.sts(session).GetCallerIdentity(t.ctx, nil)
		t.succeeds(err)
		got, want := t.parseARN(*who.Arn), t.parseARN(t.settings["aws.roleARN"])
		name := want.Resource[strings.LastIndex(want.Resource, "/")+1:]
		t.expect(got.AccountID == want.AccountID && got.Resource == "assumed-role/"+name+"/"+testName, "the ARN differs")
	}},
	{name: "STS: a duration above the role's maximum fails, and is not shortened", needs: role, notInMoto: noLimits, check: func(t *trial) {
		t.refusedWith(errorOf(t.assume(t.user(), "aws.roleARN", request{DurationSeconds: aws.Int32(7201)})), "ValidationError", "DurationSeconds")
	}},
	{name: "STS: a chain needs the external ID, and the role before it", needs: chain, check: func(t *trial) {
		session := t.session(request{})
		t.succeeds(t.chain(session, request{}))
		t.refused(errorOf(t.assume(session, "aws.chainedRoleARN", request{ExternalId: new("wrong")})), "AccessDenied")
		t.refused(t.chain(t.user(), request{}), "AccessDenied")
	}},
	{name: "STS: a chained session lasts at most an hour", needs: chain, notInMoto: noLimits, check: func(t *trial) {
		session := t.session(request{})
		t.succeeds(t.chain(session, request{DurationSeconds: aws.Int32(3600)}))
		t.refusedWith(t.chain(session, request{DurationSeconds: aws.Int32(3601)}), "ValidationError", "DurationSeconds")
	}},
	{name: "STS: tags and a source identity each need their own action in the trust policy", needs: with(user, "aws.plainRoleARN"), notInMoto: noTags, check: func(t *trial) {
		t.succeeds(errorOf(t.assume(t.user(), "aws.plainRoleARN", request{})))
		t.refusedWith(errorOf(t.assume(t.user(), "aws.plainRoleARN", request{Tags: tag("team")})), "AccessDenied", "sts:TagSession")
		t.refusedWith(errorOf(t.assume(t.user(), "aws.plainRoleARN", request{SourceIdentity: new("first")})), "AccessDenied", "sts:SetSourceIdentity")
	}},
	{name: "STS: a chain cannot change its source identity", needs: chain, notInMoto: noTags, check: func(t *trial) {
		session := t.session(request{SourceIdentity: new("first")})
		t.succeeds(t.chain(session, request{SourceIdentity: new("first")}))
		t.refusedWith(t.chain(session, request{SourceIdentity: new("second")}), "ValidationError", "source identity is already set")
	}},
	{name: "STS: a chain cannot repeat a transitive tag, in any case", needs: chain, notInMoto: noTags, check: func(t *trial) {
		session := t.session(request{Tags: tag("team"), TransitiveTagKeys: []string{"team"}})
		t.refusedWith(t.chain(session, request{Tags: tag("TEAM")}), "400", "transitive tag")
	}},
	{name: "STS: a session policy is JSON in Latin-1, of at most 2,048 characters", needs: role, notInMoto: noLimits, check: func(t *trial) {
		try := func(policy string) error { return errorOf(t.assume(t.user(), "aws.roleARN", request{Policy: &policy})) }
		t.succeeds(try(allow("s3:GetObject", "arn:aws:s3:::bucket/é")))
		t.refusedWith(try(allow("s3:GetObject", "arn:aws:s3:::bucket/→")), "ValidationError", "at 'policy'")
		t.refused(try("not JSON"), "MalformedPolicyDocument")
		t.refused(try(allow("s3:GetObject", "arn:aws:s3:::bucket/"+strings.Repeat("a", 2048))), "ValidationError", "PackedPolicyTooLarge")
	}},
	{name: "STS: a session cannot have another account's managed policy", needs: role, notInMoto: noLimits, check: func(t *trial) {
		policy := "arn:" + t.parseARN(t.settings["aws.roleARN"]).Partition + ":iam::000000000000:policy/" + testName
		t.refusedWith(errorOf(t.assume(t.user(), "aws.roleARN", request{PolicyArns: []types.PolicyDescriptorType{{Arn: &policy}}})), "400", "PolicyArns")
	}},
	{name: "STS: a ServiceAccount's token gets a session, with no keys and for more than an hour", needs: with(webRole, "aws.webToken"), notInMoto: noWebIdentity, check: func(t *trial) {
		out, err := t.assumeWithToken(t.settings["aws.webToken"])
		t.succeeds(err)
		t.lasts(*out.Credentials.Expiration, 2*time.Hour, 2*time.Hour)
	}},
	{name: "STS: a token with two audiences is refused", needs: with(webRole, "aws.twoAudienceToken"), notInMoto: noWebIdentity, check: func(t *trial) {
		t.refusedWith(errorOf(t.assumeWithToken(t.settings["aws.twoAudienceToken"])), "InvalidIdentityToken", "more than one audience")
	}},
	{name: "STS: a token of an unknown issuer is invalid", needs: webRole, notInMoto: noWebIdentity, check: func(t *trial) {
		t.refused(errorOf(t.assumeWithToken(t.selfSigned(unknownIssuer, "sts.amazonaws.com"))), "InvalidIdentityToken")
	}},
}

func (t *trial) user() aws.Credentials {
	return aws.Credentials{AccessKeyID: t.settings["aws.accessKeyID"], SecretAccessKey: t.settings["aws.secretAccessKey"]}
}

// awsConfig is built by hand, since the SDK's loader reads the machine's own credentials.
func (t *trial) awsConfig(keys aws.Credentials) aws.Config {
	config := aws.Config{
		Region: t.settings["aws.region"], Credentials: credentials.StaticCredentialsProvider{Value: keys},
		HTTPClient: t.http, Retryer: func() aws.Retryer { return aws.NopRetryer{} },
	}
	if endpoint := t.settings["aws.endpoint"]; endpoint != "" {
		config.BaseEndpoint = &endpoint
	}
	return config
}

func (t *trial) sts(keys aws.Credentials) *sts.Client { return sts.NewFromConfig(t.awsConfig(keys)) }

func (t *trial) assume(keys aws.Credentials, roleSetting string, in request) (*sts.AssumeRoleOutput, error) {
	in.RoleArn, in.RoleSessionName = new(t.settings[roleSetting]), new(testName)
	return t.sts(keys).AssumeRole(t.ctx, &in)
}

// session returns the user's session of the first role.
func (t *trial) session(in request) aws.Credentials {
	out, err := t.assume(t.user(), "aws.roleARN", in)
	t.succeeds(err)
	c := out.Credentials
	return aws.Credentials{AccessKeyID: *c.AccessKeyId, SecretAccessKey: *c.SecretAccessKey, SessionToken: *c.SessionToken, Expires: *c.Expiration}
}

// chain assumes the second role, with its external ID.
func (t *trial) chain(keys aws.Credentials, in request) error {
	in.ExternalId = new(testName)
	return errorOf(t.assume(keys, "aws.chainedRoleARN", in))
}

func (t *trial) assumeWithToken(token string) (*sts.AssumeRoleWithWebIdentityOutput, error) {
	return t.sts(aws.Credentials{}).AssumeRoleWithWebIdentity(t.ctx, &sts.AssumeRoleWithWebIdentityInput{
		RoleArn: new(t.settings["aws.webRoleARN"]), RoleSessionName: new(testName), WebIdentityToken: &token, DurationSeconds: aws.Int32(7200),
	})
}

func (t *trial) parseARN(text string) arn.ARN {
	parsed, err := arn.Parse(text)
	t.expect(err == nil, "an ARN is not valid")
	return parsed
}

func tag(key string) []types.Tag { return []types.Tag{{Key: &key, Value: new(testName)}} }

func allow(action, resource string) string {
	return `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"` + action + `","Resource":"` + resource + `"}]}`
}
