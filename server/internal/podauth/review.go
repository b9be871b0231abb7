package podauth

import (
	"context"
	"errors"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
)

const podNameKey = "authentication.kubernetes.io/pod-name"

// How a review ended, as the metrics name it.
const (
	accepted    = "accepted"
	rejected    = "rejected"
	unavailable = "unavailable"
)

// reviewLimits bound a listener's TokenReviews. Anybody can forge a token that names any
// ServiceAccount, so a rejected review is charged to its sender. Only an accepted review is charged
// to the ServiceAccount.
type reviewLimits struct {
	slots, slotsByHost *limit.Semaphore
	accepted           *limit.Rate[string] // by Caller.LimitName
	rejected           *limit.Rate[sender]
	rejectedByHost     *limit.Rate[string]
}

// sender includes the name, since one controller sends the tokens of many tenants.
type sender struct {
	host    string
	account ServiceAccount
}

func newReviewLimits() reviewLimits {
	return reviewLimits{
		slots: limit.NewSemaphore(32), slotsByHost: limit.NewSemaphore(8),
		accepted: limit.NewRate[string](10, 5000), rejected: limit.NewRate[sender](1, 20), rejectedByHost: limit.NewRate[string](10, 200),
	}
}

// review has the API server review a token, within the limits.
func (l *Listener) review(ctx context.Context, host, token string, claimed claims) (Pod, error) {
	releaseHost, err := waitFor(ctx, l.limits.slotsByHost, host)
	if err != nil {
		return Pod{}, err
	}
	defer releaseHost()
	release, err := waitFor(ctx, l.limits.slots, "")
	if err != nil {
		return Pod{}, err
	}
	defer release()

	from := sender{host, claimed.account}
	if l.limits.rejected.IsEmpty(from) || l.limits.rejectedByHost.IsEmpty(host) {
		return Pod{}, tooMany("tokens from this address were rejected")
	}
	limitName := l.accounts.Resolver.LimitName(ctx, l.callerName(claimed.account))
	if l.limits.accepted.IsEmpty(limitName) {
		return Pod{}, tooMany("tokens of this ServiceAccount were reviewed")
	}
	status, err := l.send(ctx, token, claimed.audience.Name)
	if err != nil {
		l.accounts.reviews.WithLabelValues(unavailable).Inc()
		return Pod{}, err
	}
	pod, err := l.podIn(status, claimed)
	if err == nil {
		l.accounts.reviews.WithLabelValues(accepted).Inc()
		l.limits.accepted.Allow(limitName)
		pod.limitName = limitName
		return pod, nil
	}
	l.accounts.reviews.WithLabelValues(rejected).Inc()
	l.limits.rejected.Allow(from)
	l.limits.rejectedByHost.Allow(host)
	// An API server that cannot reach etcd rejects the token of a new pod too. Its text cannot tell the
	// two cases apart, since it quotes names that a tenant chose.
	if !status.Authenticated {
		if _, err := l.accounts.get(ctx, claimed.account); errors.Is(err, errOutage) {
			return Pod{}, refusal.New(brokerv1.ReasonNotSynced, "", "the API server cannot read the token's objects: try again")
		}
	}
	return Pod{}, err
}

// send returns an error if the API server gave no verdict.
func (l *Listener) send(ctx context.Context, token, audience string) (authenticationv1.TokenReviewStatus, error) {
	ctx, cancel := apiContext(ctx)
	defer cancel()
	reply, err := l.accounts.Cluster.ReviewToken(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{audience}}})
	if err != nil {
		l.accounts.Logger.Error("tokens cannot be reviewed", "error", strings.ReplaceAll(err.Error(), token, "[redacted]"))
		return authenticationv1.TokenReviewStatus{}, apiFailure(err, "create", "tokenreviews")
	}
	return reply.Status, nil
}

// podIn checks a review. The reviewed account must be the account that the token claimed,
// since the grant was checked for that account.
func (l *Listener) podIn(status authenticationv1.TokenReviewStatus, claimed claims) (Pod, error) {
	account, isServiceAccount := parseUserName(status.User.Username)
	pod := Pod{ServiceAccount: account, UID: status.User.UID, access: claimed.audience.Access}
	if names := status.User.Extra[podNameKey]; len(names) == 1 {
		pod.name = names[0]
	}
	switch {
	case !status.Authenticated:
		return Pod{}, badToken("is rejected by the API server: it is from another cluster, or its pod or ServiceAccount is gone")
	case !isServiceAccount || account != claimed.account || pod.UID == "":
		return Pod{}, badToken("is not the ServiceAccount's that it names")
	case !slices.Contains(status.Audiences, claimed.audience.Name):
		return Pod{}, badToken("is not confirmed by the API server to be for the audience %q", claimed.audience.Name)
	case l.Strict && pod.name == "":
		return Pod{}, unboundToken()
	}
	return pod, nil
}
