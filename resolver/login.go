package resolver

import (
	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// azureLoginScopes are the same in every cloud. A registry gets a token that is good for nothing else.
var azureLoginScopes = map[plan.Service]string{
	plan.Registry: "https://containerregistry.azure.net/.default",
	plan.Cluster:  "6dae42f8-4368-4678-94ff-3960e28e3630/.default",
}

// parseLogin adds options.login to a request whose target has been parsed.
func (r *Resolver) parseLogin(req *Request, options *brokerv1.TokenOptions) error {
	name := plan.LoginNameOf(options.GetLogin())
	if name.Service == "" {
		return invalid("options.login", "names nothing: set registry, cluster or database")
	}
	// The name is not quoted, since a URL with a password is a likely mistake.
	field, azure := "options.login."+string(name.Service), options.GetAzure()
	target, err := name.Parse()
	switch {
	case err != nil:
		return invalid(field, "%v", err)
	case target.Cloud != "" && target.Cloud != req.cloud:
		return invalid(field, "is in another cloud than the target: set target.%s", target.Cloud)
	case target.Domain != "" && target.Domain != r.config.AzureCloud.registryDomain:
		return invalid(field, "is no registry of the broker's Azure cloud, %s: use a broker with another --azure-cloud", r.config.AzureCloud.name)
	case len(azure.GetScopes()) > 0 || azure.GetClaims() != "" || azure.GetEnableCae():
		return invalid("options.azure", "can have only tenant_id beside options.login: remove the rest")
	}
	// The grant's logins allow the scope, so the request names no resource.
	req.login, req.azure.scope = &target, azureLoginScopes[name.Service]
	return nil
}

// coversLogin reports whether g gives the request's login or, if it asks for none, the token itself.
// Status hands out neither.
func (r *Resolver) coversLogin(g *object.Grant, req *Request) bool {
	if req.login == nil {
		return !g.IsLoginsOnly() || r.forStatus
	}
	return g.AllowsLogin(req.login.LoginName, req.namespace)
}

// addLogin puts the request's login behind the credential of p.
func (rs *resolution) addLogin(p *plan.Plan) error {
	rs.check = "login"
	target, source := rs.req.login, p.Base().Source
	if c := p.AWS(); c != nil && target.Region != "" && c.Partition() != "" && c.Partition() != plan.PartitionOf(target.Region) {
		return refusal.New(brokerv1.ReasonInvalidRequest, source, "is in partition %s, and %s in %s: use an identity in that partition",
			c.Partition(), target, plan.PartitionOf(target.Region))
	}
	p.Credential = &plan.Login{Common: *p.Base(), Target: *target, Parent: p.Credential}
	rs.pass(source, "logs in to ", string(target.Service), " ", target.Name)
	return nil
}
