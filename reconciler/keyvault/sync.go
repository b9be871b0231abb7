package keyvault

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

const (
	// purgeTimeout is how long a purge may take before it is asked for again.
	purgeTimeout = 15 * time.Minute
	// lateWriteWindow is how long a write may take to show, after an unclear answer.
	lateWriteWindow = 5 * time.Minute
)

// A vaultSync is the Azure side of one reconcile.
type vaultSync struct {
	object *object
	state  *objectState
	events events.EventRecorder
	azure  azure
	goal   vault.Goal
	// recoveries lets other objects for the same vault wait too. The status outlasts a restart.
	recoveries *cache.Expiring

	view     vault.View
	attempts map[vault.Action]error // Each action is tried once, which also ends the loop.
}

// run reads Azure, writes until Decide has no more to do, and returns Ready. It does
// not wait for slow operations: a later reconcile sees their result.
func (s *vaultSync) run(ctx context.Context) (v1alpha1.Condition, error) {
	s.attempts = map[vault.Action]error{}
	err := s.observe(ctx)
	for err == nil {
		if err := s.record(ctx); err != nil {
			return v1alpha1.Condition{}, err
		}
		next := vault.Decide(s.goal, s.view)
		if next.Ready.Reason == string(vault.Reconciling) && s.state.recoveryConflict != nil {
			return v1alpha1.Condition{}, s.state.recoveryConflict
		}
		if next.Action == "" {
			return s.withAzuresAnswer(next.Ready), nil
		}
		if failure, tried := s.attempts[next.Action]; tried {
			return v1alpha1.Condition{}, cmp.Or(failure, errStale)
		}
		err = s.apply(ctx, next)
		s.attempts[next.Action] = err
		if next.Action == vault.Recover && err == nil {
			// The reply may echo the request, whose settings a recovery ignores.
			return vault.Reconciling.Because("Azure is recovering vault %s.", s.goal.ID.Name), nil
		}
		if failure, ok := errors.AsType[*azureError](err); ok && failure.needsReread() {
			s.view.NameTaken = s.view.NameTaken || next.Action == vault.Create && failure.class() == classRace
			s.view.RecoveryRefused = s.view.RecoveryRefused || next.Action == vault.Recover && failure.status != http.StatusConflict
			err = s.observe(ctx)
		}
	}
	return v1alpha1.Condition{}, err
}

// withAzuresAnswer adds Azure's error to a condition that results from a failed write.
func (s *vaultSync) withAzuresAnswer(ready v1alpha1.Condition) v1alpha1.Condition {
	failure := cmp.Or(s.attempts[vault.Create], s.attempts[vault.Recover])
	if failure != nil && ready.Severity == v1alpha1.SeverityWarning {
		ready.Message += " " + failure.Error()
	}
	return ready
}

// nameIsTakenElsewhere reports whether the name is certainly someone else's. Azure's
// other code for a conflict can mean that an earlier create of ours is still under way.
func (s *vaultSync) nameIsTakenElsewhere() bool {
	failure, ok := errors.AsType[*azureError](s.attempts[vault.Create])
	return ok && failure.code == "VaultAlreadyExists"
}

// observe reads as much of Azure as Decide needs. It keeps what the view says about earlier conflicts.
func (s *vaultSync) observe(ctx context.Context) (err error) {
	s.view = vault.View{NameTaken: s.view.NameTaken, RecoveryRefused: s.view.RecoveryRefused, PolicyTags: s.state.policyTags}
	g, v, known := s.goal, &s.view, s.object.status.DeletedVault
	if err := s.observeLive(ctx); err != nil {
		return err
	}
	if v.Live != nil || v.NoGroup || g.Deleting || g.ObserveOnly {
		return nil
	}
	// Azure refuses to create over a deleted vault, so a first attempt can skip this read.
	if s.azure.budget.LowOnReads() && len(s.attempts) == 0 && !g.EverOwned && g.Properties.CreateMode != v1alpha1.CreateModeRecover && known == nil {
		return nil
	}
	v.Deleted, v.CannotReadDeleted, err = s.azure.deleted(ctx)
	if err == nil && v.Deleted == nil && !v.CannotReadDeleted && v.NameTaken {
		v.Deleted, err = s.azure.deletedAnywhere(ctx)
	}
	if v.Deleted != nil && known != nil && known.DeletionDate.Unix() == v.Deleted.DeletedAt.Unix() {
		v.Deleted.Purging = time.Since(known.PurgeStartedAt.Time) < purgeTimeout
	}
	if err != nil || v.Deleted != nil {
		return err
	}
	// A recovery may have ended between the two reads, and ARM would take a create as an update.
	return s.observeLive(ctx)
}

func (s *vaultSync) observeLive(ctx context.Context) (err error) {
	v, status := &s.view, &s.object.status
	if v.Live, v.NoGroup, err = s.azure.live(ctx); err != nil {
		return err
	}
	_, asked := s.recoveries.Get(s.goal.ID.Key())
	if v.Recovering = v.Live == nil && (asked || time.Since(status.RecoveryStartedAt.Time) < lateWriteWindow); !v.Recovering {
		status.RecoveryStartedAt, s.state.recoveryConflict = metav1.Time{}, nil
		s.recoveries.Delete(s.goal.ID.Key())
	}
	s.state.nothingInAzure = v.Live == nil && !v.Recovering && time.Now().After(s.state.mayAppearUntil)
	return nil
}

// record puts the view into the status, and records the vault on the object once it is ours.
func (s *vaultSync) record(ctx context.Context) error {
	g, v, status := s.goal, s.view, &s.object.status
	before := status.DeletedVault
	status.VaultURI, status.Origin, status.DeletedVault = "", "", nil
	if d := v.Deleted; d != nil {
		status.DeletedVault = &v1alpha1.DeletedVault{ID: d.ID.String(), DeletionDate: wholeSeconds(d.DeletedAt), ScheduledPurgeDate: wholeSeconds(d.ExpiresAt)}
		if d.Purging {
			status.DeletedVault.PurgeStartedAt = before.PurgeStartedAt
		}
	}
	if v.Live == nil {
		return nil
	}
	if status.Origin = g.Origin(v.Live.Tags); status.Origin != "" || g.ObserveOnly {
		status.VaultURI = ptr.Deref(v.Live.Properties.VaultURI, "")
	}
	if status.Origin == "" || g.EverOwned || g.Deleting {
		return nil
	}
	s.goal.EverOwned = true
	return s.object.recordOwnership(ctx, g.ID)
}

// wholeSeconds rounds a time as the API server will.
func wholeSeconds(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// apply makes one write, and brings the view up to date.
func (s *vaultSync) apply(ctx context.Context, next vault.Step) error {
	if next.Action == vault.Purge || next.Action == vault.Delete || adopts(s.goal, s.view) {
		if err := s.object.checkUnchanged(ctx); err != nil {
			return err
		}
	}
	earlierRecovery := s.object.status.RecoveryStartedAt
	if next.Action == vault.Recover {
		if err := s.recordRecovery(ctx); err != nil {
			return err
		}
	}
	live, err := s.azure.write(ctx, next)
	countOperation(next.Action, err)
	failure, _ := errors.AsType[*azureError](err)
	if !failure.mayBeUnderWay() {
		s.object.status.RecoveryStartedAt = earlierRecovery
	} else if next.Action == vault.Recover {
		s.recoveries.Set(s.goal.ID.Key(), nil, lateWriteWindow)
		if s.state.recoveryConflict = nil; failure.class() == classUnknownConflict {
			s.state.recoveryConflict = err
		}
	}
	if !failure.definite() && !failure.needsReread() {
		s.state.nothingInAzure = false
		if failure.class() == classUnclear && (next.Action == vault.Create || next.Action == vault.Recover) {
			s.state.mayAppearUntil = time.Now().Add(lateWriteWindow)
		}
	}
	if err != nil {
		return err
	}
	s.announce(ctx, next)

	switch next.Action {
	case vault.Purge:
		s.view.Deleted.Purging = true
		s.object.status.DeletedVault.PurgeStartedAt = wholeSeconds(time.Now())
	case vault.Recover:
		s.object.status.DeletedVault = nil
	case vault.Delete:
		s.view = vault.View{}
	default:
		s.state.policyTags = next.Settings.ExtraTags(live.Tags)
		s.view = vault.View{Live: live, Updated: true, PolicyTags: s.state.policyTags}
	}
	return nil
}

// recordRecovery comes before the write, whose reply may be lost.
func (s *vaultSync) recordRecovery(ctx context.Context) error {
	// Only an object with this record may retag such a vault.
	if d := s.view.Deleted; d != nil && s.goal.HasFormerOwner(d.Tags) {
		if err := s.object.recordOwnership(ctx, s.goal.ID); err != nil {
			return err
		}
	}
	s.object.status.RecoveryStartedAt = wholeSeconds(time.Now())
	return s.object.updateStatus(ctx)
}

// adopts reports whether a write would be to a vault that the object does not own yet, or to a
// vault whose tags cannot be read.
func adopts(g vault.Goal, v vault.View) bool {
	return v.CannotReadDeleted && g.EverOwned ||
		v.Live != nil && g.Origin(v.Live.Tags) == "" ||
		v.Deleted != nil && g.Origin(v.Deleted.Tags) == ""
}

var eventReasons = map[vault.Action]string{
	vault.Create: "Created", vault.Recover: "Recovered", vault.Update: "Updated", vault.Purge: "Purged", vault.Delete: "Deleted",
}

// announce logs a write and emits its event, which is a warning if data was or could have been lost.
func (s *vaultSync) announce(ctx context.Context, done vault.Step) {
	log.FromContext(ctx).Info("wrote to Azure", "operation", done.Action, "vault", s.goal.ID.String())
	if s.object.namespace.DeletionTimestamp != nil {
		return // A terminating namespace accepts no events.
	}
	kind, note := corev1.EventTypeNormal, eventReasons[done.Action]+" vault "+s.goal.ID.String()
	switch {
	case done.Action == vault.Purge:
		kind = corev1.EventTypeWarning
	case done.Action == vault.Recover && s.goal.EverOwned:
		kind, note = corev1.EventTypeWarning, note+", which someone had deleted. Its role assignments do not come back"
	case done.Action == vault.Create && s.goal.EverOwned:
		kind, note = corev1.EventTypeWarning, note+" again. It is empty, because the old one was purged"
	}
	s.events.Eventf(s.object.kv, nil, kind, eventReasons[done.Action], string(done.Action), "%s", note)
	if done.Action == vault.Create || done.Action == vault.Update {
		if warning := s.goal.FirewallWarning(done.Settings); warning != "" {
			s.events.Eventf(s.object.kv, nil, corev1.EventTypeWarning, string(vault.FirewallOpen), string(done.Action), "Vault %s: %s", s.goal.ID.Name, warning)
		}
	}
}
