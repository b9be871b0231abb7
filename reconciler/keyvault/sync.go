package keyvault

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/api/v1alpha1"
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
	goal   goal

	view     view
	attempts map[action]error // Each action is tried once, which also ends the loop.
}

// run reads Azure, writes until decide has no more to do, and returns Ready. It does
// not wait for slow operations: a later reconcile sees their result.
func (s *vaultSync) run(ctx context.Context) (v1alpha1.Condition, error) {
	s.attempts = map[action]error{}
	err := s.observe(ctx)
	for err == nil {
		if err := s.record(ctx); err != nil {
			return v1alpha1.Condition{}, err
		}
		if err := s.findExplicitFalse(ctx); err != nil {
			return v1alpha1.Condition{}, err
		}
		next := decide(s.goal, s.view)
		if next.action == "" {
			return s.withAzuresAnswer(next.ready), nil
		}
		if failure, tried := s.attempts[next.action]; tried {
			return v1alpha1.Condition{}, cmp.Or(failure, errStale)
		}
		err = s.apply(ctx, next)
		s.attempts[next.action] = err
		if next.action == actRecover && err == nil {
			// The reply may echo the request, whose settings a recovery ignores.
			return reconciling.because("Azure is recovering vault %s.", s.goal.id.name), nil
		}
		if failure, ok := errors.AsType[*azureError](err); ok && failure.needsReread() {
			s.view.nameTaken = s.view.nameTaken || next.action == actCreate && failure.class() == classRace
			s.view.recoveryRefused = s.view.recoveryRefused || next.action == actRecover && failure.status != http.StatusConflict
			err = s.observe(ctx)
		}
	}
	return v1alpha1.Condition{}, err
}

// findExplicitFalse completes the goal. It reads the API server at most once for each version of the object.
func (s *vaultSync) findExplicitFalse(ctx context.Context) error {
	if g := s.goal; s.view.live == nil || g.deleting || g.observeOnly || !needsExplicitFalse(g.properties, s.view.live.Properties) {
		return nil
	}
	if version := s.object.kv.ResourceVersion; s.state.explicitFalseVersion != version {
		explicitFalse, err := s.object.readExplicitFalse(ctx)
		if err != nil {
			return err
		}
		s.state.explicitFalse, s.state.explicitFalseVersion = explicitFalse, version
	}
	s.goal.explicitFalse = s.state.explicitFalse
	return nil
}

// withAzuresAnswer adds Azure's error to a condition that results from a failed write.
func (s *vaultSync) withAzuresAnswer(ready v1alpha1.Condition) v1alpha1.Condition {
	failure := cmp.Or(s.attempts[actCreate], s.attempts[actRecover])
	if failure != nil && ready.Severity == v1alpha1.SeverityWarning {
		ready.Message += " " + failure.Error()
	}
	return ready
}

// nameIsTakenElsewhere reports whether the name is certainly someone else's. Azure's
// other code for a conflict can mean that an earlier create of ours is still under way.
func (s *vaultSync) nameIsTakenElsewhere() bool {
	failure, ok := errors.AsType[*azureError](s.attempts[actCreate])
	return ok && failure.code == "VaultAlreadyExists"
}

// observe reads as much of Azure as decide needs. It keeps what the view says about earlier conflicts.
func (s *vaultSync) observe(ctx context.Context) (err error) {
	s.view = view{nameTaken: s.view.nameTaken, recoveryRefused: s.view.recoveryRefused, policyTags: s.state.policyTags}
	g, v, known := s.goal, &s.view, s.object.status.DeletedVault
	v.live, v.noGroup, err = s.azure.live(ctx)
	if err != nil {
		return err
	}
	s.state.nothingInAzure = v.live == nil && time.Now().After(s.state.mayAppearUntil)
	if v.live != nil || v.noGroup || g.deleting || g.observeOnly {
		return nil
	}
	// Azure refuses to create over a deleted vault, so a first attempt can skip this read.
	if s.azure.budget.LowOnReads() && len(s.attempts) == 0 && !g.everOwned && g.mode() != v1alpha1.CreateModeRecover && known == nil {
		return nil
	}
	v.deleted, v.cannotReadDeleted, err = s.azure.deleted(ctx)
	if err == nil && v.deleted == nil && !v.cannotReadDeleted && v.nameTaken {
		v.deleted, err = s.azure.deletedAnywhere(ctx)
	}
	if v.deleted != nil && known != nil && known.DeletionDate.Unix() == v.deleted.deletedAt.Unix() {
		v.deleted.purging = time.Since(known.PurgeStartedAt.Time) < purgeTimeout
	}
	return err
}

// record puts the view into the status, and records the vault on the object once it is ours.
func (s *vaultSync) record(ctx context.Context) error {
	g, v, status := s.goal, s.view, &s.object.status
	before := status.DeletedVault
	status.VaultURI, status.Origin, status.DeletedVault = "", "", nil
	if d := v.deleted; d != nil {
		status.DeletedVault = &v1alpha1.DeletedVault{ID: d.id.String(), DeletionDate: wholeSeconds(d.deletedAt), ScheduledPurgeDate: wholeSeconds(d.expiresAt)}
		if d.purging {
			status.DeletedVault.PurgeStartedAt = before.PurgeStartedAt
		}
	}
	if v.live == nil || g.ownership(v.live.Tags) != ours && !g.observeOnly {
		return nil
	}
	status.VaultURI = valueOf(v.live.Properties.VaultURI)
	if g.observeOnly {
		return nil
	}
	status.Origin = v1alpha1.OriginAdopted
	if g.created(v.live.Tags) {
		status.Origin = v1alpha1.OriginCreated
	}
	if g.everOwned || g.deleting {
		return nil
	}
	s.goal.everOwned = true
	return s.object.recordOwnership(ctx, g.id)
}

// wholeSeconds rounds a time as the API server will.
func wholeSeconds(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// apply makes one write, and brings the view up to date.
func (s *vaultSync) apply(ctx context.Context, next step) error {
	if next.action == actPurge || next.action == actDelete || adopts(s.goal, s.view) {
		if err := s.object.checkUnchanged(ctx); err != nil {
			return err
		}
	}
	live, err := s.azure.write(ctx, next)
	countOperation(next.action, err)
	if failure, _ := errors.AsType[*azureError](err); !failure.definite() && !failure.needsReread() {
		s.state.nothingInAzure = false
		if failure.class() == classUnclear && (next.action == actCreate || next.action == actRecover) {
			s.state.mayAppearUntil = time.Now().Add(lateWriteWindow)
		}
	}
	if err != nil {
		return err
	}
	s.announce(ctx, next)

	switch next.action {
	case actPurge:
		s.view.deleted.purging = true
		s.object.status.DeletedVault.PurgeStartedAt = wholeSeconds(time.Now())
	case actRecover:
		recovered := valueOf(s.view.deleted)
		s.object.status.DeletedVault = nil
		// Only an object with this record may retag such a vault.
		if owner := tag(recovered.tags, ownerTag); owner != "" && owner == s.goal.formerOwner {
			return s.object.recordOwnership(ctx, s.goal.id)
		}
	case actDelete:
		s.view = view{}
	default:
		s.state.policyTags = next.settings.extraTags(settingsOf(live))
		s.view = view{live: live, updated: true, policyTags: s.state.policyTags}
	}
	return nil
}

// adopts reports whether a write would be to a vault that the object does not own yet, or to a
// vault whose tags cannot be read.
func adopts(g goal, v view) bool {
	return v.cannotReadDeleted && g.everOwned ||
		v.live != nil && g.ownership(v.live.Tags) != ours ||
		v.deleted != nil && g.ownership(v.deleted.tags) != ours
}

var eventReasons = map[action]string{
	actCreate: "Created", actRecover: "Recovered", actUpdate: "Updated", actPurge: "Purged", actDelete: "Deleted",
}

// announce logs a write and emits its event, which is a warning if data was or could have been lost.
func (s *vaultSync) announce(ctx context.Context, done step) {
	log.FromContext(ctx).Info("wrote to Azure", "operation", done.action, "vault", s.goal.id.String())
	if s.object.namespace.DeletionTimestamp != nil {
		return // A terminating namespace accepts no events.
	}
	kind, note := corev1.EventTypeNormal, eventReasons[done.action]+" vault "+s.goal.id.String()
	switch {
	case done.action == actPurge:
		kind = corev1.EventTypeWarning
	case done.action == actRecover && s.goal.everOwned:
		kind, note = corev1.EventTypeWarning, note+", which someone had deleted. Its role assignments do not come back"
	case done.action == actCreate && s.goal.everOwned:
		kind, note = corev1.EventTypeWarning, note+" again. It is empty, because the old one was purged"
	}
	s.events.Eventf(s.object.kv, nil, kind, eventReasons[done.action], string(done.action), "%s", note)
	if done.action == actCreate || done.action == actUpdate {
		if warning := s.goal.firewallWarning(done.settings); warning != "" {
			s.events.Eventf(s.object.kv, nil, corev1.EventTypeWarning, string(firewallOpen), string(done.action), "Vault %s: %s", s.goal.id.name, warning)
		}
	}
}
