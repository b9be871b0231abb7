// Package sts is AssumeRoleWithWebIdentity, in STS's query protocol.
package sts

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/broker"
	"github.com/credbroker/credbroker/server/internal/podauth"
)

const version = "2011-06-15"

// These causes of a malformed request have codes of their own.
var errAction, errPolicy = errors.New("InvalidAction"), errors.New("AccessDenied")

// Wire implements podauth.Wire.
type Wire struct{}

// Method implements podauth.Wire.
func (Wire) Method() broker.Method { return broker.AssumeRole }

// Read implements podauth.Wire.
func (Wire) Read(r *http.Request) (podauth.Request, error) {
	form, err := podauth.ReadForm(r)
	if err != nil {
		return podauth.Request{}, err
	}
	if r.Method != http.MethodPost || form["Action"] != string(broker.AssumeRole) {
		return podauth.Request{}, podauth.Malformed(
			"this endpoint answers only a POST of %s: a program that makes other calls to STS needs credbroker proxy", broker.AssumeRole).Because(errAction)
	}
	duration := 12 * time.Hour
	for name, value := range form {
		if err := readField(name, value, &duration); err != nil {
			return podauth.Request{}, err
		}
	}
	arn, ok := plan.ParseRoleARN(form["RoleArn"])
	if !ok {
		return podauth.Request{}, podauth.Malformed("RoleArn is not a role's ARN, such as arn:aws:iam::123456789012:role/name")
	}
	return podauth.Request{
		Token: form["WebIdentityToken"],
		Parse: func(r *resolver.Resolver, account podauth.ServiceAccount) (resolver.Request, error) {
			return r.ParseRole(account.Namespace, arn)
		},
		Write: func(w http.ResponseWriter, issued broker.Issued) { writeSession(w, issued, duration) },
	}, nil
}

// readField refuses a field that it does not know, since that could be meant to narrow the session.
func readField(name, value string, duration *time.Duration) error {
	switch {
	case name == "Action", name == "RoleArn", name == "RoleSessionName", name == "WebIdentityToken":
	case name == "Version":
		if value != version {
			return podauth.Malformed("Version must be %s", version)
		}
	case name == "DurationSeconds":
		seconds, err := strconv.Atoi(value)
		if err != nil || seconds < 900 || seconds > 43200 {
			return podauth.Malformed("DurationSeconds must be from 900 to 43200")
		}
		*duration = time.Duration(seconds) * time.Second
	case name == "PolicyArns" && value == "": // This is how SDKs send an empty list.
	case strings.HasPrefix(name, "Policy"):
		return podauth.Malformed("Policy and PolicyArns are not supported, since sessions are shared: put the policy in the AWSClusterRoleIdentity").Because(errPolicy)
	default:
		return podauth.Malformed("the form has a field other than RoleArn, RoleSessionName, WebIdentityToken and DurationSeconds")
	}
	return nil
}
