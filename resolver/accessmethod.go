package resolver

import (
	"context"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// accessMethod is how a caller authenticated and which service it called. It decides which grants
// apply. The zero value is a certificate that an administrator issued, and accepts every grant.
type accessMethod struct {
	enrolled, stsEndpoint bool
	// status is set for StatusService, which hands out no token.
	status bool
}

// acceptsGrant reports whether g has the allow fields that this access method requires.
func (m accessMethod) acceptsGrant(g *object.Grant) bool {
	return (!m.enrolled || g.AllowEnrollment) && (!m.stsEndpoint || g.AllowSTSEndpoint) && (!m.status || g.AllowStatus)
}

// covers reports whether g covers req, apart from its caller and its namespace.
func (m accessMethod) covers(g *object.Grant, req *Request) bool {
	switch {
	case !m.acceptsGrant(g):
		return false
	case req.isAzure:
		return !m.stsEndpoint && g.Azure && (req.azure.resource == "" || slices.Contains(g.Resources, req.azure.resource))
	case m.stsEndpoint:
		return g.ListsRole(req.aws.identity)
	}
	return g.CoversAWSIdentity(req.aws.identity)
}

// fix tells the user which fields a grant needs for this access method.
func (m accessMethod) fix() string {
	switch {
	case m.stsEndpoint:
		return "on the STS endpoint, its grant needs spec.allowSTSEndpoint: true, and the role in spec.awsRoleIdentities"
	case m.status && m.enrolled:
		return "for status, an enrolled caller's grant needs spec.allowStatus: true and spec.allowEnrollment: true"
	case m.status:
		return "for status, its grant needs spec.allowStatus: true"
	}
	return "for an enrolled caller, its grant needs spec.allowEnrollment: true"
}

func (r *Resolver) withAccessMethod(m accessMethod) *Resolver {
	restricted := *r
	restricted.accessMethod = m
	return &restricted
}

// ForEnrolled returns a Resolver for callers whose certificate came from enrollment. It ignores
// grants without allowEnrollment.
func (r *Resolver) ForEnrolled() *Resolver {
	return r.withAccessMethod(accessMethod{enrolled: true, stsEndpoint: r.accessMethod.stsEndpoint})
}

// ForSTSEndpoint returns a Resolver for callers of the STS endpoint. It allows only
// the awsRoleIdentities of grants with allowSTSEndpoint, and never a source.
func (r *Resolver) ForSTSEndpoint() *Resolver {
	return r.withAccessMethod(accessMethod{enrolled: r.accessMethod.enrolled, stsEndpoint: true})
}

// ForStatus returns a Resolver that ignores grants without allowStatus. It accepts grants with
// explainOnly, so never hand out the token for one of its plans.
func (r *Resolver) ForStatus() *Resolver {
	m := r.accessMethod
	m.status = true
	return r.withAccessMethod(m)
}

// CheckEnrollment returns nil if a grant with allowEnrollment names caller, a ServiceAccount in
// namespace. A grant that names caller through {namespace} must also cover that namespace. The
// check only looks up indexes, so it is cheap enough to run before a token is verified.
func (r *Resolver) CheckEnrollment(ctx context.Context, caller, namespace string) error {
	rs, err := r.beginFor(ctx, caller, namespace)
	if err != nil {
		return err
	}
	grants, err := rs.view.Find(ctx, object.EnrollmentKey(caller))
	if err == nil && len(grants) == 0 {
		grants, err = rs.findGrants(nil, caller, accessMethod{enrolled: true}.acceptsGrant)
	}
	if err != nil || len(grants) > 0 {
		return err
	}
	return refusal.New(brokerv1.ReasonCallerNotGranted, "",
		"no CallerGrant lets %s enroll: add one that names it and has spec.allowEnrollment: true", caller)
}

// CheckSTSEndpoint returns nil if a grant with allowSTSEndpoint gives caller tokens in namespace.
// The check only looks up indexes, so it is cheap enough to run before a token is verified.
func (r *Resolver) CheckSTSEndpoint(ctx context.Context, caller, namespace string) error {
	rs, err := r.beginFor(ctx, caller, namespace)
	if err == nil {
		_, err = rs.findSTSGrants(caller)
	}
	return err
}

// SelectRole returns the name of the one AWSClusterRoleIdentity for roleARN that admits
// namespace, among those that caller may use on the STS endpoint. A role that is unknown
// and one that is forbidden get the same refusal.
//
// The identity may be disabled or invalid, or change at any time. Resolve it with
// ForSTSEndpoint, and check that the plan has roleARN.
func (r *Resolver) SelectRole(ctx context.Context, caller, namespace, roleARN string) (identityName string, err error) {
	rs, err := r.beginFor(ctx, caller, namespace)
	if err != nil {
		return "", err
	}
	grants, err := rs.findSTSGrants(caller)
	if err != nil {
		return "", err
	}
	if err := rs.findNamespace(); err != nil {
		return "", err
	}
	roles, err := rs.findListedRoles(grants, roleARN)
	switch {
	case err != nil:
		return "", err
	case len(roles) == 0:
		return "", refusal.New(brokerv1.ReasonIdentityNotGranted, "",
			"%s may not assume that role: its AWSClusterRoleIdentity must admit namespace %s, and be in the grant's spec.awsRoleIdentities",
			caller, namespace)
	case len(roles) > 1:
		slices.SortFunc(roles, byName)
		return "", refusal.New(brokerv1.ReasonCredentialInvalid, roles[0].Name,
			"and %s could each be the identity for that role ARN in namespace %s: grant only one there, and correct any that is invalid", roles[1].Name, namespace)
	}
	return roles[0].Key.Name, nil
}

// beginFor starts a resolution that has a caller and a namespace, but no target.
func (r *Resolver) beginFor(ctx context.Context, caller, namespace string) (resolution, error) {
	if !object.IsNamespaceName(namespace) || !isCallerName(caller) {
		return resolution{}, refusal.New(brokerv1.ReasonCallerNotGranted, "", "no CallerGrant can name %.100q in namespace %.64q", caller, namespace)
	}
	view, err := r.reader.View(ctx, false)
	return resolution{Resolver: r, ctx: ctx, view: view, req: &Request{namespace: namespace}}, err
}

func isCallerName(s string) bool {
	return len(s) <= maxObjectName && object.IsPrintable(s) && !strings.Contains(s, object.NamespaceSegment)
}

// findSTSGrants returns at least one grant, or a refusal.
func (rs *resolution) findSTSGrants(caller string) ([]*object.Object, error) {
	endpoint := accessMethod{enrolled: rs.accessMethod.enrolled, stsEndpoint: true}
	grants, err := rs.findGrants(nil, caller, func(g *object.Grant) bool { return !g.ExplainOnly && endpoint.acceptsGrant(g) })
	if err == nil && len(grants) == 0 {
		err = refusal.New(brokerv1.ReasonCallerNotGranted, "",
			"no CallerGrant lets %s have AWS credentials in namespace %s: %s", caller, rs.req.namespace, endpoint.fix())
	}
	return grants, err
}

// findListedRoles returns the grants' roles that may have arn and may admit the namespace. Invalid
// identities are included. Otherwise, breaking a narrow identity would select a broader identity.
func (rs *resolution) findListedRoles(grants []*object.Object, arn string) ([]*object.Object, error) {
	var roles []*object.Object
	for _, key := range slices.Compact([]object.Key{object.RoleKey(arn), object.RoleKey("")}) {
		candidates, err := rs.view.Find(rs.ctx, key)
		if err != nil {
			return nil, err
		}
		for _, role := range candidates {
			listed := slices.ContainsFunc(grants, func(o *object.Object) bool { return o.Grant.ListsRole(role.Key) })
			if listed && !role.CertainlyExcludes(rs.namespace) {
				roles = append(roles, role)
			}
		}
	}
	return roles, nil
}
