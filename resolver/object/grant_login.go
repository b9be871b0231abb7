package object

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// maxLogins bounds each list of logins, since a request is compared with every entry.
const maxLogins = 256

// LoginsIn returns the logins that the grant allows for a namespace.
func (g *Grant) LoginsIn(namespace string) (logins []plan.LoginName) {
	for _, login := range g.logins {
		logins = append(logins, loginFor(login, namespace))
	}
	return logins
}

// AllowsLogin reports whether login is among LoginsIn.
func (g *Grant) AllowsLogin(login plan.LoginName, namespace string) bool {
	return slices.ContainsFunc(g.logins, func(allowed plan.LoginName) bool { return loginFor(allowed, namespace) == login })
}

func loginFor(login plan.LoginName, namespace string) plan.LoginName {
	return plan.LoginName{Service: login.Service, Name: strings.ReplaceAll(login.Name, NamespaceSegment, namespace)}
}

func parseLogins(o *Object, g *Grant, field string, service plan.Service, names []string) {
	if len(names) > maxLogins {
		o.Problems.Add(field, "has %d entries, and the limit is %d: use %s, or a second grant", len(names), maxLogins, NamespaceSegment)
	}
	for i, name := range names {
		switch target, err := (plan.LoginName{Service: service, Name: withSampleNamespace(name)}).Parse(); {
		case err != nil:
			o.Problems.Add(strict.ItemPath(field, i), "%v"+placeholderHint, err)
		case target.Cloud == plan.CloudAzure && !g.Covers(target.Cloud):
			o.warn(CodeNoEffect, strict.ItemPath(field, i), needsAzure)
		case target.Cloud == plan.CloudAWS && !g.Covers(target.Cloud):
			o.warn(CodeNoEffect, strict.ItemPath(field, i), needsRoles)
		}
		g.logins = append(g.logins, plan.LoginName{Service: service, Name: name})
	}
}
