package aws

import (
	"cmp"
	"errors"
	"io/fs"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials/processcreds"
	"github.com/aws/smithy-go"

	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

// The codes that are retried once, with a new input.
const (
	codeInvalidAssertion = "InvalidIdentityToken"
	codeExpiredAssertion = "ExpiredTokenException"
	codeExpiredSession   = "ExpiredToken"
	codeAccessDenied     = "AccessDenied"
	codeValidation       = "ValidationError"
)

const (
	codeIssuerUnreachable = "IDPCommunicationError"
	codeRequestExpired    = "RequestExpired"
)

// temporaryCodes, like the SDK's codes for throttling, are no fault of the identity,
// whatever the HTTP status.
var temporaryCodes = []string{
	codeIssuerUnreachable, "RequestTimeout", "RequestTimeoutException", codeRequestExpired, "RequestAbortedException",
	"InternalFailure", "InternalError", "ServiceUnavailable",
}

// signerCodes are the fault of the keys that signed the request, and not of the role that it names.
var signerCodes = []string{"InvalidClientTokenId", "SignatureDoesNotMatch", codeExpiredSession}

func isTemporary(code string) bool {
	_, throttled := retry.DefaultThrottleErrorCodes[code]
	return throttled || slices.Contains(temporaryCodes, code)
}

// advice is searched in order. Some codes have several causes, which only a phrase in
// STS's message tells apart.
var advice = []struct{ code, phrase, text string }{
	{codeAccessDenied, "sts:TagSession", "the role's trust policy, and the source, must allow sts:TagSession for spec.tags and for inherited tags, such as EKS Pod Identity's"},
	{codeAccessDenied, "sts:SetSourceIdentity", "the role's trust policy, and the source, must allow sts:SetSourceIdentity"},
	{codeAccessDenied, "root account", "an account's root user cannot assume a role: use the keys of an IAM user"},
	{codeAccessDenied, "", "check the role's trust policy, its external ID, and that the source may call sts:AssumeRole"},
	{codeValidation, "DurationSeconds", "lower spec.durationSeconds to the role's maximum session duration"},
	{codeValidation, "at 'policy'", "spec.inlinePolicy is too long, or has a character above U+00FF: correct it"},
	{codeValidation, "source identity is already set", "the source's session has another source identity: remove spec.sourceIdentity"},
	{"", "PolicyArns", "each of spec.policyARNs must exist, as must those in the grant's spec.awsSession, and be in the role's account or managed by AWS"},
	{"", "transitive tag", "spec.tags repeats a transitive tag of the source's session: remove it"},
	{codeInvalidAssertion, "more than one audience", "STS takes a token with one audience: list only one in spec.audiences"},
	{codeExpiredAssertion, "", "the ServiceAccount's token is out of date: check its issuer's clock, and that its file is being rotated"},
	{codeExpiredSession, "", "the session token that it signs with has expired: renew it"},
	{"InvalidClientTokenId", "", "the access key is unknown, deactivated, from an account that has not enabled --aws-region, or from another partition than spec.partition; a new one needs some seconds"},
	{"SignatureDoesNotMatch", "", "the secret access key is wrong, or the broker's clock is"},
	{codeRequestExpired, "", "STS found the request's time wrong: check the broker's clock"},
	{"MalformedPolicyDocument", "", "correct spec.inlinePolicy or spec.policyARNs, or the grant's spec.awsSession"},
	{"PackedPolicyTooLarge", "", "the session's policies and tags are too large, with the tags that it inherits: shorten them or, under EKS Pod Identity, turn off its six tags with the association's disableSessionTags"},
	{"RegionDisabledException", "", "activate STS in the broker's region for that account, or change --aws-region"},
}

func adviceFor(code, message string) string {
	for _, a := range advice {
		if (a.code == "" || a.code == code) && strings.Contains(message, a.phrase) {
			return a.text
		}
	}
	return ""
}

// codedError is a refusal with STS's code.
type codedError struct {
	error
	code string
}

func (c codedError) Unwrap() error { return c.error }

func codeOf(err error) string {
	c, _ := errors.AsType[codedError](err)
	return c.code
}

var codePattern = regexp.MustCompile(`^[A-Z][A-Za-z.]{2,47}$`)

// apiError returns the code and the message of an error that AWS sent, or empty
// strings. Only the code may be shown.
func apiError(err error) (code, message string) {
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() != "UnknownError" && codePattern.MatchString(api.ErrorCode()) {
		return api.ErrorCode(), api.ErrorMessage()
	}
	return "", ""
}

// classify turns a failed exchange into a refusal, by what its code means.
func classify(c *plan.AWS, assertion secret.Value, x *cloud.Exchange, err error) error {
	code, message := apiError(err)
	reply := cloud.ErrorReply{Source: c.Source, Code: code, RequestID: x.Header.Get("X-Amzn-Requestid")}
	var withID interface{ ServiceRequestID() string }
	if errors.As(err, &withID) {
		reply.RequestID = cmp.Or(withID.ServiceRequestID(), reply.RequestID)
	}

	fix, federated := adviceFor(code, message), c.Federation != nil
	if signer := cmp.Or(c.Parent, c); slices.Contains(signerCodes, code) {
		reply.Source, fix = signer.Source, cmp.Or(describeMangled(signer.Keys), fix)
	}
	switch {
	case federated && code == codeIssuerUnreachable:
		return x.Unavailable(reply, cloud.AdviseOnIssuer(assertion))
	case isTemporary(code):
		return x.Unavailable(reply, fix)
	case !x.IsRefusal(), code == "": // A page with no code is a proxy's.
		return x.Unavailable(reply, "")
	case federated && (code == codeAccessDenied || code == codeInvalidAssertion && fix == ""):
		fix = "the account's OIDC provider and the role's trust policy must accept " + cloud.DescribeTrust(assertion, c.Federation)
	}
	failure := x.Refused(reply, "", fix)
	if isAssertionRefused(code) { // STS also says this when it fails to fetch the issuer's keys.
		failure = cache.MaybeTemporary(failure)
	}
	return codedError{failure, code}
}

// describeMangled names a key that a tool seems to have changed, or returns "". keys may be nil.
func describeMangled(keys *plan.StaticKeys) string {
	if keys == nil {
		return ""
	}
	for _, key := range [][2]string{{"AccessKeyID", keys.AccessKeyID}, {"SecretAccessKey", keys.SecretAccessKey.Reveal()}, {"SessionToken", keys.SessionToken.Reveal()}} {
		if cause := text.Mangled(key[1]); cause != "" {
			return key[0] + " " + cause
		}
	}
	return ""
}

func isAssertionRefused(code string) bool {
	return code == codeInvalidAssertion || code == codeExpiredAssertion
}

// describeOwnFailure says why the SDK's credential chain failed, without its text, which can hold a
// credential process's output.
func describeOwnFailure(err error) string {
	code, _ := apiError(err)
	file, isFile := errors.AsType[*fs.PathError](err)
	_, isProcess := errors.AsType[*processcreds.ProviderError](err)
	what, fix := cloud.DescribeNetworkError(err)
	switch {
	case code != "":
		return "AWS answered " + code
	case isProcess:
		return "its credential_process failed, or printed no credentials"
	case isFile:
		return "its token file cannot be read: " + file.Err.Error()
	case cloudhttp.ProxyFailure(err) != "":
		return fix
	case what != "":
		return "the Pod Identity agent, the metadata service or STS cannot be reached: " + what
	}
	return "the SDK found none"
}
