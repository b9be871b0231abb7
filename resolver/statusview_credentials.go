package resolver

import (
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/statusview"
	"github.com/credbroker/credbroker/resolver/object"
)

// listed is a credential with its object. The object is nil if the credential cannot be read.
type listed struct {
	statusview.Credential
	object *object.Object
}

func newListed(namespace, source string, o *object.Object) listed {
	position := statusview.Position{Namespace: namespace, Source: source}
	return listed{statusview.Credential{Position: position}, o}
}

func (c listed) withError(err error) listed {
	if err != nil {
		failure := refusal.From(err)
		c.Reason, c.Message = failure.Reason, failure.Message
	}
	return c
}

func (v *statusView) Credentials(cursor statusview.Position) iter.Seq[statusview.Credential] {
	return func(yield func(statusview.Credential) bool) {
		first, _ := slices.BinarySearch(v.candidates, cursor.Namespace)
		if cursor.Namespace == "" && !v.yieldShared(cursor.Source, yield) {
			return
		}
		for _, namespace := range v.candidates[first:] {
			if namespace != cursor.Namespace {
				cursor.Source = ""
			}
			if !v.yieldOwn(namespace, cursor.Source, yield) {
				return
			}
		}
	}
}

func (v *statusView) yieldShared(cursor string, yield func(statusview.Credential) bool) bool {
	_, only := v.grantsIn(v.only)
	covered := sync.OnceValue(v.findCoverage)
	for _, c := range sortedAfter(v.listShared(), cursor) {
		if c.object != nil && !v.showsShared(c.object, covered) {
			continue
		}
		if !yield(v.describe(c, only).Credential) {
			return false
		}
	}
	return true
}

func (v *statusView) yieldOwn(name, cursor string, yield func(statusview.Credential) bool) bool {
	grants, namespace := v.grantsIn(name)
	if len(grants) == 0 {
		return true
	}
	for _, c := range sortedAfter(v.listOwn(name), cursor) {
		if c.object != nil && !v.allow(grants, c.object) {
			continue
		}
		c = v.describe(c, namespace)
		if identity := sharedIdentityOf(c); identity != "" {
			// That identity is the credential, so the Secret appears only for its own mistakes.
			if c = c.withError(v.checkReference(c.object, identity, grants)); c.Reason == "" {
				continue
			}
		}
		if !yield(c.Credential) {
			return false
		}
	}
	return true
}

func sortedAfter(list []listed, cursor string) []listed {
	list = slices.DeleteFunc(list, func(c listed) bool { return c.Source <= cursor })
	slices.SortFunc(list, func(a, b listed) int { return strings.Compare(a.Source, b.Source) })
	return list
}

func (v *statusView) listShared() (list []listed) {
	rs := &v.base
	for _, kind := range append([]string{v1alpha1.KindAzureSharedIdentity}, object.ClusterIdentityKinds...) {
		identities, err := rs.view.List(rs.ctx, kind)
		if err != nil {
			list = append(list, newListed("", kind, nil).withError(err))
		}
		for _, o := range identities {
			list = append(list, newListed("", o.Name, o))
		}
	}
	global, err := rs.view.Get(rs.ctx, rs.globalSecret)
	if err != nil {
		list = append(list, newListed("", object.KindSecret, nil).withError(err))
	} else if global != nil && !isBlankGlobal(global) {
		list = append(list, newListed("", global.Name, global))
	}
	return list
}

func (v *statusView) listOwn(namespace string) (list []listed) {
	objects, err := v.base.findCredentials(namespace)
	if err != nil {
		return append(list, newListed(namespace, namespaceKey(namespace).String(), nil).withError(err))
	}
	for _, o := range objects {
		if o.Key != v.base.globalSecret {
			list = append(list, newListed(namespace, o.Name, o))
		}
	}
	return list
}

// findCredentials returns a namespace's identities, and the Secrets for which
// isAzureCredential is true.
func (rs *resolution) findCredentials(namespace string) (found []*object.Object, err error) {
	for _, kind := range []string{object.KindSecret, v1alpha1.KindAWSServiceAccountIdentity} {
		objects, err := rs.view.Find(rs.ctx, object.CredentialsIn(kind, namespace))
		if err != nil {
			return nil, err
		}
		found = append(found, objects...)
	}
	secret, err := rs.view.Get(rs.ctx, secretKey(namespace, namespaceSecretName))
	if secret != nil && !secret.Secret.HasAzureIDs() {
		found = append(found, secret)
	}
	return found, err
}

// describe fills in c. namespace is the namespace that would use c, or nil for any namespace.
func (v *statusView) describe(c listed, namespace *object.Object) listed {
	rs, o := &v.base, c.object
	c.ShowsUseBy = func(user string) bool {
		grants, _ := v.grantsIn(user)
		return o != nil && v.allow(grants, o)
	}
	if o == nil {
		return c
	}
	var azure *object.AzureSecret
	var err error
	switch {
	case o.Identity != nil:
		c.Method, err = o.Identity.Method, rs.validate(o)
	case o.AzureIdentity != nil:
		azure, _, err = rs.readSharedIdentity(o)
	default:
		azure, _, err = rs.readAzureSecret(o)
	}
	if azure != nil {
		c.Method, c.CertificateExpiresAt = azure.Method, azure.NotAfter
	}
	c = c.withError(err)
	if namespace != nil {
		c = c.withError(checkUsable(namespace))
	}
	return c
}

// sharedIdentityOf returns the AzureSharedIdentity that a valid Secret names, or "".
func sharedIdentityOf(c listed) string {
	if c.Reason != "" || c.object.Secret == nil {
		return ""
	}
	secret, _ := c.object.Secret.AsTenantCredential()
	return secret.SharedIdentity
}

// checkReference refuses a Secret that names an identity which does not exist, or which does not
// admit the Secret's namespace. Only a caller that may use that identity sees the refusal.
func (v *statusView) checkReference(secret *object.Object, identity string, grants []*object.Object) error {
	rs := v.begin(secret.Key.Namespace)
	rs.grants = grants
	if err := rs.findNamespace(); err != nil {
		return err
	}
	_, err := rs.findSharedIdentity(secret, &object.AzureSecret{SharedIdentity: identity})
	if err == nil {
		return nil
	}
	if reason := refusal.From(err).Reason; reason != brokerv1.ReasonCredentialNotFound && reason != brokerv1.ReasonNamespaceNotAllowed {
		return nil
	}
	return err
}
