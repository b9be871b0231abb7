package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/plan"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/internal/object"
)

// maxOwnerSteps bounds the walk up to a resource group, and so ends any cycle.
const maxOwnerSteps = 8

// chooseAzure goes down the levels. The first that applies decides, for better or
// worse: a level moves on only if it certainly has nothing to say.
func (w *walk) chooseAzure() (*plan.Plan, error) {
	req := &w.req.azure

	w.check = "resource credential"
	if req.credentialFrom != "" {
		return w.useNamedSecret(req.credentialFrom, brokerv1.Level_LEVEL_RESOURCE, "the resource's credential-from")
	}
	w.skip("", "the resource has no credential-from")

	// The group may be gone by now, or be another one of the same name.
	if req.deleting && req.lastCredential != "" {
		w.check = "last credential"
		return w.useNamedSecret(req.lastCredential, brokerv1.Level_LEVEL_LAST_USED, "the last credential of the resource being deleted")
	}

	w.check = "resource group credential"
	group, err := w.findAnnotatedGroup()
	if err != nil {
		return nil, err
	}
	if group != nil {
		return w.useNamedSecret(group.Owner.CredentialFrom, brokerv1.Level_LEVEL_RESOURCE_GROUP, "the credential-from of "+group.Name)
	}

	w.check = "namespace credential"
	key := secretKey(w.req.namespace, namespaceSecretName)
	o, err := w.view.Get(w.ctx, key)
	if err != nil {
		return nil, err
	}
	if o != nil {
		return w.useSecret(o, brokerv1.Level_LEVEL_NAMESPACE)
	}
	if w.tracing {
		w.skip(key.String(), "does not exist")
	}

	w.check = "global credential"
	return w.useGlobalSecret(key)
}

// findAnnotatedGroup returns the resource group above the request's owner if it
// names a Secret, and nil if the level does not apply.
func (w *walk) findAnnotatedGroup() (*object.Object, error) {
	ref := w.req.azure.owner
	if ref == nil {
		w.skip("", "the request has no owner")
		return nil, nil
	}
	for range maxOwnerSteps {
		o, err := w.findOwner(ref)
		switch {
		case o == nil:
			return nil, err
		case o.Owner.CredentialFrom != "":
			return o, nil
		case o.Owner.IsGroup:
			w.skip(o.Name, "has no credential-from")
			return nil, nil
		case o.Owner.Next == nil:
			w.skip(o.Name, "belongs to no resource group")
			return nil, nil
		}
		ref = o.Owner.Next
		w.pass(o.Name, "is owned by ", ref.Kind.Kind, " ", ref.Name)
	}
	return nil, refusal.New(brokerv1.ReasonCredentialInvalid, w.req.azure.owner.Key(w.req.namespace).String(),
		"reaches no resource group in %d steps: look for a cycle in its ownerReferences", maxOwnerSteps)
}

// findOwner returns nil and no error only for an owner that may be absent.
func (w *walk) findOwner(ref *object.OwnerRef) (*object.Object, error) {
	key := ref.Key(w.req.namespace)
	if !slices.Contains(w.ownerKinds, ref.Kind) {
		return nil, refusal.New(brokerv1.ReasonCredentialInvalid, key.String(),
			"is an owner of a kind that the broker does not read: add %s to --azure-owner-kinds", ref.Kind)
	}
	o, err := w.view.Get(w.ctx, key)
	switch {
	case err != nil:
		return nil, err
	case o == nil && w.req.azure.deleting:
		w.skip(key.String(), "is gone, and the resource being deleted recorded no credential")
		return nil, nil
	case o == nil:
		return nil, refusal.New(brokerv1.ReasonOwnerNotFound, key.String(), "does not exist: create it, or correct the resource's owner")
	}
	if err := wellFormed(o, o.Problems); err != nil {
		return nil, err
	}
	return o, nil
}

func (w *walk) useNamedSecret(name string, level brokerv1.Level, namedBy string) (*plan.Plan, error) {
	key := secretKey(w.req.namespace, name)
	o, err := w.view.Get(w.ctx, key)
	if err != nil {
		return nil, err
	}
	if o == nil {
		return nil, refusal.New(brokerv1.ReasonCredentialNotFound, key.String(), "does not exist, and is %s: create it, or name another", namedBy)
	}
	return w.useSecret(o, level)
}

func (w *walk) useGlobalSecret(namespaceSecret object.Key) (*plan.Plan, error) {
	if last := w.req.azure.lastCredential; last != "" {
		return nil, refusal.New(brokerv1.ReasonCredentialNotFound, namespaceSecret.String(),
			"does not exist, and a resource that last used Secret %q never falls back to the global credential: restore that Secret, or name one with credential-from", last)
	}
	o, err := w.view.Get(w.ctx, w.globalSecret)
	if err != nil {
		return nil, err
	}
	if o == nil || isBlankGlobal(o) {
		return nil, refusal.New(brokerv1.ReasonCredentialNotFound, namespaceSecret.String(),
			"does not exist, and there is no global credential in %s: create one of them, or name a Secret with credential-from", w.globalSecret)
	}
	return w.useSecret(o, brokerv1.Level_LEVEL_GLOBAL)
}

// isBlankGlobal reports whether the global Secret holds settings but no credential.
func isBlankGlobal(o *object.Object) bool {
	c, _ := o.Secret.AsGlobalCredential()
	return len(o.Problems) == 0 && c.SubscriptionID == ""
}
