package object

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// These kinds are only for View.List, and decide no request.
const (
	// KindKeyVault is read only with Kinds.KeepManifests.
	KindKeyVault = "KeyVault"
	// KindIgnored stands for a cluster's ClusterIdentityKinds of our own, while CAPA's are read.
	KindIgnored = "(ignored)"
)

// NewUnread returns an object of which only the metadata is parsed.
func NewUnread(kind string, meta metav1.Object) *Object { return newObject(kind, meta) }

// KeepManifest sets Manifest. Give no fields for a Secret. Call it before o is published.
func (o *Object) KeepManifest(meta metav1.Object, fields map[string]any) {
	o.Manifest = &unstructured.Unstructured{Object: fields}
	o.Manifest.SetLabels(meta.GetLabels())
	o.Manifest.SetAnnotations(meta.GetAnnotations())
}
