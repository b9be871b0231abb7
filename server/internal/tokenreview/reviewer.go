package tokenreview

import (
	"context"
	"errors"
	"hash/maphash"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
)

const (
	reviewsInAll   = 32
	reviewsPerHost = 8
	longestWait    = 10 * time.Second
	reviewTimeout  = 5 * time.Second

	podNameKey = "authentication.kubernetes.io/pod-name"
)

// Result is how a review ended.
type Result string

// The results.
const (
	Accepted    Result = "accepted"
	Rejected    Result = "rejected"
	Unavailable Result = "unavailable"
)

// reviewer sends TokenReviews, within limits. Anybody can forge a token that names any
// ServiceAccount, so a rejected review is charged to its sender. Only an accepted review is charged
// to the ServiceAccount.
type reviewer struct {
	Config
	accepted       *limit.Rate[ServiceAccount]
	rejected       *limit.Rate[sender]
	rejectedByHost *limit.Rate[string]

	slots     chan struct{}
	hostSlots [1024]chan struct{} // by a hash of the host
	seed      maphash.Seed

	apiServerIsAway atomic.Bool // the last review got no answer
}

// sender includes the name, since one controller sends the tokens of many tenants.
type sender struct {
	host    string
	account ServiceAccount
}

func newReviewer(config Config) *reviewer {
	r := &reviewer{
		Config:         config,
		accepted:       limit.NewRate[ServiceAccount](10, 5000),
		rejected:       limit.NewRate[sender](1, 20),
		rejectedByHost: limit.NewRate[string](10, 200),
		slots:          make(chan struct{}, reviewsInAll),
		seed:           maphash.MakeSeed(),
	}
	for i := range r.hostSlots {
		r.hostSlots[i] = make(chan struct{}, reviewsPerHost)
	}
	return r
}

func (r *reviewer) review(ctx context.Context, host, token string, claimed ServiceAccount) (Identity, error) {
	waiting, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	hostSlots := r.hostSlots[maphash.String(r.seed, host)%uint64(len(r.hostSlots))]
	for _, slots := range [...]chan struct{}{hostSlots, r.slots} {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-waiting.Done():
			return Identity{}, tooMany("tokens are waiting for a review")
		}
	}
	from := sender{host, claimed}
	if r.rejected.IsEmpty(from) || r.rejectedByHost.IsEmpty(host) {
		return Identity{}, tooMany("tokens from this address were rejected")
	}
	if r.accepted.IsEmpty(claimed) {
		return Identity{}, tooMany("tokens of this ServiceAccount were reviewed")
	}

	status, err := r.send(ctx, token)
	if err != nil {
		r.Observe(Unavailable)
		return Identity{}, unavailable(err)
	}
	identity, err := r.identityIn(status, claimed)
	if err != nil {
		r.Observe(Rejected)
		r.rejected.Allow(from)
		r.rejectedByHost.Allow(host)
		return Identity{}, err
	}
	r.Observe(Accepted)
	r.accepted.Allow(claimed)
	return identity, nil
}

// lookupFailure matches a review that is negative only because the API server could not read the
// ServiceAccount. Only this text distinguishes that case from an invalid token.
var lookupFailure = regexp.MustCompile(`etcdserver|context deadline exceeded|connection refused|unable to handle the request|too many requests|Timeout: `)

// send returns an error if the API server gave no verdict. A caller that disconnects does not
// cancel the review, because that would make the API server seem unreachable.
func (r *reviewer) send(ctx context.Context, token string) (authenticationv1.TokenReviewStatus, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), reviewTimeout)
	defer cancel()
	reply, err := r.Review(ctx, &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: []string{r.Audience}}})
	wasAway := r.apiServerIsAway.Swap(err != nil)
	if err != nil {
		if !wasAway {
			r.Logger.Error("tokens cannot be reviewed", "error", strings.ReplaceAll(err.Error(), token, "[redacted]"))
		}
		return authenticationv1.TokenReviewStatus{}, err
	}
	if !reply.Status.Authenticated && lookupFailure.MatchString(reply.Status.Error) {
		return reply.Status, errors.New("the API server could not read the token's objects")
	}
	return reply.Status, nil
}

// identityIn checks a review. The reviewed account must be the account that the token claimed,
// since the grant was checked for that account.
func (r *reviewer) identityIn(status authenticationv1.TokenReviewStatus, claimed ServiceAccount) (Identity, error) {
	account, isServiceAccount := parseUserName(status.User.Username)
	identity := Identity{ServiceAccount: account}
	if pods := status.User.Extra[podNameKey]; len(pods) == 1 {
		identity.Pod = pods[0]
	}
	switch {
	case !status.Authenticated:
		return Identity{}, badToken("is rejected by the API server: it is from another cluster, or its pod or ServiceAccount is gone")
	case !isServiceAccount || account != claimed:
		return Identity{}, badToken("is not the ServiceAccount's that it names")
	case !slices.Contains(status.Audiences, r.Audience):
		return Identity{}, badToken("is not confirmed by the API server to be for the audience %q", r.Audience)
	case r.RequirePod && identity.Pod == "":
		return Identity{}, unboundToken()
	}
	return identity, nil
}

func tooMany(what string) error {
	return refusal.New(brokerv1.ReasonRateLimited, "", "too many %s: try again", what).After(time.Second)
}

func unavailable(err error) error {
	if apierrors.IsForbidden(err) {
		return refusal.New(brokerv1.ReasonNotSynced, "", "the broker may not review tokens: give it create on tokenreviews")
	}
	return refusal.New(brokerv1.ReasonNotSynced, "", "the API server did not review the token: try again")
}
