package inventory

import (
	"cmp"
	"iter"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Tenant is a namespace, with the objects that apply to it.
type Tenant struct {
	Namespace *object.Object
	// Grants cover it.
	Grants []*object.Object
	// Credentials are its own, and the identities whose every link admits it. They may be invalid.
	Credentials []*object.Object
}

// Tenants returns every namespace, sorted.
func (inv *Inventory) Tenants() (tenants []*Tenant, err error) {
	objects, err := inv.view.List(inv.ctx, "")
	if err = cmp.Or(err, inv.coverAll()); err != nil {
		return nil, err
	}
	tenantOf := map[*object.Object]*Tenant{}
	for _, namespace := range inv.candidates {
		tenantOf[namespace] = &Tenant{Namespace: namespace}
		tenants = append(tenants, tenantOf[namespace])
	}
	for o := range inv.each(objects) {
		switch {
		case o.Grant != nil:
			for namespace := range inv.index().Common(&o.Grant.Namespaces) {
				tenantOf[namespace].Grants = append(tenantOf[namespace].Grants, o)
			}
		case o.Identity != nil, o.AzureIdentity != nil, inv.resolver.IsAzureCredential(o) && o.Key != inv.resolver.GlobalSecret():
			for namespace := range inv.index().Common(inv.Admissions(o)...) {
				tenantOf[namespace].Credentials = append(tenantOf[namespace].Credentials, o)
			}
		}
	}
	return tenants, inv.ctx.Err()
}

// Caller is a caller, with one way in which it can call.
type Caller struct {
	Name   string
	Access resolver.Access
	// Grants name it, cover the tenant, and count for that way of calling.
	Grants []*object.Object
}

// Callers returns those that a grant names for a tenant.
func (inv *Inventory) Callers(t *Tenant) (callers []*Caller) {
	type key struct {
		name   string
		access resolver.Access
	}
	found := map[key]*Caller{}
	for _, o := range t.Grants {
		for _, pattern := range o.Grant.Callers {
			name := strings.Replace(pattern, object.NamespaceSegment, t.Namespace.Key.Name, 1)
			for _, access := range resolver.Accesses() {
				k := key{name, access}
				if !access.Accepts(o.Grant) || found[k] == nil && !inv.canCall(name, access, t.Namespace.Key.Name) {
					continue
				}
				if found[k] == nil {
					found[k] = &Caller{Name: name, Access: access}
					callers = append(callers, found[k])
				}
				found[k].Grants = append(found[k].Grants, o)
			}
		}
	}
	return callers
}

// serviceAccountCaller matches the names that ServiceAccounts have, in any trust domain. Its group
// is the namespace.
var serviceAccountCaller = regexp.MustCompile(`^spiffe://[^/]+/ns/([^/]+)/sa/[^/]+$`)

// canCall reports whether a listener can give a caller its name.
func (inv *Inventory) canCall(caller string, access resolver.Access, namespace string) bool {
	if !access.IsServiceAccount() {
		return strings.HasPrefix(caller, "local:") == (access == resolver.Socket)
	}
	own := serviceAccountCaller.FindStringSubmatch(caller)
	return own != nil && (own[1] == namespace || !access.OwnNamespaceOnly()) && inv.resolver.For(access).CheckCaller(inv.ctx, caller, own[1]) == nil
}

// Clouds returns those in which c's grants give it something, by the rules of r.
func (c *Caller) Clouds(r *resolver.Resolver) (clouds []plan.Cloud) {
	for _, o := range c.Grants {
		clouds = append(clouds, r.For(c.Access).Clouds(o.Grant)...)
	}
	return clouds
}

// Tokens yields the answer to each request of a caller that could succeed for a tenant.
func (inv *Inventory) Tokens(t *Tenant, c *Caller) iter.Seq2[*plan.Plan, *refusal.Error] {
	return func(yield func(*plan.Plan, *refusal.Error) bool) {
		variants := c.optionsIn(t.Namespace.Key.Name)
		r := inv.resolver.For(c.Access)
		for o := range inv.each(append(slices.Clip(t.Credentials), nil)) {
			for _, options := range variants {
				req, ok := inv.requestFor(t.Namespace.Key.Name, c, o, options)
				if !ok {
					continue
				}
				var refused *refusal.Error
				p, err := inv.Resolve(r, c.Name, &req)
				if err != nil {
					refused = refusal.From(err)
				}
				if !yield(p, refused) {
					return
				}
			}
		}
	}
}

// optionsIn returns nil, for the usual token, and the options for each scope and login in c's grants.
func (c *Caller) optionsIn(namespace string) []*brokerv1.TokenOptions {
	all, scopes, logins := []*brokerv1.TokenOptions{nil}, map[string]bool{}, map[plan.LoginName]bool{}
	for _, o := range c.Grants {
		for _, resource := range o.Grant.Resources {
			if !scopes[resource] {
				scopes[resource] = true
				all = append(all, &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{Scopes: []string{resource + object.DefaultScopeSuffix}}})
			}
		}
		for _, login := range o.Grant.LoginsIn(namespace) {
			if !logins[login] && !c.Access.OwnNamespaceOnly() { // An endpoint's wire cannot ask for one.
				logins[login] = true
				all = append(all, &brokerv1.TokenOptions{Login: login.Options()})
			}
		}
	}
	return all
}

// requestFor returns the request with which c would ask for o, or for the default Azure credential if o is nil.
func (inv *Inventory) requestFor(namespace string, c *Caller, o *object.Object, options *brokerv1.TokenOptions) (req resolver.Request, ok bool) {
	var err error
	switch isAWS := o != nil && o.Identity != nil; {
	case isAWS && options.GetAzure() != nil:
		return req, false
	case !c.Access.OwnNamespaceOnly() && (o == nil || o.AzureIdentity == nil):
		req, err = inv.resolver.Parse(targetOf(namespace, o), options)
	case o == nil || !c.Access.OwnNamespaceOnly():
		return req, false
	case isAWS && o.Identity.Role != nil:
		req, err = inv.resolver.ParseRole(namespace, o.Identity.Role.ARN)
	default:
		azure := inv.Validate(o, "").Azure
		if azure == nil {
			return req, false
		}
		req, err = inv.resolver.ParseClient(namespace, path.Base(c.Name), azure.ClientID, options)
	}
	return req, err == nil
}
