package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// maxOwnerSteps bounds the search through owners for a resource group, and so ends any cycle.
const maxOwnerSteps = 8

// chooseAzure tries the levels from the narrowest to the broadest. The first that
// applies decides, even if its credential is invalid.
func (rs *resolution) chooseAzure() (*plan.Plan, error) {
	req := &rs.req.azure
	if req.clientID != "" {
		return rs.selectClient()
	}

	rs.check = "resource credential"
	if req.credentialFrom != "" {
		return rs.useNamedSecret(req.credentialFrom, brokerv1.Level_LEVEL_RESOURCE, "the resource's credential-from")
	}
	rs.skip("", "the resource has no credential-from")

	// The group may be gone by now, or be another one of the same name.
	if req.deleting && req.lastCredential != "" {
		rs.check = "last credential"
		return rs.useNamedSecret(req.lastCredential, brokerv1.Level_LEVEL_LAST_USED, "the last credential of the resource being deleted")
	}

	rs.check = "resource group credential"
	group, err := rs.findAnnotatedGroup()
	if err != nil {
		return nil, err
	}
	if group != nil {
		return rs.useNamedSecret(group.Owner.CredentialFrom, brokerv1.Level_LEVEL_RESOURCE_GROUP, "the credential-from of "+group.Name)
	}

	rs.check = "namespace credential"
	key := secretKey(rs.req.namespace, namespaceSecretName)
	if o := rs.get(key); o != nil {
		return rs.useSecret(o, brokerv1.Level_LEVEL_NAMESPACE)
	}
	if rs.tracing {
		rs.skip(key.String(), "does not exist")
	}

	rs.check = "global credential"
	return rs.useGlobalSecret(key)
}

// findAnnotatedGroup returns the resource group above the request's owner if it
// names a Secret, and nil if the level does not apply.
func (rs *resolution) findAnnotatedGroup() (*object.Object, error) {
	ref := rs.req.azure.owner
	if ref == nil {
		rs.skip("", "the request has no owner")
		return nil, nil
	}
	for range maxOwnerSteps {
		o, err := rs.findOwner(ref)
		switch {
		case o == nil:
			return nil, err
		case o.Owner.CredentialFrom != "":
			return o, nil
		case o.Owner.IsGroup:
			rs.skip(o.Name, "has no credential-from")
			return nil, nil
		case o.Owner.Next == nil:
			rs.skip(o.Name, "belongs to no resource group")
			return nil, nil
		}
		ref = o.Owner.Next
		rs.pass(o.Name, "is owned by ", ref.Kind.Kind, " ", ref.Name)
	}
	return nil, refusal.New(brokerv1.ReasonCredentialInvalid, rs.req.azure.owner.Key(rs.req.namespace).String(),
		"reaches no resource group in %d steps: look for a cycle in its ownerReferences", maxOwnerSteps)
}

// findOwner returns nil and no error only for an owner that may be absent.
func (rs *resolution) findOwner(ref *object.OwnerRef) (*object.Object, error) {
	key := ref.Key(rs.req.namespace)
	if !slices.Contains(rs.ownerKinds, ref.Kind) {
		return nil, refusal.New(brokerv1.ReasonCredentialInvalid, key.String(),
			"is an owner of a kind that the broker does not read: add %s to --azure-owner-kinds", ref.Kind)
	}
	o := rs.get(key)
	switch {
	case o == nil && rs.req.azure.deleting:
		rs.skip(key.String(), "is gone, and the resource being deleted recorded no credential")
		return nil, nil
	case o == nil:
		return nil, refusal.New(brokerv1.ReasonOwnerNotFound, key.String(), "does not exist: create it, or correct the resource's owner")
	}
	if err := checkUsable(o); err != nil {
		return nil, err
	}
	return o, nil
}

func (rs *resolution) useNamedSecret(name string, level brokerv1.Level, namedBy string) (*plan.Plan, error) {
	key := secretKey(rs.req.namespace, name)
	o := rs.get(key)
	if o == nil {
		return nil, refusal.New(brokerv1.ReasonCredentialNotFound, key.String(), "does not exist, and is %s: create it, or name another", namedBy)
	}
	return rs.useSecret(o, level)
}

func (rs *resolution) useGlobalSecret(namespaceSecret object.Key) (*plan.Plan, error) {
	if last := rs.req.azure.lastCredential; last != "" {
		return nil, refusal.New(brokerv1.ReasonCredentialNotFound, namespaceSecret.String(),
			"does not exist, and a resource that last used Secret %q never falls back to the global credential: restore that Secret, or name one with credential-from", last)
	}
	o := rs.get(rs.globalSecret)
	if o == nil || isBlankGlobal(o) {
		return nil, refusal.New(brokerv1.ReasonCredentialNotFound, namespaceSecret.String(),
			"does not exist, and there is no global credential in %s: create one of them, or name a Secret with credential-from", rs.globalSecret)
	}
	return rs.useSecret(o, brokerv1.Level_LEVEL_GLOBAL)
}

// isBlankGlobal reports whether the global Secret holds settings but no credential.
func isBlankGlobal(o *object.Object) bool {
	c, _ := o.Secret.AsGlobalIDs()
	return len(o.Problems) == 0 && c.SubscriptionID == ""
}
