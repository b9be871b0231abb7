package report

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Access is one thing that one caller can get for one namespace.
type Access struct {
	Caller    string
	Via       resolver.Access
	Namespace string
	// Source is the Secret or the identity. It is empty for the right to see the status of
	// the credentials in the cloud StatusOf.
	Source   string
	Identity Identity
	StatusOf plan.Cloud
	// Scope is set for an Azure token, and Login for a login.
	Scope, Login string
	// NarrowedBy is the grant whose awsSession applies, if any.
	NarrowedBy string

	// causes are the objects that give it: the credential's parts, and then the grants.
	causes []object.Key
}

// accessKey is who gets which object's token. What the object holds is compared by its fields.
type accessKey struct {
	caller, namespace, source, namedBy, scope, login string
	via                                              resolver.Access
	statusOf                                         plan.Cloud
}

func (a Access) key() accessKey {
	return accessKey{a.Caller, a.Namespace, a.Source, a.Identity.NamedBy, a.Scope, a.Login, a.Via, a.StatusOf}
}

// accessIndex has the rows of one report.
type accessIndex map[accessKey]*Access

func (rp *Report) indexAccess() accessIndex {
	index := make(accessIndex, len(rp.Access))
	for i, row := range rp.Access {
		index[row.key()] = &rp.Access[i]
	}
	return index
}

// includes reports whether there is a row like other, from which no grant takes what other has.
func (index accessIndex) includes(other Access) bool {
	row := index[other.key()]
	return row != nil && (row.NarrowedBy == "" || row.Identity.AWS.Role.Includes(other.Identity.AWS.Role))
}

func keysOf(objects []*object.Object) (keys []object.Key) {
	for _, o := range objects {
		keys = append(keys, o.Key)
	}
	return keys
}

func compareAccess(a, b Access) int {
	return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Via.String(), b.Via.String()), cmp.Compare(a.Source, b.Source),
		cmp.Compare(a.StatusOf, b.StatusOf), cmp.Compare(a.Identity.TenantID, b.Identity.TenantID),
		cmp.Compare(a.Identity.NamedBy, b.Identity.NamedBy), cmp.Compare(a.Login, b.Login), cmp.Compare(a.Scope, b.Scope))
}

func (rp *Report) addAccess(t *inventory.Tenant, callers []*inventory.Caller) {
	var rows []Access
	for _, caller := range callers {
		who := Access{Caller: caller.Name, Via: caller.Access, Namespace: t.Namespace.Key.Name, causes: keysOf(caller.Grants)}
		for _, cloud := range caller.Clouds(rp.resolver.ForStatus()) {
			row := who
			row.StatusOf = cloud
			rows = append(rows, row)
		}
		for p, refused := range rp.inventory.Tokens(t, caller) {
			switch {
			case refused == nil:
				rows = append(rows, rp.rowsOf(who, p)...)
			case errors.Is(refused, resolver.ErrSession):
				rp.warn(rp.input.named[refused.Object], codeSessionRefused, "", "%s", strings.TrimPrefix(refused.Message, refused.Object+" "))
			case caller.Access == resolver.STSEndpoint && refused.Reason == brokerv1.ReasonCredentialInvalid:
				rp.checkAmbiguity(who.Namespace, refused)
			}
		}
	}
	slices.SortFunc(rows, compareAccess)
	rp.Access = append(rp.Access, slices.CompactFunc(rows, func(a, b Access) bool { return compareAccess(a, b) == 0 })...)
}

// rowsOf returns a row for each Entra tenant that the plan's credential may be used in.
func (rp *Report) rowsOf(who Access, p *plan.Plan) (rows []Access) {
	id := p.Identity()
	who.Source, who.NarrowedBy = id.GetSource(), p.NarrowedBy
	v := rp.verdicts[who.Source]
	who.Identity, who.causes = rp.identityOf(v), slices.Concat(keysOf(v.Parts), who.causes)
	switch c := p.Underlying().(type) {
	case *plan.AWS:
		who.Identity.AWS = c // with {namespace} filled in
	case *plan.Azure:
		who.Scope = c.Scope
	}
	if login := p.Login(); login != nil {
		who.Scope, who.Login = "", login.Target.String()
	}
	if secret := rp.input.declared[object.Key{Kind: object.KindSecret, Namespace: who.Namespace, Name: id.GetLastCredential()}]; secret != nil && id.GetShared() {
		who.Identity.NamedBy, who.Identity.SubscriptionID = secret.Key.Name, id.GetSubscriptionId()
		who.causes = slices.Insert(who.causes, 0, secret.Key)
	}
	rows = append(rows, who)
	for _, who.Identity.TenantID = range p.AdditionalTenants {
		rows = append(rows, who)
	}
	return rows
}
