package object

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Unreadable describes a Secret whose values are encrypted in its manifest, or are stored elsewhere.
type Unreadable struct {
	// Kind is SealedSecret, ExternalSecret or SOPS.
	Kind string
	// Digest changes when the content does, but not with comments or layout.
	Digest string
}

// NewUnreadableSecret returns a Secret that is present and invalid. keys are the names of
// its keys, as far as the manifest shows them.
func NewUnreadableSecret(meta metav1.Object, keys []string, unreadable Unreadable) *Object {
	data := map[string][]byte{}
	for _, key := range keys {
		data[key] = nil
	}
	o := NewSecret(meta, data)
	o.Unreadable = &unreadable
	o.Problems.Add("", "it is in a form that the broker cannot read (%s): add the plain Secret to the manifests", unreadable.Kind)
	return o
}
