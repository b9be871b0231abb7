package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/group"
)

// shown is how many similar items are printed before the rest are summarized.
const shown = 3

// page is text for a terminal. All that is written to it is made printable.
type page struct{ strings.Builder }

func (p *page) line(level int, text string) { p.WriteString(output.Wrap(level, text)) }

// endSection leaves one empty line after whatever was written.
func (p *page) endSection() {
	if p.Len() > 0 && !strings.HasSuffix(p.String(), "\n\n") {
		p.WriteString("\n")
	}
}

// fold is group.By, but each item of a small group becomes a group of its own.
func fold[T any, K comparable](items []T, key func(T) K) (groups [][]T) {
	for _, same := range group.By(items, key) {
		if len(same) > shown {
			groups = append(groups, same)
			continue
		}
		for _, item := range same {
			groups = append(groups, []T{item})
		}
	}
	return groups
}

func mapSlice[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

func distinct(texts []string) []string { return slices.Compact(slices.Sorted(slices.Values(texts))) }

// abbreviate lists the first few names, and counts the rest.
func abbreviate(names []string) string {
	if len(names) <= shown+1 {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}

// generalize writes {namespace} for each path segment of text that is the namespace.
func generalize(text, namespace string) string {
	segments := strings.Split(text, "/")
	for i, segment := range segments {
		if i > 0 && segment == namespace {
			segments[i] = "{namespace}"
		}
	}
	return strings.Join(segments, "/")
}
