package resolver

import (
	"slices"
	"strconv"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/internal/object"
)

// rights is what the grants that cover a request allow beyond it. A request needs
// at most one of these, so one grant does cover the whole of it.
type rights struct {
	grant  *object.Object // the first by name, or nil if none covers the request
	global bool           // the global Azure credential
	source bool           // the AWS identity asked for, even if it is a source
}

func (w *walk) authorize(caller string, mayOnlyExplain bool) (err error) {
	w.check = "grant"
	if w.rights, err = w.rightsOf(caller, false); err != nil {
		return err
	}
	if w.rights.grant != nil {
		w.pass(w.rights.grant.Name, "covers ", caller)
		return nil
	}
	if mayOnlyExplain {
		if w.rights, err = w.rightsOf(caller, true); err != nil {
			return err
		}
		if w.rights.grant != nil {
			w.warn(w.rights.grant.Name, "lets ", caller, " explain, but not get the token")
			return nil
		}
	}
	return refusal.New(brokerv1.ReasonCallerNotGranted, "",
		"no CallerGrant lets %s have %s in namespace %s: add one, or run credbroker check to see what the existing ones allow",
		caller, w.req.wants(), w.req.namespace)
}

func (w *walk) mayExplainOthers(caller string) error {
	w.check = "grant"
	own, err := w.rightsOf(caller, true)
	if err != nil {
		return err
	}
	if own.grant == nil {
		return refusal.New(brokerv1.ReasonCallerNotGranted, "",
			"no CallerGrant lets %s explain for other callers in namespace %s: add one with explainOnly that covers %s",
			caller, w.req.namespace, w.req.wants())
	}
	w.pass(own.grant.Name, "lets ", caller, " explain for other callers")
	return nil
}

func (r *Request) wants() string {
	switch {
	case !r.isAzure:
		return "AWS credentials"
	case r.azure.resource == "":
		return "Azure tokens"
	}
	return "Azure tokens for scope " + strconv.Quote(r.azure.scope)
}

// rightsOf gathers caller's grants of one sort that cover the request.
func (w *walk) rightsOf(caller string, explainOnly bool) (rights, error) {
	var found rights
	for pattern := range object.CallerPatterns(caller, w.req.namespace) {
		for _, listed := range [...]string{w.req.namespace, ""} {
			grants, err := w.view.Grants(w.ctx, object.GrantKey(pattern, listed))
			if err != nil {
				return rights{}, err
			}
			for _, o := range grants {
				if o.Grant.ExplainOnly != explainOnly {
					continue
				}
				if ok, err := w.covers(o.Grant, listed != ""); err != nil {
					return rights{}, err
				} else if ok {
					found.add(o, w.req)
				}
			}
		}
	}
	return found, nil
}

func (r *rights) add(o *object.Object, req *Request) {
	if r.grant == nil || o.Name < r.grant.Name {
		r.grant = o
	}
	r.global = r.global || o.Grant.AllowGlobal
	r.source = r.source || !req.isAzure && o.Grant.AllowsSource(req.aws.identity)
}

func (w *walk) covers(g *object.Grant, listsNamespace bool) (bool, error) {
	cloud := g.AWS
	if resource := w.req.azure.resource; w.req.isAzure {
		cloud = g.Azure && (resource == "" || slices.Contains(g.Resources, resource))
	}
	if !cloud || listsNamespace {
		return cloud, nil
	}
	if g.Namespaces.NeedsLabels() && w.namespace == nil {
		var err error
		// That a namespace is not watched is no business of a caller without a grant.
		if w.namespace, err = w.view.Get(w.ctx, w.namespaceKey()); err != nil &&
			refusal.From(err).Reason != brokerv1.ReasonNamespaceNotFound {
			return false, err
		}
	}
	return g.Namespaces.Has(w.req.namespace, w.namespace), nil
}
