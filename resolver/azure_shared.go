package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// findSharedIdentity returns the AzureSharedIdentity that a tenant's Secret names, if the request
// may use that identity. The grant is checked first, so that a caller cannot learn which other
// identities exist.
func (rs *resolution) findSharedIdentity(secret *object.Object, name string) (*object.Object, error) {
	rs.pass(secret.Name, "names the shared identity ", name)
	rs.check = "shared identity"
	if !listsOrAll(rs.permissions.identities, name) {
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
	o, err := rs.view.Get(rs.ctx, sharedIdentityKey(name))
	if err == nil && o == nil {
		err = missingReference(secret, object.KeySharedIdentity, sharedIdentityKey(name), "create it, or name another")
	}
	return o, err
}

// validateReference checks, without a request, a Secret that names an identity.
func (rs *resolution) validateReference(secret *object.Object, name string) error {
	rs.check = "shared identity"
	o, err := rs.getSharedIdentity(secret, name)
	if err != nil {
		return err
	}
	namespace, err := rs.view.Get(rs.ctx, namespaceKey(secret.Key.Namespace))
	if err == nil && len(o.Problems) == 0 && !o.AzureIdentity.Allowed.Has(secret.Key.Namespace, namespace) {
		rs.warnOfObject(secret, codeNotAdmitted, "names ", o.Name, ", which does not admit its namespace: add it to spec.allowedNamespaces")
	}
	return err
}

// readSharedIdentity makes the checks of an identity that do not depend on the request.
// It returns a new credential, which has no subscription.
func (rs *resolution) readSharedIdentity(o *object.Object) (*object.AzureSecret, *plan.Federation, error) {
	if err := checkUsable(o); err != nil {
		return nil, nil, err
	}
	id := o.AzureIdentity
	c, federation := object.AzureSecret{Method: brokerv1.Method_METHOD_WORKLOAD_IDENTITY}, rs.ownFederation
	if id.Secret != (object.Key{}) {
		secret, err := rs.getSecretOf(o, id.Secret)
		if err != nil {
			return nil, nil, err
		}
		material, problems := secret.Secret.AsSharedIdentitySecret()
		if err := checkValid(secret, problems); err != nil {
			return nil, nil, err
		}
		rs.pass(secret.Name, "holds the credential of ", o.Name)
		rs.warnOfExpiry(secret, material)
		c, federation = *material, nil
	}
	c.TenantID, c.ClientID, c.AdditionalTenants = id.TenantID, id.ClientID, id.AdditionalTenants
	return &c, federation, nil
}

// checkNotSharedIdentity refuses a tenant's Secret that relies on the broker's own
// identity and has a shared identity's client ID, which would bypass that identity's
// checks. A disabled or invalid identity counts too.
func (rs *resolution) checkNotSharedIdentity(secret *object.Object, clientID string) error {
	same, err := rs.view.Find(rs.ctx, object.ClientIDKey(clientID))
	if err != nil {
		return err
	}
	if len(same) > 0 {
		return invalidField(secret, object.KeyClientID, "is an AzureSharedIdentity's: name that identity in %s instead", object.KeySharedIdentity)
	}
	unreadable, err := rs.view.Find(rs.ctx, object.ClientIDKey(""))
	if err != nil || len(unreadable) == 0 {
		return err
	}
	return invalidField(slices.MinFunc(unreadable, byName), "spec.clientID",
		"must be a GUID, to tell it from those of tenants that share the broker's identity: correct it")
}
