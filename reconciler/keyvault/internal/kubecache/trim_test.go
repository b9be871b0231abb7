package kubecache

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
)

func TestNoPartOfAnObjectMakesItLargeInTheCache(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	objects := []runtime.Object{
		&v1alpha1.KeyVault{Spec: v1alpha1.KeyVaultSpec{Tags: map[string]string{long: ""}}},
		&v1alpha1.KeyVault{Status: v1alpha1.KeyVaultStatus{ID: long}},
	}
	for _, metadata := range []metav1.ObjectMeta{
		{Annotations: map[string]string{"padding": long}},
		{Annotations: map[string]string{v1alpha1.AnnotationResourceID: long, v1alpha1.AnnotationCredentialFrom: long}},
		{Labels: map[string]string{long: ""}},
		{Finalizers: slices.Repeat([]string{"a/b"}, 10_000)},
		{OwnerReferences: []metav1.OwnerReference{{Name: long}}},
		{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: long}}},
	} {
		objects = append(objects, &v1alpha1.KeyVault{ObjectMeta: metadata}, &v1alpha1.AzureResourceGroup{ObjectMeta: metadata}, &metav1.PartialObjectMetadata{ObjectMeta: metadata})
	}
	for i, object := range objects {
		trimmed := trim(object).(runtime.Object)
		if size := len(testenv.Must(json.Marshal(trimmed))); size > maxCachedBytes {
			t.Errorf("object %d, a %T, keeps %d bytes", i, object, size)
		}
		if again := trim(trimmed.DeepCopyObject()); !reflect.DeepEqual(again, trimmed) {
			t.Errorf("trimming object %d again changed it", i)
		}
	}
}

func TestTheReconcilersOwnWritesDoNotChangeTheDigest(t *testing.T) {
	small := &v1alpha1.KeyVault{}
	grown := small.DeepCopy()
	grown.Annotations = map[string]string{v1alpha1.AnnotationSubscription: "sub"}
	grown.Status.ID = strings.Repeat("x", maxCachedBytes)
	stub := trimKeyVault(grown)
	if StubSize(stub) == 0 || UserAnnotationsDigest(stub) != UserAnnotationsDigest(small) {
		t.Errorf("the stub has the annotations %v", stub.Annotations)
	}
}
