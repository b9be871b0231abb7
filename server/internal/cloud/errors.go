package cloud

import (
	"cmp"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"syscall"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/internal/refusal"
)

// ErrorReply is all that is shown of a cloud's error. The cloud's own text is never
// passed on, since it can quote the request.
type ErrorReply struct {
	// Source is the credential that was used.
	Source string
	// Code and RequestID are the cloud's, or empty.
	Code, RequestID string
}

// IsRefusal reports whether the status is one with which a cloud refuses a credential.
// Any other comes from a proxy or an outage.
func (x *Exchange) IsRefusal() bool {
	return x.Status == http.StatusBadRequest || x.Status == http.StatusUnauthorized || x.Status == http.StatusForbidden
}

// Refused returns CLOUD_REFUSED. Its subject says for whom, and may be empty, as may advice.
func (x *Exchange) Refused(reply ErrorReply, subject, advice string) error {
	if subject != "" {
		subject = " for " + subject
	}
	if advice != "" {
		advice = ": " + advice
	}
	return refusal.New(brokerv1.ReasonCloudRefused, reply.Source, "was refused by %s%s (%s)%s", x.client.service, subject, x.describe(reply), advice)
}

// Unavailable returns CLOUD_UNAVAILABLE. Its advice may be empty.
func (x *Exchange) Unavailable(reply ErrorReply, advice string) error {
	what, cause := x.describe(reply), x.err
	switch {
	case x.err != nil:
		what, advice = DescribeNetworkError(x.err)
		what = cmp.Or(what, "no reply")
	case x.Status == 0:
		what, advice = "the SDK sent no request", "check the broker's endpoints and region"
	}
	return refusal.New(brokerv1.ReasonCloudUnavailable, reply.Source, "got no token from %s (%s): %s", x.client.service, what, cmp.Or(advice, "try again")).
		After(x.retryAfter()).Because(cause)
}

var requestIDPattern = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)

func (x *Exchange) describe(reply ErrorReply) string {
	if x.Status == http.StatusOK {
		return "a reply that holds no token"
	}
	code := cmp.Or(reply.Code, "HTTP "+strconv.Itoa(x.Status))
	if requestIDPattern.MatchString(reply.RequestID) {
		return code + ", request ID " + reply.RequestID
	}
	return code
}

// DescribeNetworkError returns empty strings for an error that it does not know. It leaves out the
// cloud's address, which is for the broker's log only.
func DescribeNetworkError(err error) (what, advice string) {
	netErr, isNetErr := errors.AsType[net.Error](err)
	opErr, isOpErr := errors.AsType[*net.OpError](err)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch proxy := cloudhttp.ProxyFailure(err); {
	case proxy != "":
		return "the HTTP proxy stopped the call", proxy
	case errors.Is(err, errOversized):
		return "an oversized reply", ""
	case has[*net.DNSError](err):
		return "its name was not found in DNS", "check the broker's DNS, and the endpoint in its log"
	case has[*tls.CertificateVerificationError](err):
		return "its TLS certificate is not trusted", "the broker's log says why; for a private CA, set SSL_CERT_FILE on the broker"
	case has[tls.RecordHeaderError](err), isOpErr && opErr.Op == "remote error": // which is a TLS alert
		return "the TLS handshake failed", "check the cloud's endpoint, which the broker's log names, and any proxy before it"
	case isNetErr && netErr.Timeout():
		return "timed out", "try again; if it lasts, check that a firewall or NetworkPolicy lets the broker out"
	case isErrno:
		return errno.Error(), "check the cloud's endpoint, which the broker's log names, and any proxy before it"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was closed", "try again; if it lasts, check any proxy or firewall before it"
	}
	return "", ""
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}
