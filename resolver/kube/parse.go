package kube

import (
	"encoding/json"
	"maps"
	"runtime/debug"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/credbroker/credbroker/resolver/internal/object"
)

func (r *Reader) parseSecret(o metav1.Object) *object.Object {
	whole := o.(*corev1.Secret)
	r.discarded.Add(int64(whole.Size()))
	return object.NewSecret(o, whole.Data)
}

// releaseMemory hands back what cutting down many Secrets left behind. The runtime
// would keep it, so an idle broker's size would follow other people's Secrets.
func (r *Reader) releaseMemory() {
	const worthACollection = 4 << 20
	if r.discarded.Load() > worthACollection {
		r.discarded.Store(0)
		debug.FreeOSMemory()
	}
}

func (r *Reader) parseResource(item metav1.Object) *object.Object {
	o := item.(*unstructured.Unstructured)
	return r.opts.Kinds.NewResource(o.GetKind(), o, specAsWritten(o))
}

// specAsWritten undoes one thing that kubectl apply does when it creates an object:
// it drops nulls, which turns "allowedNamespaces: {list: null}", meaning none, into
// {}, meaning all. Its annotation still has them. Since {} is the broadest value,
// the annotation can only narrow it.
func specAsWritten(o *unstructured.Unstructured) any {
	const field = "allowedNamespaces"
	spec, _ := o.Object["spec"].(map[string]any)
	if stored, ok := spec[field].(map[string]any); !ok || len(stored) > 0 {
		return o.Object["spec"]
	}
	var applied struct {
		Spec struct{ AllowedNamespaces map[string]any }
	}
	if json.Unmarshal([]byte(o.GetAnnotations()[corev1.LastAppliedConfigAnnotation]), &applied) != nil {
		return spec
	}
	nulls := map[string]any{}
	for key, value := range applied.Spec.AllowedNamespaces {
		if value != nil {
			return spec // Something else has written it since.
		}
		nulls[key] = nil
	}
	spec = maps.Clone(spec)
	spec[field] = nulls
	return spec
}
