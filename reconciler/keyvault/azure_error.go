package keyvault

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/throttle"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

// An azureError is a failed call to ARM. Its predicates accept nil, for a call that worked.
type azureError struct {
	operation  string
	status     int // zero if there was no reply
	code       string
	message    string
	retryAfter time.Duration
	cause      error
}

// newAzureError takes a nil err to mean a successful reply with nothing in it.
func newAzureError(operation string, err error) *azureError {
	e := &azureError{operation: operation, cause: cmp.Or(err, errIncomplete)}
	refusal, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return e
	}
	reply := refusal.RawResponse
	var body struct{ Error struct{ Message string } }
	_ = runtime.UnmarshalAsJSON(reply, &body) // A reply may have no body.
	e.status = refusal.StatusCode
	e.code, e.message = withoutTokens(refusal.ErrorCode, reply.Request), withoutTokens(body.Error.Message, reply.Request)
	if seconds, err := strconv.Atoi(reply.Header.Get("Retry-After")); err == nil {
		e.retryAfter = time.Duration(min(max(seconds, 0), 3600)) * time.Second
	}
	return e
}

// requireJSON is a policy of the SDK. It keeps a page that ARM did not write from counting as
// ARM's answer, and from being reported by the name of a Go type.
type requireJSON struct{}

func (requireJSON) Do(request *policy.Request) (*http.Response, error) {
	reply, err := request.Next()
	if err != nil {
		return nil, err
	}
	// A 429 is passed on for its Retry-After.
	if body, _ := runtime.Payload(reply); len(body) > 0 && !json.Valid(body) && reply.StatusCode != http.StatusTooManyRequests {
		return nil, fmt.Errorf("the reply, with status %d, is not JSON: a proxy or a gateway may have answered for %s", reply.StatusCode, request.Raw().URL.Host)
	}
	return reply, nil
}

// withoutTokens is for a reply that quotes its request, as a proxy's may.
func withoutTokens(text string, request *http.Request) string {
	for _, header := range []string{"Authorization", "X-Ms-Authorization-Auxiliary"} {
		for value := range strings.SplitSeq(request.Header.Get(header), ",") {
			if token, ok := strings.CutPrefix(strings.TrimSpace(value), "Bearer "); ok {
				text = strings.ReplaceAll(text, token, "[token]")
			}
		}
	}
	return text
}

func (e *azureError) Error() string {
	if proxy := cloudhttp.ProxyFailure(e.cause); proxy != "" {
		return fmt.Sprintf("Could not %s: %s", e.operation, proxy)
	}
	if e.status == 0 {
		return fmt.Sprintf("Could not %s: %.500q", e.operation, e.cause)
	}
	return fmt.Sprintf("Could not %s: Azure answered %d %.100q: %.1000q", e.operation, e.status, e.code, e.message)
}

func (e *azureError) Unwrap() error { return e.cause }

func (e *azureError) is(status int, codes ...string) bool {
	return e != nil && e.status == status && slices.Contains(codes, e.code)
}

// An errorClass is what a failure means.
type errorClass int

const (
	classNone            errorClass = iota
	classUnclear                    // the call may have taken effect
	classBusy                       // the call had no effect, and may work later
	classRace                       // the vault is not as the read before showed it
	classRefused                    // a missing permission, a lock, a policy, a quota or the subscription prevents the call
	classBadSettings                // the spec is wrong
	classUnknownConflict            // a 409 that could be a race or a refusal
)

// classByCode has the codes whose meaning the HTTP status does not tell. ARM sends
// 409 for races and refusals alike, and 400 for some refusals.
var classByCode = map[string]errorClass{
	"ConflictError":                classRace,
	"VaultAlreadyExists":           classRace,
	"InvalidResourceLocation":      classRace,
	"SoftDeletedVaultDoesNotExist": classRace,
	"DeletedVaultNotFound":         classRace,

	"AnotherOperationInProgress": classBusy,
	"ExpiredAuthenticationToken": classBusy,
	"RetryableError":             classBusy,

	"ScopeLocked":                          classRefused,
	"InsufficientPermissions":              classRefused,
	"RequestDisallowedByPolicy":            classRefused,
	"OperationNotAllowed":                  classRefused,
	"ResourceQuotaExceeded":                classRefused,
	"ResourceGroupBeingDeleted":            classRefused,
	"RegionDoesNotAllowProvisioning":       classRefused,
	"ReadOnlyDisabledSubscription":         classRefused,
	"InvalidSubscriptionId":                classRefused,
	"InvalidSubscriptionRegistrationState": classRefused,
	"MissingRegistrationForLocation":       classRefused,
	"MissingSubscriptionRegistration":      classRefused,
	"NoRegisteredProviderFound":            classRefused,
	"SubscriptionNotRegistered":            classRefused,
}

func (e *azureError) class() errorClass {
	if e == nil {
		return classNone
	}
	class, known := classByCode[e.code]
	switch {
	case e.status == http.StatusTooManyRequests, errors.Is(e.cause, throttle.ErrRateLimited), cloudhttp.ProxyFailure(e.cause) != "":
		return classBusy
	case e.status/100 != 4, e.status == http.StatusRequestTimeout:
		return classUnclear
	case known:
		return class
	case e.status == http.StatusConflict:
		return classUnknownConflict
	case e.status == http.StatusBadRequest:
		return classBadSettings
	default:
		return classRefused
	}
}

// needsReread reports whether a write may have failed because Azure differs from the preceding read.
func (e *azureError) needsReread() bool {
	return e.class() == classRace || e.class() == classUnknownConflict
}

// mayBeUnderWay reports whether Azure may be carrying out the write, or another one that it met.
// It is true for nil.
func (e *azureError) mayBeUnderWay() bool {
	return e == nil || e.class() == classUnclear || e.status == http.StatusConflict && !e.definite()
}

// definite reports whether Azure did nothing, and would do nothing if asked again as things stand.
func (e *azureError) definite() bool {
	return e.class() == classRefused || e.class() == classBadSettings
}

func (e *azureError) reason() vault.Reason {
	switch class := e.class(); {
	case e.is(http.StatusNotFound, "ResourceGroupNotFound"):
		return vault.ResourceGroupNotFound
	case class == classBadSettings:
		return vault.SettingsRejected
	case class == classRefused, class == classUnknownConflict:
		return vault.AzureRefused
	default:
		return vault.AzureUnavailable
	}
}
