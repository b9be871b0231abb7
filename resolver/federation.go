package resolver

import (
	"strings"

	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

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
