package resolver

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// authorize sets rs.grants to the grants that cover the request, or refuses it.
func (rs *resolution) authorize(caller string, acceptExplainOnly bool) error {
	rs.check = "grant"
	if rs.grants = rs.findGrants(caller, rs.givesToken); len(rs.grants) == 0 && acceptExplainOnly {
		rs.grants = rs.findGrants(caller, rs.givesExplanation)
	}
	if len(rs.grants) == 0 {
		return rs.notGranted(caller, acceptExplainOnly)
	}
	if rs.tracing {
		rs.explainGrants(caller)
	}
	return nil
}

// covers reports whether g covers all that req says, apart from its caller and its namespace.
func (r *Resolver) covers(g *object.Grant, req *Request) bool {
	switch {
	case !r.accepts(g) || !r.access.gives(req.cloud) || !r.coversLogin(g, req):
		return false
	case req.cloud == plan.CloudAzure:
		return g.Azure != nil && (req.azure.resource == "" || slices.Contains(g.Resources, req.azure.resource))
	case req.cloud == plan.CloudAWS:
		return req.aws.roleARN != "" || r.Allows(g, req.namespace, req.aws.identity, false)
	}
	return false
}

// isGranted reports whether a grant that covers the request also allows the credential that it leads to.
func (rs *resolution) isGranted(credential object.Key, isSource bool) bool {
	return slices.ContainsFunc(rs.grants, func(o *object.Object) bool { return rs.Allows(o.Grant, rs.req.namespace, credential, isSource) })
}

func (rs *resolution) givesToken(g *object.Grant) bool {
	return (!g.IsExplainOnly() || rs.forStatus) && rs.covers(g, rs.req)
}

func (rs *resolution) givesExplanation(g *object.Grant) bool {
	return g.IsExplainOnly() && rs.covers(g, rs.req)
}

// unrestricted returns a Resolver for which every grant counts.
func (r *Resolver) unrestricted() *Resolver {
	all := r.For(Certificate)
	all.forStatus = false
	return all
}

// notGranted returns the refusal. If a grant covers the request for another way in, the refusal
// names the field that the grant lacks.
func (rs *resolution) notGranted(caller string, acceptExplainOnly bool) error {
	fix := "add one, or run credbroker check to see what the existing ones allow"
	if requirement := rs.requirement(); requirement != "" {
		all := rs.unrestricted()
		others := rs.findGrants(caller, func(g *object.Grant) bool {
			return (acceptExplainOnly || rs.forStatus || !g.IsExplainOnly()) && all.covers(g, rs.req)
		})
		if len(others) > 0 {
			fix = requirement
		}
	}
	return refusal.New(brokerv1.ReasonCallerNotGranted, "",
		"no CallerGrant lets %s have %s in namespace %s: %s", caller, rs.req.describe(), rs.req.namespace, fix)
}

func (rs *resolution) authorizeExplainingOthers(caller string) error {
	rs.check = "grant"
	// Whoever may explain a token may explain the logins that are made from it.
	token := *rs.req
	token.login = nil
	grants := rs.findGrants(caller, func(g *object.Grant) bool {
		return rs.givesExplanation(g) || g.IsExplainOnly() && rs.covers(g, &token)
	})
	if len(grants) == 0 {
		return rs.withRequirement(refusal.New(brokerv1.ReasonCallerNotGranted, "",
			"no CallerGrant lets %s explain for other callers in namespace %s: add one with explainOnly that covers %s",
			caller, rs.req.namespace, rs.req.describe()))
	}
	rs.pass(slices.MinFunc(grants, byName).Name, "lets ", caller, " explain for other callers")
	return nil
}

// withRequirement adds to a refusal which grants count, unless all do.
func (r *Resolver) withRequirement(failure *refusal.Error) *refusal.Error {
	extended := *failure
	if requirement := r.requirement(); requirement != "" {
		extended.Message += "; " + requirement
	}
	return &extended
}

func (rs *resolution) explainGrants(caller string) {
	slices.SortFunc(rs.grants, byName)
	rs.grants = slices.Compact(rs.grants)
	for _, o := range rs.grants {
		if o.Grant.IsExplainOnly() {
			rs.warn(o.Name, "lets ", caller, " explain, but not get the token")
		} else {
			rs.pass(o.Name, "covers ", caller, rs.describeAccesses(o.Grant))
		}
	}
}

// describeAccesses lists the other ways in for which g covers the request. How another caller comes
// in is not known, so the text then also says which of the ways to this target g does not count for.
func (rs *resolution) describeAccesses(g *object.Grant) string {
	var text strings.Builder
	if g.ListsRole(rs.req.aws.identity, rs.req.namespace) {
		text.WriteString("; lists the role (awsRoleIdentities)")
	}
	for _, access := range Accesses() {
		switch rule := access.rule(); {
		case !access.IsServiceAccount():
		case rs.For(access).covers(g, rs.req):
			text.WriteString("; also for " + rule.title)
		case rs.forOther && !access.OwnNamespaceOnly():
			text.WriteString("; not for " + rule.title + ", which needs " + rule.fields)
		}
	}
	return text.String()
}

func byName(a, b *object.Object) int { return strings.Compare(a.Name, b.Name) }
