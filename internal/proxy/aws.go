package proxy

import (
	"context"
	"net/http"
	"time"

	"github.com/credbroker/credbroker/internal/lease"
)

var containerCredentials = &protocol{
	name:       "aws",
	presented:  func(r *http.Request) []string { return r.Header.Values("Authorization") },
	authAdvice: "the Authorization header must be the content of the proxy's auth token file",
	timeout:    1500 * time.Millisecond, // Python hangs up after 2 s, and would not see the reason.
	reply:      awsReply,
	errorBody: func(r *rejection) any {
		return map[string]any{"Code": r.reason, "Message": r.Error()}
	},
}

func awsReply(ctx context.Context, w *watcher, _ *http.Request) (any, error) {
	token, err := w.token(ctx)
	if err != nil {
		return nil, err
	}
	keys := token.Reveal().GetAws()
	// Python and JavaScript need Token and Expiration even for static keys.
	return map[string]any{
		"AccessKeyId":     keys.GetAccessKeyId(),
		"SecretAccessKey": keys.GetSecretAccessKey(),
		"Token":           keys.GetSessionToken(),
		"Expiration":      lease.AWS(token.ExpiresAt),
		"AccountId":       token.Identity.GetAccountId(),
	}, nil
}
