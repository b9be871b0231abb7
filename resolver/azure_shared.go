package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// findSharedIdentity returns the AzureSharedIdentity that a tenant's Secret stands for, if the request
// may use that identity. The grant is checked first, so that a caller cannot learn which other
// identities exist.
func (rs *resolution) findSharedIdentity(secret *object.Object, c *object.AzureSecret) (*object.Object, error) {
	if c.ByClientID {
		rs.pass(secret.Name, "stands for the shared identity with client ID ", c.ClientID)
		rs.check = "shared identity"
		o, err := rs.selectSharedIdentity(c.ClientID)
		if o == nil && err == nil {
			err = rs.noSuchClient()
		}
		return o, err
	}
	name := c.SharedIdentity
	rs.pass(secret.Name, "names the shared identity ", name)
	rs.check = "shared identity"
	if !rs.isGranted(sharedIdentityKey(name), false) {
		return nil, refusal.New(brokerv1.ReasonIdentityNotGranted, sharedIdentityKey(name).String(),
			"is named by %s, and the caller's grant does not allow it: list it in azure.allowIdentities", secret.Name)
	}
	o, err := rs.getSharedIdentity(secret, name)
	if err != nil {
		return nil, err
	}
	if err := checkUsable(o); err != nil {
		return nil, err
	}
	return o, rs.checkAdmits(o, &o.AzureIdentity.Allowed)
}

func sharedIdentityKey(name string) object.Key {
	return object.Key{Kind: v1alpha1.KindAzureSharedIdentity, Name: name}
}

func (rs *resolution) getSharedIdentity(secret *object.Object, name string) (*object.Object, error) {
	return rs.follow(secret, object.KeySharedIdentity, sharedIdentityKey(name), "create it, or name another")
}

// identitiesOf returns the AzureSharedIdentity objects that a Secret may stand for: at least one, or an error.
func (rs *resolution) identitiesOf(secret *object.Object, c *object.AzureSecret) ([]*object.Object, error) {
	if !c.ByClientID {
		o, err := rs.getSharedIdentity(secret, c.SharedIdentity)
		return []*object.Object{o}, err
	}
	if same := rs.find(object.IdentitiesWithClientID(c.ClientID)); len(same) > 0 {
		return same, nil
	}
	return nil, invalidField(secret, object.KeyClientID, "is no AzureSharedIdentity's, which the tenant adfs needs: create one, or give the real tenant")
}

// validateReference checks, without a request, a Secret that stands for an identity.
func (rs *resolution) validateReference(secret *object.Object, c *object.AzureSecret) error {
	rs.check = "shared identity"
	identities, err := rs.identitiesOf(secret, c)
	if err != nil {
		return err
	}
	namespace := rs.get(namespaceKey(secret.Key.Namespace))
	mayAdmit := func(o *object.Object) bool {
		return len(o.Problems) > 0 || o.AzureIdentity.Allowed.Has(secret.Key.Namespace, namespace)
	}
	if !slices.ContainsFunc(identities, mayAdmit) {
		return refusal.New(brokerv1.ReasonNamespaceNotAllowed, secret.Name, "names %s, which does not admit its namespace: add it to spec.allowedNamespaces", identities[0].Name)
	}
	return nil
}

// useSharedIdentity completes p with an identity that the request may use.
func (rs *resolution) useSharedIdentity(o *object.Object, p *plan.Plan) (*plan.Plan, error) {
	c, common, err := rs.readSharedIdentity(o)
	if err != nil {
		return nil, err
	}
	rs.passAzure(o, c)
	p.Shared = true
	return rs.planAzure(p, o, c, common)
}

// readSharedIdentity makes the checks of an identity that do not depend on the request.
// It returns a new credential, which has no subscription.
func (rs *resolution) readSharedIdentity(o *object.Object) (*object.AzureSecret, plan.Common, error) {
	common := commonOf(o)
	if err := checkUsable(o); err != nil {
		return nil, common, err
	}
	id := o.AzureIdentity
	c, federation := object.AzureSecret{Method: brokerv1.Method_METHOD_WORKLOAD_IDENTITY}, rs.ownFederation
	if id.Secret != (object.Key{}) {
		secret, err := rs.getSecretOf(o)
		if err != nil {
			return nil, common, err
		}
		dependOn(&common, secret.Life, secret.Revision)
		material, problems := secret.Secret.AsSharedIdentitySecret(rs.ctx)
		if err := checkValid(secret, problems); err != nil {
			return nil, common, err
		}
		rs.pass(secret.Name, "holds the credential of ", o.Name)
		rs.warnOfExpiry(secret, material)
		c, federation = *material, nil
	}
	c.TenantID, c.ClientID, c.AdditionalTenants = id.TenantID, id.ClientID, id.AdditionalTenants
	common.Method, common.Federation = c.Method, federation
	return &c, common, nil
}

// checkNotSharedIdentity refuses a tenant's Secret that relies on the broker's own
// identity and has a shared identity's client ID, which would bypass that identity's
// checks. A disabled or invalid identity counts too.
func (rs *resolution) checkNotSharedIdentity(secret *object.Object, clientID string) error {
	if len(rs.find(object.IdentitiesWithClientID(clientID))) > 0 {
		return invalidField(secret, object.KeyClientID, "is an AzureSharedIdentity's: name that identity in %s instead", object.KeySharedIdentity)
	}
	unreadable := rs.find(object.IdentitiesWithClientID(""))
	if len(unreadable) == 0 {
		return nil
	}
	return invalidField(slices.MinFunc(unreadable, byName), "spec.clientID",
		"must be a GUID, to tell it from those of tenants that share the broker's identity: correct it")
}
