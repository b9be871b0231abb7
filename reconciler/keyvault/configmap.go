package keyvault

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// A configMapError is a FromConfig field that has no usable value.
type configMapError string

func (e configMapError) Error() string { return string(e) }

// A configField is a field whose value is in a ConfigMap.
type configField struct {
	path  string
	key   string
	value *string
}

// configFields returns the fields that are read from each ConfigMap, by its name.
func configFields(p *v1alpha1.KeyVaultProperties) map[string][]configField {
	fields := map[string][]configField{}
	add := func(path string, from *v1alpha1.ConfigMapReference, value *string) {
		if from != nil {
			fields[from.Name] = append(fields[from.Name], configField{"spec.properties." + path, from.Key, value})
		}
	}
	add("tenantIdFromConfig", p.TenantIDFromConfig, &p.TenantID)
	for i := range p.AccessPolicies {
		policy, path := &p.AccessPolicies[i], fmt.Sprintf("accessPolicies[%d].", i)
		add(path+"tenantIdFromConfig", policy.TenantIDFromConfig, &policy.TenantID)
		add(path+"objectIdFromConfig", policy.ObjectIDFromConfig, &policy.ObjectID)
		add(path+"applicationIdFromConfig", policy.ApplicationIDFromConfig, &policy.ApplicationID)
	}
	return fields
}

// configValues are the values that have been read so far for one version of an object, by ConfigMap.
type configValues struct {
	version string
	read    map[string][]uuid.UUID // in the order of configFields
}

// readConfigMaps fills in the properties that come from ConfigMaps. It reads only those that known lacks.
func (o *object) readConfigMaps(ctx context.Context, known *configValues) error {
	if known.version != o.kv.ResourceVersion {
		*known = configValues{o.kv.ResourceVersion, map[string][]uuid.UUID{}}
	}
	fields := configFields(&o.properties)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if known.read[name] == nil {
			values, err := o.readConfigMap(ctx, name, fields[name])
			if err != nil {
				return err
			}
			known.read[name] = values
		}
		for i, field := range fields[name] {
			*field.value = known.read[name][i].String()
		}
	}
	return nil
}

// readConfigMap returns the fields' values. No error shows one, since whoever reads
// the status may not be allowed to read the ConfigMap.
func (o *object) readConfigMap(ctx context.Context, name string, fields []configField) (values []uuid.UUID, err error) {
	var configMap corev1.ConfigMap
	err = o.cluster.inputs.Get(ctx, kube.ObjectKey{Namespace: o.kv.Namespace, Name: name}, &configMap)
	if apierrors.IsNotFound(err) {
		return nil, configMapError(fmt.Sprintf("There is no ConfigMap %s in this namespace, for %s.", name, fields[0].path))
	} else if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s: %w", name, err)
	}
	for _, field := range fields {
		text, ok := configMap.Data[field.key]
		if !ok {
			return nil, configMapError(fmt.Sprintf("ConfigMap %s has no key %s, for %s.", name, field.key, field.path))
		}
		value, err := uuid.Parse(strings.TrimSpace(text)) // A value made from a file ends in a newline.
		if err != nil {
			return nil, configMapError(fmt.Sprintf("Key %s of ConfigMap %s must hold a GUID, for %s.", field.key, name, field.path))
		}
		values = append(values, value)
	}
	return values, nil
}
