package folder

import (
	"go.yaml.in/yaml/v3"

	"github.com/credbroker/credbroker/resolver/internal/strict"
)

// asJSON returns a copy of a document's value as kubectl would send it to an API server.
func asJSON(value any) any {
	switch value := value.(type) {
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, inner := range value {
			fields[key] = asJSON(inner)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = asJSON(item)
		}
		return items
	case strict.Unquoted:
		if b, ok := value.Bool(); ok {
			return b
		}
		var number float64
		_ = yaml.Unmarshal([]byte(value), &number) // The parser has taken it for one.
		if whole := int64(number); float64(whole) == number {
			return whole
		}
		return number
	}
	return value
}
