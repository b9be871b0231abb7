package resolver

import (
	"cmp"
	"errors"
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// ErrSession is the cause of a refusal that is due to the awsSession of the caller's grants.
var ErrSession = errors.New("no one awsSession applies")

// narrowSession applies the grants' awsSession to the last link of p, which leaf defines.
//
// It compares only the grants that would each allow the request alone. Of those, one with no
// awsSession wins. Otherwise they must agree, since STS would give the union of their policies.
func (rs *resolution) narrowSession(p *plan.Plan, leaf *object.Object) error {
	if !slices.ContainsFunc(rs.grants, func(o *object.Object) bool { return o.Grant.Session != nil }) {
		return nil
	}
	rs.check = "session"
	isSource := rs.isSource(leaf)
	grants := slices.DeleteFunc(slices.Clone(rs.grants), func(o *object.Object) bool { return !rs.Allows(o.Grant, rs.req.namespace, leaf.Key, isSource) })
	slices.SortFunc(grants, byName)
	if i := slices.IndexFunc(grants, func(o *object.Object) bool { return o.Grant.Session == nil }); i >= 0 {
		rs.skip(grants[i].Name, "has no awsSession, so the session is not narrowed")
		return nil
	}

	var chosen *plan.AWS
	var unfit error
	for _, o := range grants {
		switch link, err := rs.narrowWith(o, p.AWS()); {
		case err != nil:
			unfit = cmp.Or(unfit, err)
		case chosen == nil:
			chosen, p.NarrowedBy = link, o.Name
		case link.Role != nil && (!link.Role.Includes(chosen.Role) || !chosen.Role.Includes(link.Role)):
			return refuseSession(p.NarrowedBy, "and %s give the caller different sessions of %s: let only one allow it, or give both the same spec.awsSession",
				o.Name, leaf.Name)
		}
	}
	switch {
	case chosen == nil:
		// There is no grant left only if leaf became a source during this request.
		return cmp.Or(unfit, refuseSession(leaf.Name, "changed while the request was decided: try again"))
	case chosen.Role == nil:
		rs.warn(p.NarrowedBy, "cannot shorten the life of ", leaf.Name, ", which is not a role")
		p.NarrowedBy = ""
	default:
		rs.pass(p.NarrowedBy, "narrows the session with its awsSession")
	}
	p.Credential = chosen
	return nil
}

// narrowWith returns the link that one grant gives in place of link.
func (rs *resolution) narrowWith(grant *object.Object, link *plan.AWS) (*plan.AWS, error) {
	session := grant.Grant.Session
	switch {
	case link.Role == nil && session.HasPolicy():
		return nil, refuseSession(grant.Name, "has a policy in spec.awsSession, which cannot narrow %s, since that is not a role: use a role", link.Source)
	case link.Role == nil:
		return link, nil
	case link.Role.HasPolicy() && session.HasPolicy():
		return nil, refuseSession(grant.Name,
			"has a policy in spec.awsSession, and %s has its own, so STS would allow what either allows: keep the policy in one place", link.Source)
	}
	role, problems := session.Narrow(link.Role, rs.req.namespace)
	if len(problems) > 0 {
		return nil, refuseSession(grant.Name, "cannot narrow %s: %s", link.Source, grant.Describe(problems))
	}
	narrowed := new(*link)
	if narrowed.Role = role; session.PerNamespace {
		rs.makeOwn(&narrowed.Common)
	}
	return narrowed, nil
}

func refuseSession(name, format string, args ...any) error {
	return refusal.New(brokerv1.ReasonCredentialInvalid, name, format, args...).Because(ErrSession)
}
