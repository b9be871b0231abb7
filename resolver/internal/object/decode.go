package object

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Unquoted is a YAML number or boolean as it was typed. The field that it lands
// in decides what it is, so an external ID of 00123 keeps its zeros.
type Unquoted string

// Bool reads u as Kubernetes would, which takes YAML 1.1's words too.
func (u Unquoted) Bool() (value, ok bool) {
	switch strings.ToLower(string(u)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	}
	return false, false
}

// Decode fills into from value, strictly. Unlike encoding/json it reports every
// fault by its path with a fix, never quotes a value, and fills what it can.
func Decode(value any, path string, into any) Problems {
	var d decoder
	data, err := json.Marshal(d.conform(value, reflect.TypeOf(into), path))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		d.problems.Add(path, "cannot be read")
	}
	return d.problems
}

// refuseBlank is for a field that narrows access, which a template that left it blank
// must not be taken to have left out.
func refuseBlank(o *Object, spec any, field string) {
	fields, _ := spec.(map[string]any)
	if value, given := fields[field]; given && value == nil {
		o.Problems.Add("spec."+field, "is blank: fill it in, or remove the field")
	}
}

type decoder struct{ problems Problems }

// conform returns value in the shape of t, with nil for each part that is not.
func (d *decoder) conform(value any, t reflect.Type, path string) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	// Times and managed fields come along in exported objects, and decide nothing.
	if value == nil || t == reflect.TypeFor[metav1.Time]() || t == reflect.TypeFor[metav1.FieldsV1]() {
		return nil
	}
	switch t.Kind() {
	case reflect.Interface:
		return nil
	case reflect.Struct, reflect.Map:
		return d.conformMap(value, t, path)
	case reflect.Slice:
		return d.conformList(value, t.Elem(), path)
	default:
		return d.conformScalar(value, t, path)
	}
}

var missingSpace = regexp.MustCompile(`^([a-zA-Z]+):\S`)

func (d *decoder) conformMap(value any, t reflect.Type, path string) any {
	in, ok := value.(map[string]any)
	if !ok {
		text, _ := value.(string)
		if m := missingSpace.FindStringSubmatch(text); m != nil && t.Kind() == reflect.Struct && fieldsOf(t)[m[1]] != nil {
			d.problems.Add(FieldPath(path, m[1]), "needs a space after its colon")
		} else {
			d.problems.Add(path, `must be a map, not %s: write each entry on its own line, as "key: value"`, shapeOf(value))
		}
		return nil
	}
	var fields map[string]reflect.Type
	if t.Kind() == reflect.Struct {
		fields = fieldsOf(t)
	}
	out := make(map[string]any, len(in))
	for _, key := range slices.Sorted(maps.Keys(in)) {
		name, _, ranOn := cutRunOn(key)
		switch keyPath := FieldPath(path, key); {
		case fields == nil:
			out[key] = d.conform(in[key], t.Elem(), keyPath)
		case fields[key] != nil:
			out[key] = d.conform(in[key], fields[key], keyPath)
		case ranOn: // The rest of it may be a secret.
			d.problems.Add(FieldPath(path, name), `has run into its value: write "key: value", with the space`)
		default:
			d.problems.Add(keyPath, "is not a field: %s", suggestField(key, slices.Sorted(maps.Keys(fields))))
		}
	}
	return out
}

// cutRunOn splits a key that has run into its value, as "name:value" has.
func cutRunOn(key string) (name, value string, ranOn bool) {
	const separators = ": ="
	i := strings.IndexAny(key, separators)
	if i < 0 {
		return key, "", false
	}
	return key[:i], strings.TrimLeft(key[i:], separators), true
}

func (d *decoder) conformList(value any, item reflect.Type, path string) any {
	in, ok := value.([]any)
	if !ok {
		d.problems.Add(path, `must be a list, not %s: write each item on its own line, after "- "`, shapeOf(value))
		return nil
	}
	out := make([]any, len(in))
	for i, v := range in {
		out[i] = d.conform(v, item, ItemPath(path, i))
	}
	return out
}

func (d *decoder) conformScalar(value any, t reflect.Type, path string) any {
	text, unquoted := value.(Unquoted)
	switch t.Kind() {
	case reflect.String:
		if _, ok := value.(string); ok || unquoted {
			return value
		}
		d.problems.Add(path, "must be a string, not %s: put it in quotes", shapeOf(value))
	case reflect.Bool:
		if b, ok := value.(bool); ok {
			return b
		}
		if b, ok := text.Bool(); ok {
			return b
		}
		d.problems.Add(path, "must be true or false, without quotes")
	default:
		if n, ok := value.(int64); ok {
			text = Unquoted(strconv.FormatInt(n, 10))
		}
		if n, err := strconv.ParseInt(string(text), 10, t.Bits()); err == nil {
			return n
		}
		d.problems.Add(path, "must be a whole number, without quotes")
	}
	return nil
}

// fieldsOf returns a struct's fields by their JSON names.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, fieldsOf(f.Type))
		}
	}
	return fields
}

func shapeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "a map"
	case []any:
		return "a list"
	case string:
		return "a string"
	default:
		return "a single value"
	}
}

func suggestField(key string, known []string) string {
	for _, name := range known {
		if IsNear(strings.ToLower(key), strings.ToLower(name)) {
			return "did you mean " + name + "?"
		}
	}
	return "remove it, or use one of " + strings.Join(known, ", ")
}

// IsNear reports whether a could be a slip of the fingers for b.
func IsNear(a, b string) bool {
	const slips = 2
	return len(a) <= len(b)+slips && levenshtein.ComputeDistance(a, b) <= slips
}
