package call

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/text"
)

// describe rewrites a call's error for a terminal.
func (f *callFlags) describe(err error) error {
	failure, ok := errors.AsType[*client.Error](err)
	switch {
	case !ok:
		return err
	case failure.Reason != "" && failure.RetryAfter > 0:
		return fmt.Errorf("%s (try again in %v)", text.Printable(failure.Error()), max(time.Second, failure.RetryAfter.Round(time.Second)))
	case failure.Reason != "":
		return errors.New(text.Printable(failure.Error()))
	}
	advice := certificateAdvice(failure.Message)
	if advice == "" {
		advice = f.networkAdvice(failure)
		if f.IgnoresProxy() {
			advice += " (if only the HTTP proxy can reach it, add --use-https-proxy)"
		}
	}
	return fmt.Errorf("cannot reach the broker at %s: %s\n  %s", f.Broker, advice, text.Printable(failure.Message))
}

// certificateAdvice reads a failed handshake from its text, which is all that
// gRPC passes on. It returns "" for any other failure.
func certificateAdvice(message string) string {
	const noDNSName = "its certificate has no DNS name, and --server-name cannot match a URI: reissue it with one (in SPIRE, the entry's -dns)"
	for _, known := range []struct{ symptom, advice string }{
		{"x509: certificate signed by unknown authority", "its certificate is not signed by a CA in --ca"},
		{"x509: certificate is valid for", "its certificate is for another name: set --server-name"},
		{"x509: certificate is not valid for any names", noDNSName},
		{"x509: certificate relies on legacy Common Name", noDNSName},
		{"x509: cannot validate certificate for", "its certificate has no IP address: set --server-name to a DNS name in it or, if it has only a URI, reissue it with one"},
		{"x509: certificate has expired", "its certificate has expired, or a clock is wrong"},
		{"x509:", "its certificate is not acceptable"},
		{"remote error: tls: expired certificate", "it says that --cert has expired"},
		{"remote error: tls: unknown certificate authority", "it does not trust the CA that signed --cert"},
		{"remote error: tls:", "it does not accept --cert"},
		{"does not look like a TLS handshake", "that port does not speak TLS"},
	} {
		if strings.Contains(message, known.symptom) {
			return known.advice
		}
	}
	return ""
}

func (f *callFlags) networkAdvice(failure *client.Error) string {
	switch message := failure.Message; {
	case strings.Contains(message, "the HTTP proxy answered"):
		return "the HTTP proxy refuses the connection"
	case strings.HasPrefix(message, "enrolling at"):
		return "enrollment failed: check --enroll-address, and that the broker has --enroll-listen"
	case strings.Contains(message, "connection refused"), strings.Contains(message, "no such file"):
		return "nothing is listening there"
	case strings.Contains(message, "permission denied"):
		return "this user may not open the socket: see the broker's --socket-mode"
	case strings.Contains(message, "no such host"):
		return "the name does not resolve"
	case failure.Code == codes.Unimplemented:
		return "the server there is not a credbroker"
	case errors.Is(failure, context.DeadlineExceeded):
		return fmt.Sprintf("no answer within --timeout %v", f.timeout)
	default:
		return "the call failed"
	}
}
