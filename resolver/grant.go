package resolver

import (
	"slices"
	"strconv"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// extraPermissions is the union of allowGlobal, allowIdentities and allowSources over the grants
// that cover a request. A request needs at most one of the three, so the union never allows a
// request that no single grant allows.
type extraPermissions struct {
	global     bool     // the global Azure credential
	identities []string // AzureSharedIdentity names, or "*"
	source     bool     // the AWS identity asked for, even if it is a source

	// scopeAsGranted says that a grant spells the scope as the request does.
	scopeAsGranted bool
}

// grantBufferSize is how many matching grants fit on the stack. More than that cause an allocation.
const grantBufferSize = 4

func (rs *resolution) authorize(caller string, acceptExplainOnly bool) error {
	rs.check = "grant"
	var space [grantBufferSize]*object.Object
	grants, err := rs.findGrants(space[:0], caller, rs.givesToken)
	if err == nil && len(grants) == 0 && acceptExplainOnly {
		grants, err = rs.findGrants(grants, caller, rs.givesExplanation)
	}
	if err != nil {
		return err
	}
	if len(grants) == 0 {
		return rs.notGranted(caller, acceptExplainOnly)
	}
	for _, o := range grants {
		rs.permissions.add(o.Grant, rs.req)
	}
	rs.permissions.source = rs.permissions.source && !rs.accessMethod.stsEndpoint
	if rs.tracing {
		rs.explainGrants(caller, grants)
	}
	return nil
}

func (p *extraPermissions) add(g *object.Grant, req *Request) {
	if !req.isAzure {
		p.source = p.source || g.AllowsSource(req.aws.identity)
		return
	}
	p.global = p.global || g.AllowGlobal
	p.identities = append(p.identities, g.AllowIdentities...)
	p.scopeAsGranted = p.scopeAsGranted || slices.Contains(g.Scopes, req.azure.scope)
}

func (rs *resolution) givesToken(g *object.Grant) bool {
	return (!g.ExplainOnly || rs.accessMethod.status) && rs.accessMethod.covers(g, rs.req)
}

func (rs *resolution) givesExplanation(g *object.Grant) bool {
	return g.ExplainOnly && rs.accessMethod.covers(g, rs.req)
}

// notGranted returns the refusal. If a grant covers the request for another access method, the
// refusal names the field that the grant lacks.
func (rs *resolution) notGranted(caller string, acceptExplainOnly bool) error {
	fix := "add one, or run credbroker check to see what the existing ones allow"
	if rs.accessMethod != (accessMethod{}) {
		others, err := rs.findGrants(nil, caller, func(g *object.Grant) bool {
			return (acceptExplainOnly || rs.accessMethod.status || !g.ExplainOnly) && accessMethod{}.covers(g, rs.req)
		})
		if err != nil {
			return err
		}
		if len(others) > 0 {
			fix = rs.accessMethod.fix()
		}
	}
	return refusal.New(brokerv1.ReasonCallerNotGranted, "",
		"no CallerGrant lets %s have %s in namespace %s: %s", caller, rs.req.describe(), rs.req.namespace, fix)
}

func (rs *resolution) authorizeExplainingOthers(caller string) error {
	rs.check = "grant"
	grants, err := rs.findGrants(nil, caller, rs.givesExplanation)
	if err != nil {
		return err
	}
	if len(grants) == 0 {
		fields := "explainOnly"
		if rs.accessMethod.enrolled {
			fields += " and allowEnrollment"
		}
		return refusal.New(brokerv1.ReasonCallerNotGranted, "",
			"no CallerGrant lets %s explain for other callers in namespace %s: add one with %s that covers %s",
			caller, rs.req.namespace, fields, rs.req.describe())
	}
	rs.pass(slices.MinFunc(grants, byName).Name, "lets ", caller, " explain for other callers")
	return nil
}

func (r *Request) describe() string {
	switch {
	case !r.isAzure:
		return "the AWS credentials of " + r.aws.identity.String()
	case r.azure.resource == "":
		return "Azure tokens"
	}
	return "Azure tokens for scope " + strconv.Quote(r.azure.scope)
}

func (rs *resolution) explainGrants(caller string, grants []*object.Object) {
	slices.SortFunc(grants, byName)
	for _, o := range slices.Compact(grants) {
		if o.Grant.ExplainOnly {
			rs.warn(o.Name, "lets ", caller, " explain, but not get the token")
		} else {
			rs.pass(o.Name, "covers ", caller, rs.describeAccessMethods(o.Grant))
		}
	}
}

// describeAccessMethods lists the access methods for which g covers the request. Another caller's
// access method is not known, so the text then also says if g lacks allowEnrollment.
func (rs *resolution) describeAccessMethods(g *object.Grant) string {
	var text string
	if !rs.req.isAzure && g.ListsRole(rs.req.aws.identity) {
		text += "; lists the role (awsRoleIdentities)"
	}
	if g.AllowEnrollment {
		text += "; also when enrolled (allowEnrollment)"
	} else if rs.forOther {
		text += "; not when enrolled (no allowEnrollment)"
	}
	if (accessMethod{stsEndpoint: true}).covers(g, rs.req) {
		text += "; also on the STS endpoint (allowSTSEndpoint)"
	}
	return text
}

func byName(a, b *object.Object) int { return strings.Compare(a.Name, b.Name) }
