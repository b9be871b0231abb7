// Package kubecache keeps the reconciler's cache small whatever tenants store, and
// keeps one namespace's missing rights from stopping the others.
package kubecache

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

const (
	// maxCachedBytes is the size, as JSON, of the largest KeyVault that is cached whole.
	maxCachedBytes = 8 << 10
	// maxValueBytes is longer than any valid value of the annotations that are kept.
	maxValueBytes = 1 << 10
)

// The annotations of a stub. No stored object can have them, because a key cannot hold a space.
const sizeKey, digestKey = "stub size", "stub digest"

// records are the annotations that the reconciler writes.
var records = []string{v1alpha1.AnnotationSubscription, v1alpha1.AnnotationLastCredential, v1alpha1.AnnotationResourceID}

// trim reduces a large KeyVault to a stub, and a
// resource group to what the reconciler reads. Trimming again changes nothing.
func trim(item any) any {
	switch o := item.(type) {
	case *v1alpha1.KeyVault:
		return trimKeyVault(o)
	case *v1alpha1.AzureResourceGroup:
		o.ObjectMeta = trimGroup(&o.ObjectMeta)
	case *metav1.PartialObjectMetadata: // Azure Service Operator's group
		o.ObjectMeta = trimGroup(&o.ObjectMeta)
	case metav1.Object:
		o.SetManagedFields(nil)
	}
	return item
}

func trimKeyVault(kv *v1alpha1.KeyVault) *v1alpha1.KeyVault {
	encoded, _ := json.Marshal(kv) // It was decoded from the API, so it can be encoded.
	if len(encoded) <= maxCachedBytes || StubSize(kv) > 0 {
		kv.ManagedFields = nil
		return kv
	}
	stub := &v1alpha1.KeyVault{ObjectMeta: trimMetadata(&kv.ObjectMeta, records...), Spec: v1alpha1.KeyVaultSpec{Owner: kv.Spec.Owner}}
	stub.Annotations[sizeKey] = strconv.Itoa(len(encoded))
	stub.Annotations[digestKey] = UserAnnotationsDigest(kv)
	return stub
}

func trimGroup(group *metav1.ObjectMeta) metav1.ObjectMeta {
	return trimMetadata(group, v1alpha1.AnnotationCredentialFrom, v1alpha1.AnnotationSubscription, v1alpha1.AnnotationResourceID)
}

func trimMetadata(from *metav1.ObjectMeta, annotations ...string) metav1.ObjectMeta {
	kept := map[string]string{}
	for _, name := range annotations {
		if value, ok := from.Annotations[name]; ok {
			kept[name] = Truncate(value)
		}
	}
	return metav1.ObjectMeta{
		Namespace: from.Namespace, Name: from.Name, UID: from.UID, ResourceVersion: from.ResourceVersion,
		Generation: from.Generation, DeletionTimestamp: from.DeletionTimestamp, Annotations: kept,
	}
}

// Truncate returns as much of an annotation's value as is worth keeping.
func Truncate(value string) string { return strings.Clone(value[:min(len(value), maxValueBytes)]) }

// StubSize returns the size of the stored KeyVault if kv is only a stub for it, and otherwise zero.
func StubSize(kv *v1alpha1.KeyVault) int {
	size, _ := strconv.Atoi(kv.Annotations[sizeKey])
	return size
}

// UserAnnotationsDigest is a hash of the annotations that the reconciler does not write, and of the labels,
// where one may be misplaced. A KeyVault and its stub have the same digest.
func UserAnnotationsDigest(kv *v1alpha1.KeyVault) string {
	if digest, ok := kv.Annotations[digestKey]; ok {
		return digest
	}
	annotations := maps.Clone(kv.Annotations)
	for _, name := range records {
		delete(annotations, name)
	}
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q", annotations, kv.Labels))) // fmt sorts the keys.
}
