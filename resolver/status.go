package resolver

import (
	"context"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
)

// Status says whether a grant or an identity is valid and usable.
type Status struct {
	Kind, Namespace, Name string
	// Version and Generation are the resourceVersion and generation that were validated.
	Version    string
	Generation int64
	// Reason and Message are empty if it works.
	Reason  brokerv1.Reason
	Message string
}

// Statuses validates every grant and identity that can be read, CAPA's included,
// and watches every object.
func (w *Watch) Statuses(ctx context.Context) ([]Status, error) {
	view, err := w.view(ctx, false)
	if err != nil {
		return nil, err
	}
	var statuses []Status
	for _, kind := range w.resolver.kinds.Resources() {
		objects, err := view.List(ctx, kind.Kind)
		if err != nil {
			continue // The Reader logs it, and the other kinds can still be validated.
		}
		for _, o := range objects {
			status := Status{Kind: o.Key.Kind, Namespace: o.Key.Namespace, Name: o.Key.Name, Version: o.Version, Generation: o.Generation}
			rs := resolution{Resolver: w.resolver, ctx: ctx, view: view}
			if err := rs.validate(o); err != nil {
				failure := refusal.From(err)
				status.Reason, status.Message = failure.Reason, failure.Message
			}
			statuses = append(statuses, status)
		}
	}
	return statuses, nil
}

// validate makes the checks of an object that do not depend on a request.
func (rs *resolution) validate(o *object.Object) error {
	switch {
	case o.Identity != nil:
		chain, err := rs.followSources([]*object.Object{o})
		if err == nil {
			_, err = rs.planChain(chain)
		}
		return err
	case o.Secret != nil && rs.isAzureCredential(o):
		c, _, err := rs.readAzureSecret(o)
		if err == nil && c.IsReference() {
			err = rs.validateReference(o, c)
		}
		return err
	case o.AzureIdentity != nil:
		_, _, err := rs.readSharedIdentity(o)
		return err
	case o.Key.Kind == v1alpha1.KindCallerGrant, o.Key.Kind == object.KindNamespace:
		return checkUsable(o)
	}
	return checkValid(o, o.Problems)
}

// isAzureCredential guesses, since only a request can name a Secret for certain.
func (rs *resolution) isAzureCredential(o *object.Object) bool {
	if o.Key == rs.globalSecret {
		return !isBlankGlobal(o)
	}
	return o.Key.Name == namespaceSecretName || o.Secret.HasAzureIDs()
}
