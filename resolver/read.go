package resolver

import (
	"cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// A decision's first failed read is its result, so no check has to tell an error from absence.
// From then on get and find return nothing, no step is recorded, and orFailure puts that error in
// place of whatever the remaining checks conclude.

// get returns nil for an object that does not exist.
func (rs *resolution) get(key object.Key) *object.Object {
	if rs.failure != nil {
		return nil
	}
	o, err := rs.view.Get(rs.ctx, key)
	rs.note(err)
	return o
}

// find returns a slice that is shared.
func (rs *resolution) find(q object.Query) []*object.Object {
	if rs.failure != nil {
		return nil
	}
	found, err := rs.view.Find(rs.ctx, q)
	rs.note(err)
	return found
}

func (rs *resolution) note(err error) {
	if err != nil && rs.failure == nil {
		rs.failure, rs.failedCheck = err, rs.check
	}
}

// isSource reports whether roles can be assumed with o, which may be of any kind. Whoever holds a
// source can assume every role behind it, whichever namespaces those roles admit. It is true if that
// cannot be read.
func (rs *resolution) isSource(o *object.Object) bool {
	switch {
	case o.Key.Kind != v1alpha1.KindAWSClusterRoleIdentity:
		return o.Key.Kind == v1alpha1.KindAWSClusterControllerIdentity || o.Key.Kind == v1alpha1.KindAWSClusterStaticIdentity
	case o.JumpRole.IsSet(): // A consistent read can be ahead of the view.
		return true
	}
	isSource, err := rs.view.IsSource(rs.ctx, o.Key)
	rs.note(err)
	return isSource || err != nil
}

// readNamespace reads the request's namespace once, so that every check sees the same labels.
func (rs *resolution) readNamespace() (err error) {
	if !rs.namespaceRead {
		rs.namespace, err = rs.view.Get(rs.ctx, namespaceKey(rs.req.namespace))
		rs.namespaceRead = err == nil
	}
	return err
}

// readLabels sets rs.namespace, unless the namespace does not exist or is not watched. Neither case
// is a failure, because a caller without a grant must not learn of it.
func (rs *resolution) readLabels() { rs.note(unlessNotWatched(rs.readNamespace())) }

func unlessNotWatched(err error) error {
	if err != nil && refusal.From(err).Reason == brokerv1.ReasonNamespaceNotFound {
		return nil
	}
	return err
}

// orFailure returns the error of the read that failed, or else err.
func (rs *resolution) orFailure(err error) error { return cmp.Or(rs.failure, err) }
