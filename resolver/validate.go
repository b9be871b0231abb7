package resolver

import (
	"cmp"
	"errors"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Verdict is the result of the checks of an object that do not depend on a caller.
type Verdict struct {
	// Refusal is nil if the object is valid. If it is due to fields, Faulty is the object that has them.
	Refusal  *refusal.Error
	Faulty   *object.Object
	Problems object.Problems
	Warnings []object.Warning

	// Parts are the object, and then the sources and the Secret that it is built on.
	Parts []*object.Object
	// IsSource is false if that cannot be read.
	IsSource bool
	Expiry   Expiry

	// Common is as in a plan. An invalid credential may lack a part of it.
	plan.Common
	// One of Azure and AWS is set for a valid credential. Azure may be a reference to a shared identity.
	Azure *object.AzureSecret
	AWS   *plan.AWS
}

// Validate checks an object of any kind. With a namespace, it also checks that the namespace is
// usable, and fills in {namespace}. It does not check that the object admits the namespace.
func (in *Inspector) Validate(o *object.Object, namespace string) Verdict {
	rs, apart := in.begin(namespace), in.begin("")
	v := Verdict{Parts: in.partsOf(o), IsSource: apart.isSource(o) && apart.failure == nil, Common: commonOf(o)}
	rs.validating = o
	var closed error
	if namespace != "" {
		closed = rs.findNamespace()
	}
	if rs.namespace == nil {
		rs.req = nil
	}
	err := cmp.Or(closed, rs.orFailure(rs.validate(o, &v)))
	if err != nil {
		v.Refusal = refusal.From(err)
	}
	if cause, ok := errors.AsType[*fieldErrors](err); ok {
		v.Faulty, v.Problems = cause.object, cause.problems
	}
	v.Warnings, v.Expiry = rs.warnings, expiryOf(v.Parts, v.Azure)
	return v
}

func (rs *resolution) validate(o *object.Object, v *Verdict) (err error) {
	switch {
	case o.Identity != nil:
		v.Method = o.Identity.Method
		req := rs.req
		rs.req = nil // so that no link has to admit the namespace
		chain, err := rs.followSources([]*object.Object{o})
		if rs.req = req; err != nil {
			return err
		}
		if v.AWS, err = rs.planChain(chain); err == nil {
			v.Common = v.AWS.Common
		}
		return err
	case o.AzureIdentity != nil:
		v.Azure, v.Common, err = rs.readSharedIdentity(o)
		return err
	case rs.IsAzureCredential(o):
		if v.Azure, v.Common, err = rs.readAzureSecret(o); err == nil && v.Azure.IsReference() {
			return rs.validateReference(o, v.Azure)
		}
		return err
	case o.Grant != nil:
		return rs.validateGrant(o)
	case o.Key.Kind == v1alpha1.KindCallerGrant, o.Key.Kind == object.KindNamespace:
		return checkUsable(o)
	case o.Owner != nil && o.Owner.CredentialFrom != "" && len(o.Problems) == 0:
		return rs.validateGroup(o)
	}
	return checkValid(o, o.Problems)
}

// validateGrant finds a name that allows nothing. Requests still use the rest of the grant.
func (rs *resolution) validateGrant(o *object.Object) error {
	var problems object.Problems
	o.Grant.References(func(field string, key object.Key) {
		if rs.get(key) == nil {
			problems.Add(field, "means %s, which does not exist: create it, or remove the name", key)
		}
	})
	return refuseFields(brokerv1.ReasonCredentialNotFound, o, "applies only in part", problems)
}

func (rs *resolution) validateGroup(group *object.Object) error {
	o, err := rs.follow(group, "metadata.annotations", rs.SecretOf(group), "create it, or correct credential-from")
	if err == nil {
		_, _, err = rs.readAzureSecret(o)
	}
	return err
}
