package kubetest

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Namespace creates a namespace whose name starts with prefix, and returns the name.
func (c *Cluster) Namespace(t testing.TB, prefix string) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: prefix + "-"}}
	if err := c.Client.Create(t.Context(), namespace); err != nil {
		t.Fatal(err)
	}
	return namespace.Name
}

// Apply applies YAML documents in order, as kubectl apply --server-side does: a
// field that an earlier Apply set and this one leaves out is removed.
func (c *Cluster) Apply(t testing.TB, manifests string) {
	t.Helper()
	if err := c.TryApply(t, manifests); err != nil {
		t.Fatal(err)
	}
}

// ApplyFile is Apply for the content of a file.
func (c *Cluster) ApplyFile(t testing.TB, path string) {
	t.Helper()
	manifests, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	c.Apply(t, string(manifests))
}

// TryApply is Apply, but returns the API server's first refusal.
func (c *Cluster) TryApply(t testing.TB, manifests string) error {
	t.Helper()
	for _, o := range Decode(t, manifests) {
		foldStringData(o)
		err := c.Client.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(o), client.FieldOwner("test"), client.ForceOwnership)
		if err != nil {
			return fmt.Errorf("applying %s %s: %w", o.GetKind(), o.GetName(), err)
		}
	}
	return nil
}

// foldStringData turns a Secret's stringData into data, since only keys applied as
// data are removed by leaving them out.
func foldStringData(o *unstructured.Unstructured) {
	values, found, err := unstructured.NestedStringMap(o.Object, "stringData")
	if !found || err != nil || o.GetKind() != "Secret" {
		return
	}
	data, _ := o.Object["data"].(map[string]any)
	if data == nil {
		data = map[string]any{}
	}
	for key, value := range values {
		data[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	o.Object["data"] = data
	delete(o.Object, "stringData")
}

// Delete deletes the objects that YAML documents name. It does not wait for
// finalizers, and an absent object is no error.
func (c *Cluster) Delete(t testing.TB, manifests string) {
	t.Helper()
	for _, o := range Decode(t, manifests) {
		if err := c.Client.Delete(outliving(t), o); client.IgnoreNotFound(err) != nil {
			t.Fatal(err)
		}
	}
}

// Decode reads YAML documents as kubectl does.
func Decode(t testing.TB, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var o *unstructured.Unstructured
		if err := decoder.Decode(&o); errors.Is(err, io.EOF) {
			return objects
		} else if err != nil {
			t.Fatal(err)
		}
		if o != nil {
			objects = append(objects, o)
		}
	}
}

// outliving returns a context that still works in a test's cleanup.
func outliving(t testing.TB) context.Context { return context.WithoutCancel(t.Context()) }
