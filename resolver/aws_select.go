package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// ParseRole returns a request for a role by its ARN, as STS's clients ask. Of the
// AWSClusterRoleIdentity objects that the grants allow, exactly one must have that ARN and admit
// the namespace. A role that is unknown and one that is forbidden get the same refusal.
func (r *Resolver) ParseRole(namespace string, arn plan.RoleARN) (Request, error) {
	if arn.Text == "" {
		return Request{}, invalid("RoleArn", "is empty")
	}
	req, err := r.Parse(&brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{}}}, nil)
	req.aws = awsRequest{roleARN: arn.Text, named: true}
	return req, err
}

// selectRole counts invalid identities too. Otherwise, breaking a narrow identity would select a
// broader one.
func (rs *resolution) selectRole() (*object.Object, error) {
	var roles []*object.Object
	for _, arn := range [...]string{rs.req.aws.roleARN, ""} {
		for _, role := range rs.find(object.RolesWithARN(arn)) {
			if rs.isGranted(role.Key, false) && !role.CertainlyExcludes(rs.namespace) {
				roles = append(roles, role)
			}
		}
	}
	switch len(roles) {
	case 0:
		return nil, rs.noSuchRole()
	case 1:
		return roles[0], nil
	}
	slices.SortFunc(roles, byName)
	return nil, refusal.New(brokerv1.ReasonCredentialInvalid, roles[0].Name,
		"and %s could each be the identity for that role ARN in namespace %s: grant only one there, and correct any that is invalid",
		roles[1].Name, rs.req.namespace)
}

// chainExcludes reports whether a link, usable or not, is known not to admit the namespace.
func (rs *resolution) chainExcludes(link *object.Object) bool {
	for range maxLinks {
		if link.CertainlyExcludes(rs.namespace) {
			return true
		}
		source, ok := link.Source()
		if !ok {
			break
		}
		if link, _ = rs.view.Get(rs.ctx, source); link == nil { // The request is refused either way.
			break
		}
	}
	return false
}

func (rs *resolution) noSuchRole() error {
	return refusal.New(brokerv1.ReasonIdentityNotGranted, "",
		"the caller may not assume that role: its AWSClusterRoleIdentity, and each source of it, must admit namespace %s", rs.req.namespace)
}
