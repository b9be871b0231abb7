package object

import (
	"slices"
	"strings"
)

// nameSet is the identities that a grant lists. The zero value is empty.
type nameSet struct {
	exact []string // sorted
	// around has the text before and after NamespaceSegment, for each name that has it.
	around [][2]string
}

// add returns false for text that cannot name an identity.
func (s *nameSet) add(name string) bool {
	if before, after, found := strings.Cut(name, NamespaceSegment); found {
		s.around = append(s.around, [2]string{before, after})
		return IsObjectName(before + "x" + after)
	}
	i, _ := slices.BinarySearch(s.exact, name)
	s.exact = slices.Insert(s.exact, i, name)
	return IsObjectName(name)
}

// has reports whether name is in the set for a namespace, or with "" for some namespace.
func (s *nameSet) has(name, namespace string) bool {
	_, found := slices.BinarySearch(s.exact, name)
	return found || slices.ContainsFunc(s.around, func(text [2]string) bool {
		rest, starts := strings.CutPrefix(name, text[0])
		middle, ends := strings.CutSuffix(rest, text[1])
		return starts && ends && middle != "" && (middle == namespace || namespace == "")
	})
}
