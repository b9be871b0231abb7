package report

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/credbroker/credbroker/resolver/object"
)

// fieldsOf returns the path of each field. A list, a map and a set of namespaces are compared whole.
func fieldsOf(parent string, s schema.Structural) (paths []string) {
	for name, field := range s.Properties {
		path := parent + "." + name
		paths = append(paths, path)
		if path != allowedPath && path != "spec.namespaces" {
			paths = append(paths, fieldsOf(path, field)...)
		}
	}
	return paths
}

func TestEveryFieldOfEveryKindHasAClass(t *testing.T) {
	fields := map[string][]string{object.KindSecret: object.CredentialKeys}
	for kind, crd := range crds() {
		fields[kind] = fieldsOf("spec", crd.structural.Properties["spec"])
	}
	unused := maps.Clone(classes)
	for kind, paths := range fields {
		for _, path := range paths {
			if _, ok := classes[path]; !ok {
				t.Errorf("%s of %s has no class: add it to fields.go", path, kind)
			}
			delete(unused, path)
		}
	}
	for path := range unused {
		if strings.HasPrefix(path, "spec.") {
			t.Errorf("%s is no field of any kind", path)
		}
	}
}

func TestASetOfNamespacesHasNoFieldThatIsNotCompared(t *testing.T) {
	for kind, crd := range crds() {
		for _, set := range []string{"namespaces", "allowedNamespaces"} {
			for name := range crd.structural.Properties["spec"].Properties[set].Properties {
				if !slices.Contains([]string{"all", "list", "selector"}, name) {
					t.Errorf("spec.%s.%s of %s is not in namespaceValues", set, name, kind)
				}
			}
		}
	}
}
