package resolver

import (
	"cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// commonOf starts the credential that o defines.
func commonOf(o *object.Object) plan.Common {
	return plan.Common{Source: o.Name, ConcurrencyKey: o.Name, SourceLife: o.Life, Life: o.Life, Revision: o.Revision}
}

// dependOn makes c's Life and Revision change with those of something behind it.
func dependOn(c *plan.Common, life, revision uint64) {
	const spread = 1099511628211 // a large prime, so that two changes do not cancel out
	c.Life, c.Revision = c.Life*spread+life, c.Revision*spread+revision
}

// makeOwn marks c's token as one that only the request's namespace gets.
func (rs *resolution) makeOwn(c *plan.Common) {
	c.ConcurrencyKey, c.NamespaceLife = rs.req.namespace, rs.namespace.Life
}

// checkAdmits applies an identity's allowedNamespaces, in either cloud. Its refusal does
// not name the namespaces that are admitted, because the caller may be a tenant.
func (rs *resolution) checkAdmits(identity *object.Object, allowed *object.Namespaces) error {
	if !allowed.Has(rs.req.namespace, rs.namespace) {
		return refusal.New(brokerv1.ReasonNamespaceNotAllowed, identity.Name,
			"does not admit namespace %s: add it to spec.allowedNamespaces", rs.req.namespace)
	}
	rs.pass(identity.Name, "admits namespace ", rs.req.namespace)
	return nil
}

// getSecretOf returns the Secret in an identity's secretRef, if it is usable.
func (rs *resolution) getSecretOf(identity *object.Object, key object.Key) (*object.Object, error) {
	key.Namespace = cmp.Or(key.Namespace, rs.config.BrokerNamespace)
	o, err := rs.view.Get(rs.ctx, key)
	if err != nil {
		return nil, err
	}
	if o == nil {
		return nil, missingReference(identity, "spec.secretRef", key, "create it, or correct the reference")
	}
	return o, checkUsable(o)
}

// missingReference refuses an object that refers to a missing object.
func missingReference(o *object.Object, field string, missing object.Key, fix string) error {
	var problems object.Problems
	problems.Add(field, "means %s, which does not exist: %s", missing, fix)
	return refusal.New(brokerv1.ReasonCredentialNotFound, o.Name, "cannot be used: %s", o.Describe(problems)).
		Because(&fieldErrors{o, problems})
}
