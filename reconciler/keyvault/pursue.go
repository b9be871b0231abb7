package keyvault

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client/kit"
)

const (
	// purgePatience is how long a purge may take before it is asked for again.
	purgePatience = 15 * time.Minute
	// landingTime is how long a write may take to show, after an unclear answer.
	landingTime = 5 * time.Minute
)

// pursue works on the vault if it is this object's turn, and otherwise says when to come back.
func (p *pass) pursue(ctx context.Context, grant *kit.Azure, id vaultID) (outcome, error) {
	if wait := time.Until(p.notBefore); wait > 0 {
		return outcome{after: wait}, nil
	}
	budget := p.budgets.of(grant.Token.Identity)
	if wait := p.turn.await(budget, p.expectsWrite()); wait > 0 {
		return p.queue(wait), nil
	}
	// Two objects for one vault must not both find it absent.
	key := strings.ToLower(id.String())
	if !p.vaults.take(key, kube.ObjectKeyFromObject(p.kv)) {
		return outcome{after: longestRetry}, nil // in case the object ahead in line never comes back
	}
	defer p.vaults.leave(key)
	if budget.scarce() {
		p.patience = 5 * time.Second
	}

	g := p.goal(id, grant.Token.Identity)
	az, err := newAzure(grant, p.options.HTTPClient, budget, id, g.location)
	if err != nil {
		return outcome{}, err
	}
	return p.takeSteps(ctx, az, g)
}

// takeSteps reads Azure, and acts until decide says to rest. It waits for nothing
// slow: that is for a later reconcile.
func (p *pass) takeSteps(ctx context.Context, az azure, g goal) (outcome, error) {
	v, err := p.look(ctx, az, g, view{})
	failures := map[action]error{} // Each action is tried once, which also ends the loop.
	for err == nil {
		if err := p.note(ctx, &g, v); err != nil {
			return outcome{}, err
		}
		next := decide(g, v)
		if next.action == "" {
			return outcome{ready: next.ready}, p.nameRefused(ctx, next, failures[actCreate])
		}
		if failure, tried := failures[next.action]; tried {
			return outcome{}, cmp.Or(failure, errOvertaken)
		}
		v, err = p.take(ctx, az, g, next, v)
		failures[next.action] = err
		if next.action == actRecover && err == nil {
			// The reply may echo the request, whose settings a recovery ignores.
			return outcome{ready: reconciling.because("Azure is recovering vault %s.", g.id.name)}, nil
		}
		if failure, ok := errors.AsType[*azureError](err); ok && failure.worldChanged() {
			v.nameTaken = v.nameTaken || next.action == actCreate
			v.recoveryRefused = v.recoveryRefused || next.action == actRecover && failure.status != http.StatusConflict
			v, err = p.look(ctx, az, g, v)
		}
	}
	return outcome{}, err
}

// nameRefused unpins an object whose name is certainly someone else's. Azure's other
// code for a conflict can mean that an earlier create of ours is still under way.
func (p *pass) nameRefused(ctx context.Context, next step, createErr error) error {
	if failure, ok := errors.AsType[*azureError](createErr); ok && failure.code == "VaultAlreadyExists" && next.ready.Reason == string(nameUnavailable) {
		return p.unpin(ctx)
	}
	return nil
}

// expectsWrite guesses which of ARM's limits this reconcile will press on.
func (p *pass) expectsWrite() bool {
	ready := readyOf(p.kv)
	settled := ready.Status == metav1.ConditionTrue || ready.Reason == string(reconciling) || ready.Reason == string(purging)
	return p.policy() != policySkip && (!settled || ready.ObservedGeneration != p.generation)
}

// queue says so if a change must wait long enough for someone to wonder.
func (p *pass) queue(wait time.Duration) outcome {
	if wait < 10*time.Second || readyOf(p.kv).ObservedGeneration == p.generation {
		return outcome{after: wait}
	}
	return outcome{after: wait, ready: queued.because("Waiting for a turn within Azure's rate limit.")}
}

// look reads as much of Azure as decide needs. It keeps what before says about this reconcile's conflicts.
func (p *pass) look(ctx context.Context, az azure, g goal, before view) (view, error) {
	v := view{nameTaken: before.nameTaken, recoveryRefused: before.recoveryRefused, imposedTags: p.imposedTags}
	var err error
	if v.live, v.noGroup, err = az.live(ctx); err != nil {
		return v, err
	}
	p.untouched = v.live == nil && time.Now().After(p.mayLandUntil)
	if v.live != nil || v.noGroup || g.deleting || g.observeOnly {
		return v, nil
	}
	// Azure refuses to create over a deleted vault, so a first attempt can save this read.
	if az.budget.scarce() && !v.nameTaken && !g.held && g.mode() != v1alpha1.CreateModeRecover && p.status.DeletedVault == nil {
		return v, nil
	}
	if v.deleted, v.blind, err = az.deleted(ctx); err == nil && v.deleted == nil && !v.blind && v.nameTaken {
		v.deleted, err = az.deletedAnywhere(ctx)
	}
	if known := p.status.DeletedVault; v.deleted != nil && known != nil && known.DeletionDate.Unix() == v.deleted.deletedAt.Unix() {
		v.deleted.purging = time.Since(known.PurgeStartedAt.Time) < purgePatience
	}
	return v, err
}

// note puts what Azure shows into the status, and records the vault once it is ours.
func (p *pass) note(ctx context.Context, g *goal, v view) error {
	before := p.status.DeletedVault
	p.status.VaultURI, p.status.DeletedVault = "", nil
	if d := v.deleted; d != nil {
		p.status.DeletedVault = &v1alpha1.DeletedVault{ID: d.id.String(), DeletionDate: seconds(d.deletedAt), ScheduledPurgeDate: seconds(d.expiresAt)}
		if d.purging {
			p.status.DeletedVault.PurgeStartedAt = before.PurgeStartedAt
		}
	}
	if v.live == nil || g.claim(v.live.Tags) != ours && !g.observeOnly {
		return nil
	}
	p.status.VaultURI = valueOf(v.live.Properties.VaultURI)
	if g.held || g.observeOnly || g.deleting {
		return nil
	}
	g.held = true
	return p.hold(ctx, g.id)
}

// seconds rounds a time as the API server will.
func seconds(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

// take makes one write, and returns the view as it then stands.
func (p *pass) take(ctx context.Context, az azure, g goal, next step, v view) (view, error) {
	if next.action == actPurge || next.action == actDelete || adopts(g, v) {
		if err := p.confirm(ctx); err != nil {
			return v, err
		}
	}
	live, err := az.write(ctx, next)
	countOperation(next.action, err)
	if failure, _ := errors.AsType[*azureError](err); !failure.definite() && !failure.worldChanged() {
		p.untouched = false
		throttled := failure != nil && failure.status == http.StatusTooManyRequests
		if err != nil && !throttled && (next.action == actCreate || next.action == actRecover) {
			p.mayLandUntil = time.Now().Add(landingTime)
		}
	}
	if err != nil {
		return v, err
	}
	p.announce(ctx, g, next.action)

	switch next.action {
	case actPurge:
		v.deleted.purging, p.status.DeletedVault.PurgeStartedAt = true, seconds(time.Now())
		return v, nil
	case actRecover, actDelete:
		p.status.DeletedVault = nil
		return view{}, nil
	default:
		p.imposedTags = next.settings.extraTags(settingsOf(live))
		return view{live: live, updated: true, imposedTags: p.imposedTags}, nil
	}
}

// adopts reports whether a write would be to a vault that is not yet the object's,
// or to one whose tags cannot be read.
func adopts(g goal, v view) bool {
	return v.blind && g.held || v.live != nil && g.claim(v.live.Tags) != ours || v.deleted != nil && g.claim(v.deleted.tags) != ours
}

var eventReasons = map[action]string{
	actCreate: "Created", actRecover: "Recovered", actUpdate: "Updated", actPurge: "Purged", actDelete: "Deleted",
}

// announce logs a write and emits its event, which is a warning if data was or could have been lost.
func (p *pass) announce(ctx context.Context, g goal, done action) {
	log.FromContext(ctx).Info("wrote to Azure", "operation", done, "vault", g.id.String())
	if p.namespace.DeletionTimestamp != nil {
		return // It admits no more events.
	}
	kind, note := corev1.EventTypeNormal, eventReasons[done]+" vault "+g.id.String()
	switch {
	case done == actPurge:
		kind = corev1.EventTypeWarning
	case done == actRecover && g.held:
		kind, note = corev1.EventTypeWarning, note+", which someone had deleted. Its role assignments do not come back"
	case done == actCreate && g.held:
		kind, note = corev1.EventTypeWarning, note+" anew and empty: the old one is gone for good"
	}
	p.events.Eventf(p.kv, nil, kind, eventReasons[done], string(done), "%s", note)
}
