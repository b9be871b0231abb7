package text

import "github.com/agnivade/levenshtein"

// IsTypoOf reports whether a is within two edits of b.
func IsTypoOf(a, b string) bool {
	const maxEdits = 2
	return len(a) <= len(b)+maxEdits && levenshtein.ComputeDistance(a, b) <= maxEdits
}
