package report

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

// checkVault names the KeyVault objects for which the reconciler needs a person's decision.
func (rp *Report) checkVault(o *object.Object) {
	if o.Disabled {
		rp.warn(o, object.CodeNoEffect, "", "is not stopped by its %s: set %s=skip, or disable its Namespace", o.DisabledBy, v1alpha1.AnnotationReconcilePolicy)
	}
	var vault v1alpha1.KeyVault
	if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Manifest.Object, &vault) != nil {
		return // Its CRD has refused it.
	}
	properties := vault.Spec.Properties
	if acls := properties.NetworkACLs; acls != nil && acls.DefaultAction == "" && len(acls.IPRules)+len(acls.VirtualNetworkRules) > 0 {
		rp.warn(o, codeNoDefaultAction, "spec.properties.networkAcls",
			"has firewall rules and no defaultAction. A new vault gets Deny, and a live one that is open is not Ready: write Deny or Allow")
	}

	hasPolicy := func(o *object.Object) bool {
		return o != nil && o.Manifest != nil && o.Manifest.GetAnnotations()[v1alpha1.AnnotationReconcilePolicy] != ""
	}
	origin, _, _ := unstructured.NestedString(o.Manifest.Object, "status", "origin")
	if vault.Annotations[v1alpha1.AnnotationResourceID] == "" || origin != "" || hasPolicy(o) || hasPolicy(rp.input.declared[namespaceKey(o.Key.Namespace)]) {
		return
	}
	var purge string
	if properties.CreateMode == v1alpha1.CreateModeCreateOrPurge || properties.CreateMode == v1alpha1.CreateModePurgeThenCreate {
		purge = ". The next purge needs " + v1alpha1.AnnotationConfirmPurge
	}
	rp.warn(o, codeUnprovenVault, "", "has no proof that credbroker created its vault, so deleting the object leaves the vault in Azure: to delete it too, set %s=manage%s",
		v1alpha1.AnnotationReconcilePolicy, purge)
}
