package keyvault

import (
	"errors"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/throttle"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

// objectState is what one reconcile of an object leaves in memory for the next.
// Losing it can cost calls, cause a delay or leave a vault undeleted, but never
// destroys a vault. The work queue gives it to one worker at a time.
type objectState struct {
	uid     types.UID
	version string   // the newest resourceVersion seen
	counted []string // the labels of the objects metric under which it is counted

	startAt      time.Time     // reserved in the namespace's share, for the next reconcile
	failed       retry.Backoff // while Ready is not True
	stale        retry.Backoff // while a watch is behind
	busy         retry.Backoff // while other objects hold what it needs
	azureTurn    throttle.Turn
	notBefore    time.Time // from Azure's Retry-After; no event shortens it
	configValues configValues

	lastCredential   *kit.Azure // for when the namespace is deleted, and its Secret with it
	credentialLostAt time.Time  // when the broker's errors began to satisfy lostWithNamespace
	nothingInAzure   bool       // no write can have left a vault in the recorded subscription
	mayAppearUntil   time.Time  // until then, a write with no clear answer may still create the vault
	recoveryConflict error      // Ready shows it while the recovery is waited for, since it may be a refusal
	policyTags       []string   // tags that an Azure Policy adds to every write

	forgetSubscriptionPending bool // the last call of forgetSubscription failed
}

func newObjectState(uid types.UID) *objectState {
	// With jitter, that is a minute. A missing Secret or role assignment can only be polled for.
	const longest = 48 * time.Second
	return &objectState{
		uid:    uid,
		failed: retry.Backoff{Min: time.Second, Max: longest},
		stale:  retry.Backoff{Min: 100 * time.Millisecond, Max: longest},
		busy:   retry.Backoff{Min: 50 * time.Millisecond, Max: 4 * time.Second},
	}
}

// An outcome is how a reconcile ended.
type outcome struct {
	ready    v1alpha1.Condition // zero: unchanged
	after    time.Duration      // when to reconcile again; zero: it depends on the severity
	minRetry time.Duration      // the shortest delay before Azure is polled
	released bool               // the finalizer has been removed
}

// staleOutcome waits for a watch to catch up, and reports cause if that takes long. Its delay
// doubles, so that a stalled watch does not use up the identity's calls to Azure.
func (s *objectState) staleOutcome(cause string) outcome {
	result := outcome{after: s.stale.Next(0)}
	if result.after >= s.stale.Max {
		result.ready = vault.KubernetesUnavailable.Because("%s", cause)
	}
	return result
}

// requeueDelay says when to reconcile the object again.
func (s *objectState) requeueDelay(result outcome, err error, syncPeriod time.Duration) time.Duration {
	if result.after > 0 {
		return result.after
	}
	var retryAfter time.Duration
	refusal, fromBroker := errors.AsType[*client.Error](err)
	if fromBroker {
		retryAfter = refusal.RetryAfter
	} else if failure, ok := errors.AsType[*azureError](err); ok {
		retryAfter = failure.retryAfter
		s.notBefore = time.Now().Add(retryAfter)
	}
	delay := syncPeriod - rand.N(syncPeriod/10+1)
	if severity := result.ready.Severity; severity == v1alpha1.SeverityInfo || severity == v1alpha1.SeverityWarning || fromBroker {
		delay = min(delay, s.failed.Next(result.minRetry))
	}
	return max(delay, retryAfter)
}
