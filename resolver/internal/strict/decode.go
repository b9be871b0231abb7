// Package strict decodes an object's fields and reports every mistake by its path,
// with a fix. No message quotes a value, since any value may be a secret.
package strict

import (
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/text"
)

// Unquoted is a YAML number or boolean as it was typed. The type of its field
// decides how it is read, so an external ID of 00123 keeps its zeros.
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
// mistake by its path with a fix, never quotes a value, and fills what it can.
func Decode(value any, path string, into any) Problems {
	var d decoder
	data, err := json.Marshal(d.normalize(value, reflect.TypeOf(into), path))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		d.problems.Add(path, "cannot be read")
	}
	for i := range d.problems {
		d.problems[i].undecoded = true
	}
	return d.problems
}

type decoder struct{ problems Problems }

// normalize returns value in the shape of t. A part that does not fit becomes nil.
func (d *decoder) normalize(value any, t reflect.Type, path string) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	// Times and managed fields are present in exported objects, and are not used.
	if value == nil || t == reflect.TypeFor[metav1.Time]() || t == reflect.TypeFor[metav1.FieldsV1]() {
		return nil
	}
	switch t.Kind() {
	case reflect.Interface:
		return nil
	case reflect.Struct, reflect.Map:
		return d.normalizeMap(value, t, path)
	case reflect.Slice:
		return d.normalizeList(value, t.Elem(), path)
	default:
		return d.normalizeScalar(value, t, path)
	}
}

var missingSpace = regexp.MustCompile(`^([a-zA-Z]+):\S`)

func (d *decoder) normalizeMap(value any, t reflect.Type, path string) any {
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
		name, _, joined := CutJoinedKey(key)
		switch keyPath := FieldPath(path, key); {
		case fields == nil:
			out[key] = d.normalize(in[key], t.Elem(), keyPath)
		case fields[key] != nil:
			out[key] = d.normalize(in[key], fields[key], keyPath)
		case d.problems.IsFull(): // A suggestion is slow to find.
		case joined: // The rest of it may be a secret.
			d.problems.Add(FieldPath(path, name), `has run into its value: write "key: value", with the space`)
		default:
			d.problems.Add(keyPath, "is not a field: %s", suggestField(key, slices.Sorted(maps.Keys(fields))))
		}
	}
	return out
}

// CutJoinedKey splits a key such as "name:value", where the space after the colon
// is missing and YAML took the value for part of the key.
func CutJoinedKey(key string) (name, value string, joined bool) {
	const separators = ": ="
	i := strings.IndexAny(key, separators)
	if i < 0 {
		return key, "", false
	}
	return key[:i], strings.TrimLeft(key[i:], separators), true
}

func (d *decoder) normalizeList(value any, item reflect.Type, path string) any {
	in, ok := value.([]any)
	if !ok {
		d.problems.Add(path, `must be a list, not %s: write each item on its own line, after "- "`, shapeOf(value))
		return nil
	}
	out := make([]any, len(in))
	for i, v := range in {
		out[i] = d.normalize(v, item, ItemPath(path, i))
	}
	return out
}

func (d *decoder) normalizeScalar(value any, t reflect.Type, path string) any {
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

// knownFields holds the results of fieldsOf, which would take a seventh of a folder's load.
var knownFields sync.Map

// fieldsOf returns a struct's fields by their JSON names. The map is shared.
func fieldsOf(t reflect.Type) map[string]reflect.Type {
	if fields, ok := knownFields.Load(t); ok {
		return fields.(map[string]reflect.Type)
	}
	fields := map[string]reflect.Type{}
	for f := range t.Fields() {
		if name, _, _ := strings.Cut(f.Tag.Get("json"), ","); name != "" {
			fields[name] = f.Type
		} else if f.Anonymous {
			maps.Copy(fields, fieldsOf(f.Type))
		}
	}
	knownFields.Store(t, fields)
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
		if text.IsTypoOf(strings.ToLower(key), strings.ToLower(name)) {
			return "did you mean " + name + "?"
		}
	}
	return "remove it, or use one of " + strings.Join(known, ", ")
}
