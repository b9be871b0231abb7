package object

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unique"
)

// Origin is the place of an object in a file.
type Origin struct {
	File  string
	first int // the object's line
	// layout is "\nPATH\tOFFSET" for each field, counted from first. Objects that are written
	// alike share it, which saves a fifth of a large folder's memory.
	layout unique.Handle[string]
}

// NewOrigin takes the line of each field, by its FieldPath. "" is the object itself.
func NewOrigin(file string, lines map[string]int) *Origin {
	first := lines[""]
	var layout []byte
	for _, field := range slices.Sorted(maps.Keys(lines)) {
		layout = fmt.Appendf(layout, "\n%s\t%d", field, lines[field]-first)
	}
	return &Origin{File: file, first: first, layout: unique.Make(string(layout))}
}

// Line returns the line of field or, if it is absent, of what should hold it.
func (o *Origin) Line(field string) int {
	for {
		_, rest, found := strings.Cut(o.layout.Value(), "\n"+field+"\t")
		if found || field == "" {
			number, _, _ := strings.Cut(rest, "\n")
			offset, _ := strconv.Atoi(number)
			return o.first + offset
		}
		field = field[:max(0, strings.LastIndexAny(field, ".["))]
	}
}
