package object

import (
	"iter"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// maxLogins bounds each list of logins, since a request is compared with every entry.
const maxLogins = 256

// LoginsIn yields the logins that the grant allows for a namespace.
func (g *Grant) LoginsIn(namespace string) iter.Seq[plan.LoginName] {
	return func(yield func(plan.LoginName) bool) {
		for _, login := range g.Logins {
			if login.Name = strings.ReplaceAll(login.Name, NamespaceSegment, namespace); !yield(login) {
				return
			}
		}
	}
}

// AllowsLogin reports whether login is among LoginsIn.
func (g *Grant) AllowsLogin(login plan.LoginName, namespace string) bool {
	for allowed := range g.LoginsIn(namespace) {
		if allowed == login {
			return true
		}
	}
	return false
}

func parseLogins(o *Object, spec *v1alpha1.CallerGrantSpec, g *Grant) {
	add := func(field string, service plan.Service, names []string) {
		if len(names) > maxLogins {
			o.Problems.Add(field, "has %d entries, and the limit is %d: use %s, or a second grant", len(names), maxLogins, NamespaceSegment)
		}
		for i, name := range names {
			switch target, err := (plan.LoginName{Service: service, Name: withSampleNamespace(name)}).Parse(); {
			case err != nil:
				o.Problems.Add(strict.ItemPath(field, i), "%v"+placeholderHint, err)
			case target.Cloud == plan.CloudAzure && !g.Azure:
				o.warn(CodeNoEffect, strict.ItemPath(field, i), `allows nothing by itself: add "azure: {}"`)
			case target.Cloud == plan.CloudAWS && !g.AWS && len(g.AWSRoleIdentities) == 0:
				o.warn(CodeNoEffect, strict.ItemPath(field, i), "allows nothing by itself: list the roles in spec.awsRoleIdentities")
			}
			g.Logins = append(g.Logins, plan.LoginName{Service: service, Name: name})
		}
	}
	if logins := spec.Logins; logins != nil {
		add("spec.logins.registries", plan.Registry, logins.Registries)
		add("spec.logins.clusters", plan.Cluster, logins.Clusters)
		add("spec.logins.databases", plan.Database, logins.Databases)
	}
	switch g.LoginsOnly = spec.LoginsOnly != nil && *spec.LoginsOnly; {
	case g.LoginsOnly && len(g.Logins) == 0:
		o.warn(CodeNoEffect, "spec.loginsOnly", "leaves the grant nothing to give: list the logins in spec.logins")
	case g.LoginsOnly && (g.AllowSTSEndpoint || g.AllowEntraEndpoint):
		o.warn(CodeNoEffect, "spec.loginsOnly", "leaves the STS and Entra endpoints nothing to give: use a second grant for them")
	}
}
