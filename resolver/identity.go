package resolver

import (
	"strings"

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
func (rs *resolution) getSecretOf(identity *object.Object) (*object.Object, error) {
	o, err := rs.follow(identity, "spec.secretRef", rs.SecretOf(identity), "create it, or correct the reference")
	if err != nil {
		return nil, err
	}
	return o, checkUsable(o)
}

// follow returns the object that a field of o names, or refuses o if there is none.
func (rs *resolution) follow(o *object.Object, field string, key object.Key, fix string) (*object.Object, error) {
	if named := rs.get(key); named != nil {
		return named, nil
	}
	var problems object.Problems
	problems.Add(field, "means %s, which does not exist: %s", key, fix)
	return nil, refuseFields(brokerv1.ReasonCredentialNotFound, o, "cannot be used", problems)
}

// checkServiceAccount guards the broker's right to request tokens, for both
// clouds. Without it, whoever can write a Secret could act as any workload in that
// namespace, or as the broker.
func (rs *resolution) checkServiceAccount(o *object.Object, field string, f *plan.Federation) error {
	if f.Namespace == rs.config.BrokerNamespace {
		return invalidField(o, field, "means ServiceAccount %s, but no token is requested in the broker's own namespace: use another namespace", f.ServiceAccount)
	}
	if allowed := rs.config.FederationServiceAccounts; !listsOrAll(allowed, f.ServiceAccount) {
		return invalidField(o, field, "means ServiceAccount %s, which is not in --federation-service-accounts (%s): name one that is, or have it added",
			f.ServiceAccount, strings.Join(allowed, ","))
	}
	return nil
}
