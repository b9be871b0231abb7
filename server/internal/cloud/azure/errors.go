package azure

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/internal/tokenfile"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

// The AADSTS codes that are not simply a refusal.
var (
	// Entra itself failed, timed out or is throttling, whatever the HTTP status.
	temporaryCodes = []int{50000, 50033, 50196, 90006, 90012, 90024, 90033, 90036, 90055, 90090, 90091, 90092}
	// Entra could not fetch the keys of a federated token's issuer.
	issuerUnreachableCodes = []int{50166, 90061, 501661}
	// No federated credential matches. Entra also says so at random, on a correct setup.
	federationMismatchCodes = []int{70021, 70025, 700211, 700212, 700213, 7002138}
)

const (
	codeStaleAssertion = 700024
	codeBadSignature   = 700027
)

// advice has the codes of a client credentials request whose cause is certain. They are
// published at https://learn.microsoft.com/entra/identity-platform/reference-error-codes.
var advice = []struct {
	codes []int
	text  string
}{
	{[]int{7000215, 70002}, "the client secret is wrong: use its value, not its ID, and give a new one a minute to start working"},
	{[]int{7000222}, "the client secret has expired: create a new one"},
	{[]int{700016, 700011}, "that tenant has no such application: check AZURE_CLIENT_ID, and the tenant's ID"},
	{[]int{7000229}, "the application has no service principal in that tenant: create one"},
	{[]int{7000112}, "the application is disabled: enable it in Entra"},
	{[]int{70001}, "the application is disabled, or not in that tenant: check it in Entra, and AZURE_CLIENT_ID"},
	{[]int{700025}, "the application is a public client, which takes no credential: use a confidential one"},
	{[]int{codeBadSignature}, "the certificate is not the application's, or has expired: upload it to Entra"},
	{[]int{50032}, "the certificate's RSA key is too weak: use a larger one"},
	{[]int{codeStaleAssertion}, "the assertion is out of date: check the broker's clock, and that its token file is being rotated"},
	{[]int{90002}, "there is no such tenant: correct it in AZURE_TENANT_ID or AZURE_ADDITIONAL_TENANTS"},
	{[]int{90038, 900382, 900432}, "the tenant is in another Azure cloud: use a broker with that --azure-cloud"},
	{[]int{50001, 500011}, "the tenant does not know the scope's resource, or has disabled it: check the scope, and --azure-cloud"},
	{[]int{28002, 70011, 700022, 700023, 1002012}, "the scope is not valid: name one resource, followed by /.default"},
	{[]int{90009}, "the application asks for a token for itself: name it in the scope by its client ID"},
	{[]int{50146}, "the resource needs a signing key of its own, and has no valid one: ask its owner"},
	{[]int{501051}, "the resource requires a role that the application lacks: assign it one in Entra"},
	{[]int{53003, 530032}, "a Conditional Access policy blocks it: Entra's sign-in log names the policy"},
	{[]int{50002, 500021, 500022}, "a proxy's tenant restrictions block that tenant: have it allowed for the broker"},
}

func adviceFor(code int) string {
	for _, a := range advice {
		if slices.Contains(a.codes, code) {
			return a.text
		}
	}
	return ""
}

// retryable is a failure that may not recur on a second call with a new assertion.
type retryable struct{ error }

func (r retryable) Unwrap() error { return r.error }

func isRetryable(err error) bool {
	_, ok := errors.AsType[retryable](err)
	return ok
}

// errorBody is an error from Entra, or from a managed identity endpoint.
type errorBody struct {
	Kind        string `json:"error"`
	Codes       []int  `json:"error_codes"`
	Description string `json:"error_description"`
	TraceID     string `json:"trace_id"`
}

var codePattern = regexp.MustCompile(`^AADSTS(\d{1,9})\b`)

// code returns the AADSTS code, or 0.
func (b *errorBody) code() int {
	if m := codePattern.FindStringSubmatch(b.Description); m != nil {
		code, _ := strconv.Atoi(m[1]) // The pattern allows only what fits.
		return code
	}
	if len(b.Codes) > 0 {
		return b.Codes[0]
	}
	return 0
}

// classify turns a failed exchange into a refusal, by what its code means.
func classify(c *plan.Azure, assertion secret.Value, x *cloud.Exchange) error {
	var body errorBody
	isJSON := json.Unmarshal(x.Body, &body) == nil
	code := body.code()
	reply := cloud.ErrorReply{Source: c.Source, RequestID: cmp.Or(body.TraceID, x.Header.Get("X-Ms-Request-Id"))}
	if code != 0 {
		reply.Code = "AADSTS" + strconv.Itoa(code)
	}
	refused := func(advice string) error {
		return x.Refused(reply, "client "+cmp.Or(c.ClientID, "of the system-assigned identity")+" in tenant "+c.TenantID, advice)
	}

	switch federated := c.Federation != nil; {
	case federated && slices.Contains(issuerUnreachableCodes, code):
		return retryable{x.Unavailable(reply, cloud.AdviseOnIssuer(assertion))}
	case !x.IsRefusal(), slices.Contains(temporaryCodes, code), body.Kind == "temporarily_unavailable", body.Kind == "server_error":
		return x.Unavailable(reply, "")

	// Only the managed identity endpoints refuse without a code. Otherwise it is a proxy's page.
	case code == 0 && (!isJSON || c.Method != brokerv1.Method_METHOD_MANAGED_IDENTITY):
		return x.Unavailable(reply, "")
	case code == 0 && x.Status == http.StatusBadRequest:
		return refused(fmt.Sprintf("check that the managed identity is assigned to the broker's node or pod, and that %.200q is a valid scope", c.Scope))

	case federated && slices.Contains(federationMismatchCodes, code):
		return retryable{cache.MaybeTemporary(refused("give it a federated credential with " + cloud.DescribeTrust(assertion, c.Federation)))}
	case federated && code == codeBadSignature:
		issuer, _ := tokenfile.Names(assertion)
		return refused(fmt.Sprintf("the token's signature was not accepted: check that the issuer %.200q publishes its current keys", issuer))
	case code == codeStaleAssertion:
		return retryable{cache.MaybeTemporary(refused(adviceFor(code)))}
	}
	if cause := text.Mangled(c.Secret.Reveal()); cause != "" && c.Method == brokerv1.Method_METHOD_CLIENT_SECRET {
		return refused("AZURE_CLIENT_SECRET " + cause)
	}
	return refused(adviceFor(code))
}
