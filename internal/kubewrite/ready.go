package kubewrite

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
)

const (
	// roundsPerPass is how many of one namespace's objects a new object elsewhere may wait
	// for. They take a second. Cluster-scoped objects count as one namespace. A large cluster has more,
	// or validating it again for each pass would take longer than the writes.
	roundsPerPass = 50

	reasonValid = "Valid"
	maxMessage  = 4096
)

// readyWriter is one term of a leader.
type readyWriter struct {
	objects  dynamic.Interface
	resolver *resolver.Resolver
	log      *slog.Logger

	// written holds the statuses that the objects are known to have. Each has its
	// object's version, so one that is still in here needs no request.
	written map[inventory.Readiness]bool
}

func (w *readyWriter) run(ctx context.Context) {
	watch := w.resolver.Reader().Watchers().New()
	defer watch.Close()
	// A pass with no change retries, and notices an edit of the status itself, which wakes nobody.
	recheck := inventory.Interval(0)
	for pause := recheck / 20; retry.Sleep(ctx, pause); {
		pause = recheck / 20 // It gathers a burst of changes into one pass, since each validates every object.
		view, err := w.resolver.Reader().View(ctx, false)
		if err != nil {
			continue // The Reader logs what it cannot read, and every status stays as it is.
		}
		changed := watch.Changed()
		statuses := inventory.In(ctx, w.resolver, watch.Track(view)).Readiness()
		recheck = inventory.Interval(len(statuses))
		more, err := w.writePass(ctx, statuses)
		if err != nil && ctx.Err() == nil {
			w.log.Warn("cannot write status", "error", err)
			changed, recheck = nil, inventory.Interval(0) // A busy cluster must not hasten the retries.
		}
		if more {
			pause = 0
			continue
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(recheck):
		}
	}
}

// writePass writes some of each namespace's statuses. It reports whether another pass
// should follow at once, and returns the first failure.
func (w *readyWriter) writePass(ctx context.Context, statuses []inventory.Readiness) (more bool, failure error) {
	rounds, more := inRounds(w.unwritten(statuses), max(roundsPerPass, len(statuses)/100))
	known := len(w.written)
	for _, s := range slices.Concat(rounds...) {
		resource, _ := meta.UnsafeGuessKindToResource(v1alpha1.GroupVersion.WithKind(s.Kind)) // It is right for all of ours.
		version, err := write(ctx, w.objects.Resource(resource).Namespace(s.Namespace), s)
		if err == nil {
			s.Version = version
			w.written[s] = true
		} else if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) { // The next pass sees what changed.
			failure = cmp.Or(failure, fmt.Errorf("%s %s: %w", s.Kind, s.Name, err))
		}
	}
	return more && len(w.written) > known, failure
}

// unwritten returns the statuses that need a request, and forgets those that are outdated.
func (w *readyWriter) unwritten(statuses []inventory.Readiness) (pending []inventory.Readiness) {
	written := make(map[inventory.Readiness]bool, len(statuses))
	for _, s := range statuses {
		switch {
		case s.Reason != "" && retry.IsTemporary(s.Reason.Code()): // That says nothing of the object.
		case w.written[s]:
			written[s] = true
		default:
			pending = append(pending, s)
		}
	}
	w.written = written
	return pending
}

// inRounds arranges statuses in rounds that have one status from each namespace, and reports
// whether any are left over. The choice is random, so writes that keep failing cannot block other
// writes.
func inRounds(statuses []inventory.Readiness, count int) (rounds [][]inventory.Readiness, more bool) {
	rounds = make([][]inventory.Readiness, count)
	counts := map[string]int{}
	for _, s := range shuffled(statuses) {
		if round := counts[s.Namespace]; round < count {
			rounds[round] = append(rounds[round], s)
			counts[s.Namespace]++
		} else {
			more = true
		}
	}
	return rounds, more
}

func shuffled[T any](items []T) []T {
	rand.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

// write writes s unless the object has it already, and returns the object's version.
func write(ctx context.Context, objects dynamic.ResourceInterface, s inventory.Readiness) (string, error) {
	// Not the Go type: an invalid object, which most needs a status, may not fit it.
	o, err := objects.Get(ctx, s.Name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	if o.GetGeneration() != s.Generation {
		return s.Version, nil // The edit is on its way to the Reader, and will bring another pass.
	}
	var status v1alpha1.Status
	if fields, ok := o.Object["status"].(map[string]any); ok {
		if err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &status); err != nil {
			return "", err
		}
	}
	changed := meta.SetStatusCondition(&status.Conditions, ready(s))
	if s.IsJumpRole {
		changed = meta.SetStatusCondition(&status.Conditions, jumpRole) || changed
	} else if o.GetAnnotations()[v1alpha1.AnnotationJumpRole] == "false" { // Without that word, the Reader may only be behind.
		changed = meta.RemoveStatusCondition(&status.Conditions, v1alpha1.ConditionJumpRole) || changed
	}
	if !changed {
		return o.GetResourceVersion(), nil
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]string{"resourceVersion": o.GetResourceVersion()},
		"status":   status,
	})
	if err != nil {
		return "", err
	}
	if o, err = objects.Patch(ctx, s.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager}, "status"); err != nil {
		return "", err
	}
	return o.GetResourceVersion(), nil
}

// jumpRole is read back after a restart, so that the role is not handed out once its last role is gone.
var jumpRole = metav1.Condition{
	Type: v1alpha1.ConditionJumpRole, Status: metav1.ConditionTrue, Reason: "Source",
	Message: "Only allowSources hands it out. Once no role trusts it, annotate it with " + v1alpha1.AnnotationJumpRole + "=false",
}

func ready(s inventory.Readiness) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue, Reason: reasonValid, ObservedGeneration: s.Generation}
	if s.Reason != "" {
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, string(s.Reason), fmt.Sprintf("%.*s", maxMessage, s.Message)
	}
	return c
}
