package resolver

import (
	"context"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/plan"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/internal/object"
)

// walk is one decision under way. Explain is the same walk with tracing on, so an
// explanation cannot drift from the decision.
type walk struct {
	*Resolver
	ctx  context.Context
	view object.View
	req  *Request

	// rights and namespace are set by the first two checks.
	rights    rights
	namespace *object.Object

	tracing bool
	check   string // the check being made
	steps   []*brokerv1.Step
}

func (w *walk) decide(caller string, mayOnlyExplain bool) (*plan.Plan, error) {
	if err := w.authorize(caller, mayOnlyExplain); err != nil {
		return nil, err
	}
	return w.choose()
}

// choose finds the credential, once the caller's rights are known.
func (w *walk) choose() (*plan.Plan, error) {
	if err := w.findNamespace(); err != nil {
		return nil, err
	}
	if w.req.isAzure {
		return w.chooseAzure()
	}
	return w.chooseAWS()
}

func (w *walk) findNamespace() (err error) {
	w.check = "namespace"
	key := w.namespaceKey()
	if w.namespace, err = w.view.Get(w.ctx, key); err != nil {
		return err
	}
	if w.namespace == nil {
		return refusal.New(brokerv1.ReasonNamespaceNotFound, key.String(), "does not exist: create it, or correct target.namespace")
	}
	if err := wellFormed(w.namespace, w.namespace.Problems); err != nil {
		return err
	}
	w.pass(w.namespace.Name, "exists")
	return nil
}

func (w *walk) namespaceKey() object.Key {
	return object.Key{Kind: object.KindNamespace, Name: w.req.namespace}
}

// usable refuses a credential that is switched off or malformed.
func usable(o *object.Object) error {
	if o.Disabled {
		return refusal.New(brokerv1.ReasonCredentialDisabled, o.Name,
			"is disabled: to use it again, remove its annotation %s", v1alpha1.AnnotationDisabled)
	}
	return wellFormed(o, o.Problems)
}

func wellFormed(o *object.Object, problems object.Problems) error {
	if len(problems) == 0 {
		return nil
	}
	return refusal.New(brokerv1.ReasonCredentialInvalid, o.Name, "is invalid: %s", o.Describe(problems)).
		Because(&flaws{o, problems})
}

// flawed is wellFormed for one problem that only the Config or another object shows.
func flawed(o *object.Object, field, format string, args ...any) error {
	var problems object.Problems
	problems.Add(field, format, args...)
	return wellFormed(o, problems)
}

// flaws is the cause of a refusal that lies in an object's fields. It lets a
// Report give each its own file and line.
type flaws struct {
	object   *object.Object
	problems object.Problems
}

func (f *flaws) Error() string { return f.object.Describe(f.problems) }

// A detail comes in pieces, so that nothing is formatted unless it is wanted.

func (w *walk) pass(name string, detail ...string) {
	w.note(brokerv1.Outcome_OUTCOME_PASSED, name, detail...)
}

func (w *walk) skip(name string, detail ...string) {
	w.note(brokerv1.Outcome_OUTCOME_SKIPPED, name, detail...)
}

func (w *walk) warn(name string, detail ...string) {
	w.note(brokerv1.Outcome_OUTCOME_WARNING, name, detail...)
}

func (w *walk) note(outcome brokerv1.Outcome, name string, detail ...string) {
	if w.tracing {
		w.steps = append(w.steps, &brokerv1.Step{Check: w.check, Object: name, Outcome: outcome, Detail: strings.Join(detail, "")})
	}
}
