package compat

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/credbroker/credbroker/internal/testenv"
)

func TestCRDsStayCompatible(t *testing.T) {
	var features []string
	for _, manifest := range readTree(t, testenv.Path("deploy", "crds"), ".yaml") {
		features = append(features, describeCRD(t, manifest)...)
	}
	changeFrom(t, "testdata/crds.txt", features).verify(t)
}

type schema struct {
	Properties  map[string]*schema
	Items       *schema
	Values      *schema `yaml:"additionalProperties"`
	Required    []string
	Validations []struct {
		Rule            string
		OptionalOldSelf bool `yaml:"optionalOldSelf"`
	} `yaml:"x-kubernetes-validations"`
	Keywords map[string]any `yaml:",inline"`
}

func describeCRD(t *testing.T, manifest string) []string {
	var crd struct {
		Spec struct {
			Group, Scope string
			Names        struct {
				Kind, Plural, Singular string
				ShortNames             []string `yaml:"shortNames"`
				Categories             []string
			}
			Versions []struct {
				Name         string
				Served       bool
				Subresources map[string]any
				Schema       struct {
					Root *schema `yaml:"openAPIV3Schema"`
				}
			}
		}
	}
	testenv.NoError(t, yaml.Unmarshal([]byte(manifest), &crd))
	spec, names := crd.Spec, crd.Spec.Names
	features := []string{fmt.Sprintf("%s: %s.%s, %s", names.Kind, names.Plural, spec.Group, spec.Scope)}
	for _, name := range append(append(names.ShortNames, names.Singular), names.Categories...) {
		features = append(features, names.Kind+": listed by "+name)
	}
	for _, version := range spec.Versions {
		if !version.Served {
			continue
		}
		subject := names.Kind + "/" + version.Name
		for name := range version.Subresources {
			features = append(features, subject+": subresource "+name)
		}
		features = append(features, version.Schema.Root.describe(subject+" $")...)
	}
	return features
}

func (s *schema) describe(path string) []string {
	if s == nil {
		return nil
	}
	// These say what a stored value means, so they share a line: to add one changes it.
	var meaning []string
	for _, keyword := range []string{"type", "default", "x-kubernetes-map-type", "x-kubernetes-list-type", "x-kubernetes-list-map-keys"} {
		if value, ok := s.Keywords[keyword]; ok {
			meaning = append(meaning, fmt.Sprint(strings.TrimPrefix(keyword, "x-kubernetes-"), " ", value))
			delete(s.Keywords, keyword)
		}
	}
	features := []string{path + ": " + strings.Join(meaning, ", ")}
	for keyword, value := range s.Keywords {
		switch keyword {
		case "description", "title", "example", "externalDocs":
		case "nullable", "x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string":
			features = append(features, fmt.Sprint(path, ": ", keyword, " ", value))
		default: // Whatever else a schema says is taken to be validation.
			features = append(features, path+needs+keyword+" "+asJSON(value))
		}
	}
	for _, name := range s.Required {
		features = append(features, path+needs+"field "+name)
	}
	for _, v := range s.Validations {
		keyword := "rule "
		if v.OptionalOldSelf {
			keyword = "rule, with optionalOldSelf, "
		}
		features = append(features, path+needs+keyword+asJSON(v.Rule))
	}
	for name, property := range s.Properties {
		features = append(features, property.describe(path+"."+name)...)
	}
	return append(append(features, s.Items.describe(path+"[]")...), s.Values.describe(path+".*")...)
}

// asJSON puts a decoded value on one line.
func asJSON(value any) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err)
	}
	return strings.TrimSpace(b.String())
}

const crdSample = `
spec:
  scope: Namespaced
  names: {kind: Vault, plural: vaults}
  versions:
  - name: v1
    served: true
    additionalPrinterColumns: [{name: Age}]
    schema:
      openAPIV3Schema:
        type: object
        required: [name]
        x-kubernetes-validations: [{rule: has(self.name), message: give a name}]
        properties:
          name: {type: string, description: Its name., minLength: 3, maxLength: 24}
          sku: {type: string, enum: [standard, premium]}
          tags: {type: object, nullable: true, additionalProperties: {type: string}}
          ports: {type: array, items: {type: integer}}
`

func TestCRDEditsAreClassified(t *testing.T) {
	tryEdits(t, describeCRD, crdSample, []edit{
		{"description", "Its name.", "The name.", compatible},
		{"printer column", "Age", "Ready", compatible},
		{"message of a rule", "give a name", "name it", compatible},
		{"new field with demands of its own", "  sku:", "  acl: {type: object, required: [ip], maxProperties: 2}\n          sku:", compatible},
		{"no longer required", "[name]", "[]", compatible},
		{"higher maximum", "maxLength: 24", "maxLength: 100", compatible},
		{"lower minimum", "minLength: 3", "minLength: 1", compatible},
		{"wider enum", "premium", "premium, hsm", compatible},
		{"removed kind", "Vault", "Safe", breaking},
		{"removed version", "name: v1", "name: v2", breaking},
		{"version no longer served", "served: true", "served: false", breaking},
		{"changed scope", "Namespaced", "Cluster", breaking},
		{"removed field", "sku:", "tier:", breaking},
		{"changed type of items", "integer", "string", breaking},
		{"newly required", "[name]", "[name, sku]", breaking},
		{"lower maximum", "maxLength: 24", "maxLength: 9", breaking},
		{"higher minimum", "minLength: 3", "minLength: 10", breaking},
		{"narrower enum", ", premium", "", breaking},
		{"new pattern on map values", "{type: string}", "{type: string, pattern: ^a}", breaking},
		{"edited rule", "has(self.name)", "has(self.sku)", breaking},
		{"new default", "enum:", "default: standard, enum:", breaking},
		{"no longer nullable", "nullable: true, ", "", breaking},
	})
}
