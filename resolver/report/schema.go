package report

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/deploy"
	"github.com/credbroker/credbroker/resolver/object"
)

// crd validates one kind as an API server does when an object is created.
type crd struct {
	structural *schema.Structural
	openAPI    validation.SchemaValidator
	rules      func() *cel.Validator // compiled on first use
}

// crds returns our CRDs by kind. They are part of the binary, so an error is a bug.
var crds = sync.OnceValue(func() map[string]*crd {
	all := map[string]*crd{}
	names, _ := fs.Glob(deploy.CRDs, "crds/*")
	for _, name := range names {
		data, err := deploy.CRDs.ReadFile(name)
		utilruntime.Must(err)
		var definition apiextensionsv1.CustomResourceDefinition
		utilruntime.Must(yaml.Unmarshal(data, &definition))
		all[definition.Spec.Names.Kind] = newCRD(definition.Spec.Versions[0].Schema.OpenAPIV3Schema)
	}
	return all
})

func newCRD(v1 *apiextensionsv1.JSONSchemaProps) *crd {
	var props apiextensions.JSONSchemaProps
	utilruntime.Must(apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(v1, &props, nil))
	structural, err := schema.NewStructural(&props)
	utilruntime.Must(err)
	openAPI, _, err := validation.NewSchemaValidator(&props)
	utilruntime.Must(err)
	return &crd{structural, openAPI, sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structural, true, celconfig.PerCallLimit) })}
}

// validate returns what an API server would refuse. It quotes no value, which could be an external ID.
func (c *crd) validate(ctx context.Context, manifest *unstructured.Unstructured) (problems object.Problems) {
	fields := manifest.DeepCopy().Object
	delete(fields, "status")
	for _, path := range pruning.PruneWithOptions(fields, c.structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}) {
		problems.Add(path, "is not a field: check its spelling")
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(fields, c.structural)
	defaulting.Default(fields, c.structural)
	errs := append(validation.ValidateCustomResource(nil, fields, c.openAPI), listtype.ValidateListSetsAndMaps(nil, c.structural, fields)...)
	if len(errs) == 0 { // The rules assume the right types.
		errs, _ = c.rules().Validate(ctx, nil, c.structural, fields, nil, celconfig.RuntimeCELCostBudget)
	}
	for _, err := range errs {
		path, detail := strings.TrimPrefix(err.Field, "<nil>"), strings.TrimPrefix(err.Detail, err.Field+" in body ")
		if err.Type == field.ErrorTypeTypeInvalid && strings.Contains(detail, "type string") {
			detail = "must be a string: put it in quotes"
		}
		problems.Add(path, "would be refused by the API server: %s", cmp.Or(detail, strings.ToLower(err.Type.String())))
	}
	slices.SortFunc(problems, func(a, b object.Problem) int { return cmp.Compare(a.String(), b.String()) })
	return problems
}
