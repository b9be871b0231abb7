package resolver

import (
	"context"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/plan"
)

// ForEnrolled is For(Enrolled).
func (r *Resolver) ForEnrolled() *Resolver { return r.For(Enrolled) }

// ForSTSEndpoint is For(STSEndpoint).
func (r *Resolver) ForSTSEndpoint() *Resolver { return r.For(STSEndpoint) }

// CheckEnrollment is CheckCaller for Enrolled.
func (r *Resolver) CheckEnrollment(ctx context.Context, caller, namespace string) error {
	return r.For(Enrolled).CheckCaller(ctx, caller, namespace)
}

// CheckSTSEndpoint is CheckCaller for STSEndpoint.
func (r *Resolver) CheckSTSEndpoint(ctx context.Context, caller, namespace string) error {
	return r.For(STSEndpoint).CheckCaller(ctx, caller, namespace)
}

// SelectRole returns the name of the identity that a request from ParseRole selects.
func (r *Resolver) SelectRole(ctx context.Context, caller, namespace, roleARN string) (string, error) {
	req, err := r.ParseRole(namespace, plan.RoleARN{Text: roleARN})
	if err != nil {
		return "", err
	}
	view, err := r.reader.View(ctx, false)
	if err != nil {
		return "", err
	}
	rs := resolution{Resolver: r.For(STSEndpoint), ctx: ctx, view: view, req: &req}
	if err := rs.authorize(caller, false); err != nil {
		return "", err
	}
	if err := rs.findNamespace(); err != nil {
		return "", err
	}
	role, err := rs.selectRole()
	if err != nil {
		return "", err
	}
	return role.Key.Name, nil
}

// Explain is Trace, with its result in parts.
func (r *Resolver) Explain(ctx context.Context, caller, asCaller string, req *Request) ([]*brokerv1.Step, *plan.Plan, error) {
	e, err := r.Trace(ctx, caller, asCaller, req)
	if err != nil {
		return nil, nil, err
	}
	if e.Refusal != nil {
		return e.Steps, nil, e.Refusal
	}
	return e.Steps, e.Plan, nil
}
