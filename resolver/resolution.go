package resolver

import (
	"context"
	"fmt"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// resolution is the state of one decision. Explain runs the same code with tracing
// on, so an explanation always matches the decision.
type resolution struct {
	*Resolver
	ctx  context.Context
	view catalog.View
	req  *Request

	// grants and namespace are set by the first two checks.
	grants        []*object.Object // those that cover the request
	namespace     *object.Object   // nil if it does not exist
	namespaceRead bool

	// failure is the error of the first read that failed, during failedCheck. See read.go.
	failure     error
	failedCheck string

	tracing  bool
	forOther bool   // the explanation is of another caller's request
	check    string // the check being made
	steps    []*brokerv1.Step

	// warnings are those of the object being validated, and not those of its sources.
	validating *object.Object
	warnings   []object.Warning
}

func (rs *resolution) resolve(caller string, acceptExplainOnly bool) (*plan.Plan, error) {
	if err := rs.authorize(caller, acceptExplainOnly); err != nil {
		return nil, rs.orFailure(err)
	}
	p, err := rs.chooseCredential()
	if err != nil && refusal.From(err).Reason == brokerv1.ReasonIdentityNotGranted {
		return nil, rs.withRequirement(refusal.From(err))
	}
	return p, err
}

// chooseCredential finds the credential, once the caller is authorized.
func (rs *resolution) chooseCredential() (p *plan.Plan, err error) {
	if err := rs.findNamespace(); err != nil {
		return nil, err
	}
	switch rs.req.cloud {
	case plan.CloudAzure:
		p, err = rs.chooseAzure()
	case plan.CloudAWS:
		p, err = rs.chooseAWS()
	default:
		err = fmt.Errorf("a request for the unknown cloud %q", rs.req.cloud)
	}
	if err == nil && rs.req.login != nil {
		err = rs.addLogin(p)
	}
	if err = rs.orFailure(err); err != nil {
		return nil, err
	}
	p.NamespaceLife = rs.namespace.Life
	return p, nil
}

func (rs *resolution) findNamespace() error {
	rs.check = "namespace"
	if err := rs.readNamespace(); err != nil {
		return err
	}
	if rs.namespace == nil {
		return refusal.New(brokerv1.ReasonNamespaceNotFound, namespaceKey(rs.req.namespace).String(),
			"does not exist: create it, or correct target.namespace")
	}
	if err := checkUsable(rs.namespace); err != nil {
		return err
	}
	rs.pass(rs.namespace.Name, "exists")
	return nil
}

func namespaceKey(name string) object.Key { return object.Key{Kind: object.KindNamespace, Name: name} }

// checkUsable refuses an object that is disabled or invalid.
func checkUsable(o *object.Object) error {
	if o.Disabled {
		return refusal.New(brokerv1.ReasonCredentialDisabled, o.Name,
			"is disabled: to use it again, remove its %s", o.DisabledBy)
	}
	return checkValid(o, o.Problems)
}

func checkValid(o *object.Object, problems object.Problems) error {
	if problems.MayEnd() { // A client must not drop its token because certificates wait for their turn.
		return refuseFields(brokerv1.ReasonRateLimited, o, "cannot be used yet", problems)
	}
	return refuseFields(brokerv1.ReasonCredentialInvalid, o, "is invalid", problems)
}

// refuseFields returns nil if there is no problem.
func refuseFields(reason brokerv1.Reason, o *object.Object, verdict string, problems object.Problems) error {
	if len(problems) == 0 {
		return nil
	}
	return refusal.New(reason, o.Name, "%s: %s", verdict, o.Describe(problems)).Because(&fieldErrors{o, problems})
}

// invalidField refuses an object for one field that conflicts with the Config or with
// another object.
func invalidField(o *object.Object, field, format string, args ...any) error {
	var problems object.Problems
	problems.Add(field, format, args...)
	return checkValid(o, problems)
}

// fieldErrors is the cause of a refusal that is due to an object's fields. It lets a
// report give each field its own file and line.
type fieldErrors struct {
	object   *object.Object
	problems object.Problems
}

func (f *fieldErrors) Error() string { return f.object.Describe(f.problems) }

// A step's detail is passed in pieces, so that nothing is formatted unless tracing is on.

func (rs *resolution) pass(name string, detail ...string) {
	rs.addStep(brokerv1.Outcome_OUTCOME_PASSED, name, detail...)
}

func (rs *resolution) skip(name string, detail ...string) {
	rs.addStep(brokerv1.Outcome_OUTCOME_SKIPPED, name, detail...)
}

// warn adds a warning that only Explain shows.
func (rs *resolution) warn(name string, detail ...string) {
	rs.addStep(brokerv1.Outcome_OUTCOME_WARNING, name, detail...)
}

// warnOfObject adds a warning that a Verdict has too, under code.
func (rs *resolution) warnOfObject(o *object.Object, code string, detail ...string) {
	rs.warn(o.Name, detail...)
	if rs.validating == o {
		rs.warnings = append(rs.warnings, object.Warning{Code: code, Message: strings.Join(detail, "")})
	}
}

func (rs *resolution) addStep(outcome brokerv1.Outcome, name string, detail ...string) {
	if rs.tracing && rs.failure == nil {
		rs.steps = append(rs.steps, &brokerv1.Step{Check: rs.check, Object: name, Outcome: outcome, Detail: strings.Join(detail, "")})
	}
}
