package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strconv"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// An answer is a cloud's error. Its message can quote a secret or name the account, and is never shown.
type answer struct {
	status        int // zero if there was no reply
	code, message string
}

var codePattern = regexp.MustCompile(`^(AADSTS\d{1,9}|[A-Z][A-Za-z_]{2,47})$`)

func answerOf(err error) (a answer) {
	if e, ok := errors.AsType[*azidentity.AuthenticationFailedError](err); ok && e.RawResponse != nil {
		return azureAnswer(e.RawResponse, "")
	}
	if e, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return azureAnswer(e.RawResponse, e.ErrorCode)
	}
	if e, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		a.status = e.HTTPStatusCode()
	}
	if e, ok := errors.AsType[smithy.APIError](err); ok {
		a.code, a.message = e.ErrorCode(), e.ErrorMessage()
	}
	return a
}

// azureAnswer reads the codes of Entra and ACR, which the SDK does not.
func azureAnswer(reply *http.Response, code string) answer {
	var body struct {
		Entra []int                   `json:"error_codes"`
		ACR   []struct{ Code string } `json:"errors"`
	}
	content, _ := runtime.Payload(reply)
	_ = json.Unmarshal(content, &body) // Without a code, it is not the answer that any case wants.
	switch {
	case len(body.Entra) > 0:
		code = "AADSTS" + strconv.Itoa(body.Entra[0])
	case len(body.ACR) > 0:
		code = body.ACR[0].Code
	}
	return answer{status: reply.StatusCode, code: code}
}

// is takes each answer as "STATUS CODE", as "STATUS" for any code, or as "CODE" for any status from 400 to 499.
func (a answer) is(answers ...string) bool {
	status := strconv.Itoa(a.status)
	return slices.Contains(answers, status+" "+a.code) || slices.Contains(answers, status) ||
		a.status/100 == 4 && slices.Contains(answers, a.code)
}
