package inject

import (
	"bytes"
	"errors"
	"io"
	"iter"
	"slices"

	"go.yaml.in/yaml/v3"
)

// parse returns a document's nodes, with a copy in the place of each alias. So a change to one
// node changes no other.
func parse(document []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(document))
	var root yaml.Node
	switch err := decoder.Decode(&root); {
	case errors.Is(err, io.EOF):
		return &yaml.Node{Kind: yaml.DocumentNode, Content: []*yaml.Node{{}}}, nil
	case err != nil:
		return nil, err
	case !errors.Is(decoder.Decode(new(yaml.Node)), io.EOF):
		return nil, errors.New("separate documents with a line that holds only ---")
	}
	// This refuses a key that is given twice, and aliases that expand without end.
	if err := root.Decode(new(any)); err != nil {
		return nil, err
	}
	return expand(&root), nil
}

func expand(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return expand(node.Alias)
	}
	expanded := *node
	expanded.Anchor, expanded.Content = "", nil
	if node.Style == yaml.FoldedStyle {
		expanded.Style = yaml.LiteralStyle // The encoder adds line breaks to folded text.
	}
	for _, child := range node.Content {
		expanded.Content = append(expanded.Content, expand(child))
	}
	if i := indexOf(&expanded, "<<"); i >= 0 && expanded.Content[i].Tag == "!!merge" {
		sources := expanded.Content[i+1 : i+2]
		if sources[0].Kind == yaml.SequenceNode {
			sources = sources[0].Content
		}
		expanded.Content = slices.Concat(expanded.Content[:i], expanded.Content[i+2:])
		for _, source := range sources {
			for entry := range slices.Chunk(source.Content, 2) {
				if indexOf(&expanded, entry[0].Value) < 0 {
					expanded.Content = append(expanded.Content, entry...)
				}
			}
		}
	}
	return &expanded
}

// walk yields a node, and then all below it.
func walk(root *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) {
		for pending := []*yaml.Node{root}; len(pending) > 0 && yield(pending[0]); {
			pending = append(pending[1:], pending[0].Content...)
		}
	}
}

// indexOf returns the position of a key in a mapping's content, or -1.
func indexOf(mapping *yaml.Node, key string) int {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// get follows keys through mappings. It returns nil for a value that is missing or null.
func get(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		i := indexOf(node, key)
		if i < 0 || node.Content[i+1].Tag == "!!null" {
			return nil
		}
		node = node.Content[i+1]
	}
	return node
}

// valueOf is get for a scalar. It returns "" for none.
func valueOf(node *yaml.Node, keys ...string) string {
	if found := get(node, keys...); found != nil {
		return found.Value
	}
	return ""
}

// itemsOf is get for the content of a sequence or a mapping.
func itemsOf(node *yaml.Node, keys ...string) []*yaml.Node {
	if found := get(node, keys...); found != nil {
		return found.Content
	}
	return nil
}

// set gives a mapping's key a value, and keeps the old value's comment.
func set(mapping *yaml.Node, key string, value *yaml.Node) {
	if i := indexOf(mapping, key); i >= 0 {
		value.LineComment = mapping.Content[i+1].LineComment
		mapping.Content[i+1] = value
		return
	}
	mapping.Content = append(mapping.Content, scalar(key), value)
}

// ensure returns the value of a mapping's key, which it adds if there is none.
func ensure(mapping *yaml.Node, key string, kind yaml.Kind) *yaml.Node {
	if len(itemsOf(mapping, key)) == 0 {
		set(mapping, key, &yaml.Node{Kind: kind})
	}
	return get(mapping, key)
}

func scalar(value string) *yaml.Node {
	var node yaml.Node
	node.SetString(value)
	return &node
}
