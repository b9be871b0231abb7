package aws

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/outbound"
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
	{"", "PolicyArns", "each of spec.policyARNs must exist, and be in the role's account or managed by AWS"},
	{"", "transitive tag", "spec.tags repeats a transitive tag of the source's session: remove it"},
	{codeInvalidAssertion, "more than one audience", "STS takes a token with one audience: list only one in spec.audiences"},
	{codeExpiredAssertion, "", "the ServiceAccount's token is out of date: check its issuer's clock, and that its file is being rotated"},
	{codeExpiredSession, "", "the session token that it signs with has expired: renew it"},
	{"InvalidClientTokenId", "", "the access key is unknown, deactivated, from an account that has not enabled --aws-region, or from another partition than spec.partition; a new one needs some seconds"},
	{"SignatureDoesNotMatch", "", "the secret access key is wrong, or the broker's clock is"},
	{codeRequestExpired, "", "STS found the request's time wrong: check the broker's clock"},
	{"MalformedPolicyDocument", "", "correct spec.inlinePolicy or spec.policyARNs"},
	{"PackedPolicyTooLarge", "", "shorten the policies and tags"},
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
func classify(c *plan.AWS, assertion secret.Value, x *outbound.Exchange, err error) error {
	code, message := apiError(err)
	reply := outbound.ErrorReply{Source: c.Source, Code: code, RequestID: x.Header.Get("X-Amzn-Requestid")}
	var withID interface{ ServiceRequestID() string }
	if errors.As(err, &withID) {
		reply.RequestID = cmp.Or(withID.ServiceRequestID(), reply.RequestID)
	}

	fix, federated := adviceFor(code, message), c.Federation != nil
	switch {
	case federated && code == codeIssuerUnreachable:
		return x.Unavailable(reply, outbound.AdviseOnIssuer(assertion))
	case isTemporary(code):
		return x.Unavailable(reply, fix)
	case !x.IsRefusal(), code == "": // A page with no code is a proxy's.
		return x.Unavailable(reply, "")
	case federated && (code == codeAccessDenied || code == codeInvalidAssertion && fix == ""):
		fix = "the account's OIDC provider and the role's trust policy must accept " + outbound.DescribeTrust(assertion, c.Federation)
	}
	failure := x.Refused(reply, "", fix)
	if isAssertionRefused(code) { // STS also says this when it fails to fetch the issuer's keys.
		failure = cache.MaybeTemporary(failure)
	}
	return codedError{failure, code}
}

func isAssertionRefused(code string) bool {
	return code == codeInvalidAssertion || code == codeExpiredAssertion
}

// redact reduces an error of the SDK's credential chain to what is safe to log: its
// text can hold a credential process's output.
func redact(err error) error {
	if code, _ := apiError(err); code != "" {
		return errors.New("AWS answered " + code)
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return fmt.Errorf("the SDK's credential chain failed with a %T", err)
}
