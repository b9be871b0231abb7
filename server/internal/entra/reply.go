package entra

import (
	"encoding/json"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/lease"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/server/internal/broker"
)

type tokenReply struct {
	TokenType   string `json:"token_type"`
	AccessToken string `json:"access_token"`
	ExpiresIn   int    `json:"expires_in"`
}

func writeToken(w http.ResponseWriter, issued broker.Issued) {
	w.Header().Set("X-Ms-Request-Id", issued.RequestID)
	write(w, http.StatusOK, tokenReply{"Bearer", issued.AccessToken.Reveal(), int(time.Until(lease.Azure(issued.ExpiresAt)).Seconds())})
}

type errorReply struct {
	Error       string `json:"error"`
	Description string `json:"error_description"`
	TraceID     string `json:"trace_id"`
}

// WriteError implements podauth.Wire.
func (Wire) WriteError(w http.ResponseWriter, failure *broker.Failure) {
	status, code := codeOf(failure.Refusal)
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(failure.Refusal.RetryDelay().Seconds()))))
	}
	w.Header().Set("X-Ms-Request-Id", failure.RequestID)
	write(w, status, errorReply{code, "credbroker: " + failure.Error(), failure.RequestID})
}

// codeOf translates a refusal. The SDKs retry a 429 and a 503, and show a 400 or a 401 at once.
func codeOf(failure *refusal.Error) (status int, code string) {
	switch {
	case failure.Reason == brokerv1.ReasonInvalidRequest:
		return http.StatusBadRequest, "invalid_request"
	case failure.Reason == brokerv1.ReasonRateLimited:
		return http.StatusTooManyRequests, "temporarily_unavailable"
	case failure.Temporary():
		return http.StatusServiceUnavailable, "temporarily_unavailable"
	}
	return http.StatusUnauthorized, "invalid_client"
}

func write(w http.ResponseWriter, status int, reply any) {
	body, _ := json.Marshal(reply) // Strings and numbers cannot fail.
	w.Header().Set("Content-Type", "application/json; charset=utf-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // The caller has gone.
}
