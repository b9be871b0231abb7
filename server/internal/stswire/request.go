// Package stswire reads and writes AssumeRoleWithWebIdentity in STS's query protocol. It
// decides nothing about who gets what.
package stswire

import (
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/credbroker/credbroker/resolver/plan"
)

// Action is the only action that is served.
const Action = "AssumeRoleWithWebIdentity"

const (
	version     = "2011-06-15"
	maxFormSize = 32 << 10
	maxFields   = 32
)

// Request is a well-formed AssumeRoleWithWebIdentity.
type Request struct {
	RoleARN plan.RoleARN
	Token   string
	// Duration is STS's longest if none was given.
	Duration time.Duration
}

// ReadRequest reads the form in r's body. An error quotes no value, since any could be a token.
func ReadRequest(r *http.Request) (Request, *Error) {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case r.Method != http.MethodPost || mediaType != "application/x-www-form-urlencoded":
		return Request{}, wrongAction()
	case r.URL.RawQuery != "":
		return Request{}, invalid("the fields go in the body, not in the URL")
	}
	var body strings.Builder
	if _, err := io.CopyBuffer(&body, io.LimitReader(r.Body, maxFormSize+1), make([]byte, 2<<10)); err != nil {
		return Request{}, invalid("the body did not arrive")
	}
	return parseForm(body.String())
}

func parseForm(body string) (Request, *Error) {
	if len(body) > maxFormSize || strings.Count(body, "&") >= maxFields {
		return Request{}, invalid("the form has more than %d bytes or %d fields", maxFormSize, maxFields)
	}
	form, err := url.ParseQuery(body)
	if err != nil {
		return Request{}, invalid("the body is not a form")
	}
	if form.Get("Action") != Action {
		return Request{}, wrongAction()
	}
	for name, values := range form {
		if failure := checkField(name, values); failure != nil {
			return Request{}, failure
		}
	}
	if form.Has("Version") && form.Get("Version") != version {
		return Request{}, invalid("Version must be %s", version)
	}
	request := Request{Token: form.Get("WebIdentityToken"), Duration: 12 * time.Hour}
	var ok bool
	if request.RoleARN, ok = plan.ParseRoleARN(form.Get("RoleArn")); !ok {
		return Request{}, invalid("RoleArn is not a role's ARN, such as arn:aws:iam::123456789012:role/name")
	}
	if form.Has("DurationSeconds") {
		seconds, err := strconv.Atoi(form.Get("DurationSeconds"))
		if err != nil || seconds < 900 || seconds > 43200 {
			return Request{}, invalid("DurationSeconds must be from 900 to 43200")
		}
		request.Duration = time.Duration(seconds) * time.Second
	}
	return request, nil
}

// checkField refuses what it does not know, since that could be meant to narrow the session.
func checkField(name string, values []string) *Error {
	if len(values) > 1 {
		return invalid("a field is given more than once")
	}
	switch name {
	case "Action", "Version", "RoleArn", "RoleSessionName", "WebIdentityToken", "DurationSeconds":
		return nil
	}
	if name == "PolicyArns" && values[0] == "" { // This is how SDKs send an empty list.
		return nil
	}
	if strings.HasPrefix(name, "Policy") {
		return &Error{http.StatusForbidden, "AccessDenied",
			"Policy and PolicyArns are not supported, since sessions are shared: put the policy in the AWSClusterRoleIdentity"}
	}
	return invalid("the form has a field other than RoleArn, RoleSessionName, WebIdentityToken and DurationSeconds")
}

func invalid(format string, args ...any) *Error {
	return &Error{http.StatusBadRequest, "ValidationError", fmt.Sprintf(format, args...)}
}

func wrongAction() *Error {
	return &Error{http.StatusBadRequest, "InvalidAction",
		"this endpoint answers only a POST of " + Action + ": a program that makes other calls to STS needs credbroker proxy"}
}
