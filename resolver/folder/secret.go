package folder

import (
	"encoding/base64"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/object"
)

func parseSecret(meta *metav1.ObjectMeta, m manifest) *object.Object {
	var secret struct {
		envelope   `json:",inline"`
		Type       string            `json:"type"`
		Immutable  bool              `json:"immutable"`
		Data       map[string]string `json:"data"`
		StringData map[string]string `json:"stringData"`
	}
	fields := m.value.(map[string]any)
	problems := append(dropBadKeys(fields, "data"), dropBadKeys(fields, "stringData")...)
	problems = append(problems, strict.Decode(fields, "", &secret)...)
	data := map[string][]byte{}
	// Problems with a value name only its key, so that is where its line is noted.
	for _, key := range slices.Sorted(maps.Keys(secret.Data)) {
		path := strict.FieldPath("data", key)
		m.lines[strict.FieldPath("", key)] = m.lines[path]
		var err error
		if data[key], err = base64.StdEncoding.DecodeString(strings.Join(strings.Fields(secret.Data[key]), "")); err != nil {
			problems.Add(path, "is not base64: encode it, or move it to stringData")
		}
	}
	for key, text := range secret.StringData {
		m.lines[strict.FieldPath("", key)] = m.lines[strict.FieldPath("stringData", key)]
		data[key] = []byte(text)
	}
	o := object.NewSecret(meta, data)
	o.Problems = append(problems, o.Problems...)
	return o
}

// dropBadKeys removes the keys that no Secret can have, without quoting them:
// "KEY:value" with no space is one key, and holds the secret.
func dropBadKeys(fields map[string]any, section string) (problems object.Problems) {
	entries, _ := fields[section].(map[string]any)
	for key := range entries {
		if len(validation.IsConfigMapKey(key)) > 0 {
			delete(entries, key)
			problems.Add(section, "has a key that is not letters, digits and -_. alone: is a space missing after a colon?")
		}
	}
	return problems
}
