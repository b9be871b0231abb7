package inventory

import (
	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// targetOf returns the target that names a Secret or an AWS identity. For nil, it is the target of
// the namespace's default Azure credential. No target names any other object.
func targetOf(namespace string, o *object.Object) *brokerv1.Target {
	azure := &brokerv1.AzureTarget{}
	switch {
	case o == nil:
	case o.Secret != nil:
		azure.CredentialFrom = new(o.Key.Name)
	case o.Identity == nil:
		return nil
	default:
		ref := &brokerv1.IdentityRef{Kind: o.Key.Kind, Name: o.Key.Name}
		return &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{IdentityRef: ref}}}
	}
	return &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Azure{Azure: azure}}
}

// DefaultAzure returns the plan for a resource that names no credential, whatever the grants allow.
func (inv *Inventory) DefaultAzure(namespace string) (*plan.Plan, error) {
	req, err := inv.resolver.Parse(targetOf(namespace, nil), nil)
	if err != nil {
		return nil, err
	}
	return inv.Choose(&req)
}

// sourceFor returns the credential that the caller gets for a target, or "".
func (inv *Inventory) sourceFor(target *brokerv1.Target) string {
	req, err := inv.resolver.Parse(target, nil)
	if err != nil {
		return ""
	}
	p, err := inv.Resolve(inv.resolver, inv.caller, &req)
	if err != nil {
		return ""
	}
	return p.Base().Source
}

func (inv *Inventory) findProbe(o *object.Object) *brokerv1.Target {
	if o.AzureIdentity != nil || o.Key == inv.resolver.GlobalSecret() {
		return inv.azureProbes()[o.Name]
	}
	if o.Key.Namespace != "" { // It is valid and granted there.
		return targetOf(o.Key.Namespace, o)
	}
	for namespace := range inv.users(o) {
		if target := targetOf(namespace.Key.Name, o); inv.sourceFor(target) == o.Name {
			return target
		}
	}
	return nil
}

// azureProbes finds targets for the shared Azure credentials, which a target reaches only through
// a Secret, or through the lack of one.
func (inv *Inventory) azureProbes() map[string]*brokerv1.Target {
	if inv.probes != nil {
		return inv.probes
	}
	inv.probes = map[string]*brokerv1.Target{}
	for namespace := range inv.Namespaces() {
		if !inv.covers(namespace) {
			continue
		}
		own, _ := inv.CredentialsIn(namespace) // Credentials reports the error.
		for _, o := range append(own, nil) {
			target := targetOf(namespace, o)
			if source := inv.sourceFor(target); inv.probes[source] == nil {
				inv.probes[source] = target
			}
		}
	}
	return inv.probes
}
