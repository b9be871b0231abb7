package report

import (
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

func TestEveryClassIsThatOfAField(t *testing.T) {
	fields := slices.Clone(object.CredentialKeys)
	for _, crd := range crds() {
		fields = append(fields, fieldsOf("spec", crd.structural.Properties["spec"])...)
	}
	for path := range classes {
		if !strings.HasPrefix(path, "(") && !strings.HasPrefix(path, "metadata.") && !slices.Contains(fields, path) {
			t.Errorf("%s is no field of any kind", path)
		}
	}
}

func TestAnyChangeToAFieldWithNoClassIsAGain(t *testing.T) {
	versions := []facts{{}, {"spec.new": {"a"}}, {"spec.new": {"b"}}, {"spec.new": {"a", "b"}}, {"spec.new": {"*"}}}
	for i, before := range versions {
		for j, after := range versions {
			if changes := compareFacts(before, after); i != j && (len(changes) != 1 || !changes[0].Widens) {
				t.Errorf("from %v to %v, the changes are %+v", before, after, changes)
			}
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

func TestASessionsPoliciesAndTagsHaveNoClass(t *testing.T) {
	for _, path := range []string{"spec.policyARNs", "spec.tags", "spec.awsSession.policyARNs", "spec.awsSession.inlinePolicy"} {
		if changes := compareFacts(facts{path: {"a", "b"}}, facts{path: {"a"}}); len(changes) != 1 || !changes[0].Widens {
			t.Errorf("removing an item of %s gives %+v", path, changes)
		}
	}
}
