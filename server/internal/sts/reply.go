package sts

import (
	"encoding/xml"
	"errors"
	"net/http"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/lease"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/server/internal/broker"
)

type session struct {
	XMLName         xml.Name  `xml:"https://sts.amazonaws.com/doc/2011-06-15/ AssumeRoleWithWebIdentityResponse"`
	AccessKeyID     string    `xml:"AssumeRoleWithWebIdentityResult>Credentials>AccessKeyId"`
	SecretAccessKey string    `xml:"AssumeRoleWithWebIdentityResult>Credentials>SecretAccessKey"`
	SessionToken    string    `xml:"AssumeRoleWithWebIdentityResult>Credentials>SessionToken"`
	Expiration      time.Time `xml:"AssumeRoleWithWebIdentityResult>Credentials>Expiration"`
	ARN             string    `xml:"AssumeRoleWithWebIdentityResult>AssumedRoleUser>Arn"`
	RequestID       string    `xml:"ResponseMetadata>RequestId"`
}

func writeSession(w http.ResponseWriter, issued broker.Issued, longest time.Duration) {
	role := issued.Plan.AWS().Role
	write(w, http.StatusOK, issued.RequestID, session{
		AccessKeyID: issued.AccessKeyID, SecretAccessKey: issued.SecretAccessKey.Reveal(), SessionToken: issued.SessionToken.Reveal(),
		Expiration: lease.AWS(slices.MinFunc([]time.Time{issued.ExpiresAt, time.Now().Add(longest)}, time.Time.Compare)),
		ARN:        "arn:" + role.ARN.Partition + ":sts::" + role.ARN.Account + ":assumed-role/" + path.Base(role.ARN.Text) + "/" + role.SessionName,
		RequestID:  issued.RequestID,
	})
}

type errorResponse struct {
	XMLName   xml.Name `xml:"https://sts.amazonaws.com/doc/2011-06-15/ ErrorResponse"`
	Type      string   `xml:"Error>Type"`
	Code      string   `xml:"Error>Code"`
	Message   string   `xml:"Error>Message"`
	RequestID string   `xml:"RequestId"`
}

// WriteError implements podauth.Wire.
func (Wire) WriteError(w http.ResponseWriter, failure *broker.Failure) {
	status, code := codeOf(failure.Refusal)
	reply := errorResponse{Type: "Sender", Code: code, Message: "credbroker: " + failure.Error(), RequestID: failure.RequestID}
	if status >= http.StatusInternalServerError {
		reply.Type = "Receiver"
	}
	write(w, status, failure.RequestID, reply)
}

// codeOf translates a refusal. SDKs retry Throttling and ServiceUnavailable, and take any
// other code as final, so only those two may stand for something temporary.
func codeOf(failure *refusal.Error) (status int, code string) {
	switch {
	case errors.Is(failure, errAction):
		return http.StatusBadRequest, "InvalidAction"
	case failure.Reason == brokerv1.ReasonInvalidRequest && !errors.Is(failure, errPolicy):
		return http.StatusBadRequest, "ValidationError"
	case failure.Reason == brokerv1.ReasonUnauthenticated:
		return http.StatusBadRequest, "InvalidIdentityToken"
	case failure.Reason == brokerv1.ReasonRateLimited:
		return http.StatusBadRequest, "Throttling"
	case failure.Temporary():
		return http.StatusServiceUnavailable, "ServiceUnavailable"
	}
	return http.StatusForbidden, "AccessDenied"
}

func write(w http.ResponseWriter, status int, requestID string, reply any) {
	body, _ := xml.Marshal(reply) // Strings and a time cannot fail.
	header := w.Header()
	header.Set("Content-Type", "text/xml")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("X-Amzn-Requestid", requestID)
	w.WriteHeader(status)
	_, _ = w.Write(body) // The caller has gone.
}
