package object

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Unreadable describes a manifest from which a tool makes a Secret, with values that are encrypted or
// are stored elsewhere.
type Unreadable struct {
	// Kind is the manifest's, or SOPS.
	Kind string
	// Digest changes when the content does, but not with comments or layout.
	Digest string
	// MayHoldCredential says that the manifest has a credential's key, or takes its keys from elsewhere.
	MayHoldCredential bool
	// Merges says that the tool adds its keys to a Secret that exists.
	Merges bool
	// HasPlain says that the plain Secret was read too, and is what requests use.
	HasPlain bool
}

// NewUnreadableSecret returns a Secret that is present and invalid. keys are the names of
// its keys, as far as the manifest shows them.
func NewUnreadableSecret(meta metav1.Object, keys []string, unreadable Unreadable) *Object {
	data := map[string][]byte{}
	for _, key := range keys {
		data[key] = nil
	}
	o := NewSecret(meta, data)
	unreadable.MayHoldCredential = unreadable.MayHoldCredential || len(o.Secret.values) > 0
	o.Unreadable = &unreadable
	o.Problems.Add("", "it is in a form that the broker cannot read (%s): add the plain Secret to the manifests", unreadable.Kind)
	return o
}
