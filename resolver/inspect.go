package resolver

import (
	"cmp"
	"context"
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Inspector answers the inventory's questions about one view, with the code that decides requests.
// Never hand out the token for one of its plans.
type Inspector struct{ base resolution }

// Inspect returns an Inspector, for one goroutine.
func (r *Resolver) Inspect(ctx context.Context, view catalog.View) *Inspector {
	return &Inspector{resolution{Resolver: r, ctx: ctx, view: view}}
}

func (in *Inspector) begin(namespace string) *resolution {
	rs := in.base
	rs.req = &Request{namespace: namespace}
	return &rs
}

// GrantOfEverything allows every credential in every namespace. No Reader has it.
var GrantOfEverything = &object.Object{Grant: &object.Grant{CallerGrantSpec: v1alpha1.CallerGrantSpec{
	Azure: &v1alpha1.AzureGrant{AllowGlobal: true, AllowIdentities: []string{"*"}},
	AWS:   &v1alpha1.AWSGrant{AllowSources: []string{"*"}},
}}}

// Resolve is r.Resolve, in the Inspector's view.
func (in *Inspector) Resolve(r *Resolver, caller string, req *Request) (*plan.Plan, error) {
	rs := in.base
	rs.Resolver, rs.req = r, req
	return rs.resolve(caller, false)
}

// Choose is Resolve for a caller that may have everything.
func (in *Inspector) Choose(req *Request) (*plan.Plan, error) {
	rs := in.base
	rs.req, rs.grants = req, []*object.Object{GrantOfEverything}
	return rs.chooseCredential()
}

// GrantsIn returns the grants that count for caller in a namespace.
func (in *Inspector) GrantsIn(caller, namespace string) ([]*object.Object, error) {
	rs := in.begin(namespace)
	grants := rs.findGrants(caller, rs.accepts)
	return grants, rs.failure
}

// StatusGrants returns the grants that show status to caller by its own name, and not through {namespace}.
func (in *Inspector) StatusGrants(caller string) ([]*object.Object, error) {
	if caller == "" || !isCallerName(caller) {
		return nil, in.NoStatusFor(caller, "")
	}
	grants, err := in.base.view.Find(in.base.ctx, object.StatusGrants(caller))
	return slices.DeleteFunc(slices.Clone(grants), func(o *object.Object) bool { return !in.base.accepts(o.Grant) }), err
}

// StatusNamespace returns a Namespace, even a disabled one, if caller may see its status.
func (in *Inspector) StatusNamespace(caller, name string) (*object.Object, error) {
	if !object.IsNamespaceName(name) {
		return nil, invalid("namespace", "is %.64q, which cannot name a namespace", name)
	}
	if grants, err := in.GrantsIn(caller, name); len(grants) == 0 {
		return nil, cmp.Or(err, in.NoStatusFor(caller, " in namespace "+name))
	}
	rs := in.begin(name)
	if err := rs.findNamespace(); rs.namespace == nil {
		return nil, err
	}
	return rs.namespace, nil
}

// NoStatusFor refuses a caller that has no grant for status. where ends the sentence.
func (in *Inspector) NoStatusFor(caller, where string) error {
	return refusal.New(brokerv1.ReasonCallerNotGranted, "", "no CallerGrant lets %s see status%s: %s", caller, where, in.base.requirement())
}

// Allows reports whether one of the grants allows a credential in a namespace, or with "" in some namespace.
func (in *Inspector) Allows(grants []*object.Object, namespace string, credential *object.Object) bool {
	rs := in.begin(namespace)
	rs.grants = grants
	return rs.isGranted(credential.Key, in.IsSource(credential))
}

// IsSource reports whether roles can be assumed with o. It is true if that cannot be read.
func (in *Inspector) IsSource(o *object.Object) bool { return in.begin("").isSource(o) }

// CredentialsIn returns a namespace's identities, and its Secrets for which IsAzureCredential is
// true, apart from the global Secret.
func (in *Inspector) CredentialsIn(namespace string) ([]*object.Object, error) {
	rs := in.begin(namespace)
	found := slices.Concat(rs.find(object.CredentialsIn(object.KindSecret, namespace)), rs.find(object.CredentialsIn(v1alpha1.KindAWSServiceAccountIdentity, namespace)))
	if secret := rs.get(secretKey(namespace, namespaceSecretName)); secret != nil && !secret.Secret.HasAzureIDs() {
		found = append(found, secret)
	}
	return slices.DeleteFunc(found, func(o *object.Object) bool { return o.Key == rs.globalSecret }), rs.failure
}

// IsAzureCredential guesses whether o is a Secret that holds one, since only a request can name a Secret for certain.
func (r *Resolver) IsAzureCredential(o *object.Object) bool {
	if o.Key == r.globalSecret {
		return !isBlankGlobal(o)
	}
	return o.Secret != nil && (o.Key.Name == namespaceSecretName || o.Secret.HasAzureIDs())
}

// GlobalSecret returns the key of the global credential.
func (r *Resolver) GlobalSecret() object.Key { return r.globalSecret }

// SecretOf returns the Secret that an identity or a resource group names, or the zero Key.
func (r *Resolver) SecretOf(o *object.Object) (key object.Key) {
	switch {
	case o.Identity != nil:
		key = o.Identity.Secret
	case o.AzureIdentity != nil:
		key = o.AzureIdentity.Secret
	case o.Owner != nil:
		key = secretKey(o.Key.Namespace, o.Owner.CredentialFrom)
	}
	if key.Name == "" {
		return object.Key{}
	}
	return secretKey(cmp.Or(key.Namespace, r.config.BrokerNamespace), key.Name)
}

// partsOf returns o and then what it is built on, as far as that can be read.
func (in *Inspector) partsOf(o *object.Object) (parts []*object.Object) {
	for o != nil && len(parts) <= maxLinks && !slices.Contains(parts, o) {
		parts = append(parts, o)
		next, isRole := o.Source()
		if !isRole {
			next = in.base.SecretOf(o)
		}
		if o = nil; next.Name != "" {
			o, _ = in.base.view.Get(in.base.ctx, next) // Validate returns the error.
		}
	}
	return parts
}

// Admissions returns sets of namespaces. A namespace can use a credential only if it is in every set.
func (in *Inspector) Admissions(credential *object.Object) (sets []*object.Namespaces) {
	if credential.Key.Namespace != "" && credential.Key != in.base.globalSecret {
		return append(sets, object.ListedNamespaces(credential.Key.Namespace))
	}
	for _, o := range in.partsOf(credential) {
		if set, _ := o.Admitted(); set != nil && (o == credential || len(o.Problems) == 0) {
			sets = append(sets, set)
		}
	}
	return sets
}
