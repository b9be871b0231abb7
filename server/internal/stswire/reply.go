package stswire

import (
	"encoding/xml"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Session is the reply to a Request.
type Session struct {
	XMLName         xml.Name  `xml:"https://sts.amazonaws.com/doc/2011-06-15/ AssumeRoleWithWebIdentityResponse"`
	AccessKeyID     string    `xml:"AssumeRoleWithWebIdentityResult>Credentials>AccessKeyId"`
	SecretAccessKey string    `xml:"AssumeRoleWithWebIdentityResult>Credentials>SecretAccessKey"`
	SessionToken    string    `xml:"AssumeRoleWithWebIdentityResult>Credentials>SessionToken"`
	Expiration      time.Time `xml:"AssumeRoleWithWebIdentityResult>Credentials>Expiration"`
	ARN             string    `xml:"AssumeRoleWithWebIdentityResult>AssumedRoleUser>Arn"`
	RequestID       string    `xml:"ResponseMetadata>RequestId"`
}

// SessionARN returns the ARN that STS gives a session of role.
func SessionARN(role *plan.Role) string {
	return "arn:" + role.ARN.Partition + ":sts::" + role.ARN.Account + ":assumed-role/" + path.Base(role.ARN.Text) + "/" + role.SessionName
}

// Write sends the session.
func (s *Session) Write(w http.ResponseWriter) { write(w, http.StatusOK, s.RequestID, s) }

// Error is a failure in STS's terms.
type Error struct {
	Status        int
	Code, Message string
}

// ErrorFor translates a refusal. SDKs retry Throttling and ServiceUnavailable, and take any
// other code as final, so only those two may stand for something temporary.
func ErrorFor(failure *refusal.Error) *Error {
	switch message := failure.Error(); {
	case failure.Reason == brokerv1.ReasonUnauthenticated:
		return &Error{http.StatusBadRequest, "InvalidIdentityToken", message}
	case failure.Reason == brokerv1.ReasonRateLimited:
		return &Error{http.StatusBadRequest, "Throttling", message}
	case failure.Temporary():
		return &Error{http.StatusServiceUnavailable, "ServiceUnavailable", message}
	default:
		return &Error{http.StatusForbidden, "AccessDenied", message}
	}
}

// Write sends the error.
func (e *Error) Write(w http.ResponseWriter, requestID string) {
	fault := "Sender"
	if e.Status >= http.StatusInternalServerError {
		fault = "Receiver"
	}
	write(w, e.Status, requestID, struct {
		XMLName   xml.Name `xml:"https://sts.amazonaws.com/doc/2011-06-15/ ErrorResponse"`
		Type      string   `xml:"Error>Type"`
		Code      string   `xml:"Error>Code"`
		Message   string   `xml:"Error>Message"`
		RequestID string   `xml:"RequestId"`
	}{Type: fault, Code: e.Code, Message: "credbroker: " + e.Message, RequestID: requestID})
}

func write(w http.ResponseWriter, status int, requestID string, reply any) {
	body, _ := xml.Marshal(reply) // Strings and a time cannot fail.
	header := w.Header()
	header.Set("Content-Type", "text/xml")
	header.Set("Content-Length", strconv.Itoa(len(body)))
	header.Set("Cache-Control", "no-store")
	header.Set("X-Amzn-Requestid", requestID)
	w.WriteHeader(status)
	_, _ = w.Write(body) // The caller has gone.
}
