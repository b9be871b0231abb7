package resolver

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// The codes of findings. Each is permanent, and is listed in docs/reference/check.md.
const (
	codeInvalidObject    = "invalid-object"
	codeMissingReference = "missing-reference"

	codeAmbiguousRole         = "ambiguous-role"
	codeCertificateExpired    = "certificate-expired"
	codeCertificateExpiring   = "certificate-expiring"
	codeDisabled              = "disabled"
	codeDurationCut           = "duration-cut"
	codeEmptyInput            = "empty-input"
	codeMissingNamespace      = "missing-namespace"
	codeMissingServiceAccount = "missing-service-account"
	codeNoGrant               = "no-grant"
	codeNotAdmitted           = "not-admitted"
	codeSharedFederation      = "shared-federation"
	codeSTSWillRefuse         = "sts-will-refuse"

	codeUnreadableSecret = "unreadable-secret"
)

func finding(o *object.Object, code, field, message string) Finding {
	f := Finding{Object: o.Name, Code: code, Field: field, Message: message}
	if o.Origin != nil {
		f.File, f.Line = o.Origin.File, o.Origin.Line(field)
	}
	return f
}

// add reports a finding once, however many objects or namespaces lead to it.
func (rp *reporter) add(list *[]Finding, f Finding) {
	if !rp.reported[f] {
		rp.reported[f] = true
		*list = append(*list, f)
	}
}

func (rp *reporter) warn(o *object.Object, code, field, format string, args ...any) {
	rp.add(&rp.Warnings, finding(o, code, field, fmt.Sprintf(format, args...)))
}

// addFailure reports a failure on the object at fault, which is o or an object that o depends on.
func (rp *reporter) addFailure(o *object.Object, failure *refusal.Error) {
	list, code := &rp.Errors, codeInvalidObject
	switch failure.Reason {
	case brokerv1.ReasonCredentialDisabled:
		list, code = &rp.Warnings, codeDisabled
	case brokerv1.ReasonCredentialNotFound:
		code = codeMissingReference
	}
	cause, ok := errors.AsType[*fieldErrors](failure)
	if !ok {
		rp.add(list, finding(o, code, "", strings.TrimPrefix(failure.Message, o.Name+" ")))
		return
	}
	for _, p := range cause.problems {
		rp.add(list, finding(cause.object, code, p.Field, p.Message))
	}
}

// addWarnings reports the warnings from parsing o, and those from validating it. Validation also
// visits o's sources, whose warnings are reported separately.
func (rp *reporter) addWarnings(o *object.Object, fromValidation []Finding) {
	for _, w := range o.Warnings {
		rp.add(&rp.Warnings, finding(o, w.Code, w.Field, w.Message))
	}
	for _, f := range fromValidation {
		if f.Object == o.Name {
			rp.add(&rp.Warnings, f)
		}
	}
}

// addRefusalIn reports an identity that admits a namespace and still cannot be used there.
func (rp *reporter) addRefusalIn(namespace string, o *object.Object, failure *refusal.Error) {
	if failure.Reason == brokerv1.ReasonSourceNotAllowed && o.Identity.Allowed.Lists(namespace) {
		rp.warn(o, codeNotAdmitted, "spec.allowedNamespaces", "lists namespace %s, which its source %s does not admit: add it there too", namespace, failure.Object)
	}
	// A problem that was not already reported as an error depends on the value of {namespace}.
	if cause, ok := errors.AsType[*fieldErrors](failure); ok && failure.Reason == brokerv1.ReasonCredentialInvalid {
		for _, p := range cause.problems {
			if !rp.reported[finding(cause.object, codeInvalidObject, p.Field, p.Message)] {
				rp.add(&rp.Warnings, finding(cause.object, codeSTSWillRefuse, p.Field, p.Message))
			}
		}
	}
}

func (rp *reporter) addAmbiguousRole(failure *refusal.Error) {
	kind, name, _ := strings.Cut(failure.Object, "/")
	if o, _ := rp.resolution.view.Get(rp.resolution.ctx, object.Key{Kind: kind, Name: name}); o != nil {
		rp.warn(o, codeAmbiguousRole, "", "is refused on the STS endpoint, since it %s", strings.TrimPrefix(failure.Message, o.Name+" "))
	}
}

func (rp *reporter) checkListedNamespaces(o *object.Object) {
	set, field := admitted(o)
	if set == nil {
		return
	}
	for _, name := range set.Listed() {
		// An error means that the namespace is not watched, so it may exist.
		if namespace, err := rp.resolution.view.Get(rp.resolution.ctx, namespaceKey(name)); namespace == nil && err == nil {
			rp.warn(o, codeMissingNamespace, field, "lists namespace %s, which does not exist, so whoever creates it inherits this access: create it, or remove it here", name)
		}
	}
}

// listServiceAccounts returns nil if ServiceAccounts cannot be listed. That is no error, since the
// broker does not need that permission.
func (inv *inventory) listServiceAccounts() map[object.Key]bool {
	accounts, err := inv.resolution.view.List(inv.resolution.ctx, object.KindServiceAccount)
	if err != nil {
		return nil
	}
	exists := map[object.Key]bool{}
	for _, o := range accounts {
		exists[o.Key] = true
	}
	return exists
}

func (rp *reporter) checkServiceAccount(o *object.Object, f *plan.Federation) {
	key := object.Key{Kind: object.KindServiceAccount, Namespace: f.Namespace, Name: f.ServiceAccount}
	if rp.serviceAccounts != nil && !rp.serviceAccounts[key] {
		rp.warn(o, codeMissingServiceAccount, "", "needs %s, which does not exist: create it", key)
	}
}

func (rp *reporter) checkCertificate(o *object.Object, notAfter time.Time) {
	switch warning, expired := describeExpiry(notAfter); {
	case expired:
		rp.warn(o, codeCertificateExpired, "", "%s", warning)
	case warning != "":
		rp.warn(o, codeCertificateExpiring, "", "%s", warning)
	}
}

func (rp *reporter) checkSharedFederation(identity *object.Object) {
	var flag string
	switch config := &rp.resolution.config; {
	case len(config.AzureSharedFederation) > 0:
		flag = "--azure-shared-federation"
	case config.AzureAllowPodIdentity:
		flag = "--azure-allow-pod-identity"
	default:
		return
	}
	rp.warn(identity, codeSharedFederation, "",
		"reserves its client ID, which tenants could otherwise use under %s: before you delete this object, remove the broker's access to that client in Azure", flag)
}
