package object

import "strings"

// These checks run on every request, so they are loops and not the regular
// expressions of k8s.io/apimachinery, with which a fuzz test compares them.

// IsNamespaceName reports whether s can name a namespace.
func IsNamespaceName(s string) bool { return len(s) <= 63 && isLabel(s) }

// IsObjectName reports whether s can name a Secret or a custom resource.
func IsObjectName(s string) bool {
	for label := range strings.SplitSeq(s, ".") {
		if !isLabel(label) {
			return false
		}
	}
	return len(s) <= 253
}

func isLabel(s string) bool {
	for i := range len(s) {
		c := s[i]
		inner := i > 0 && i < len(s)-1
		if (c < 'a' || c > 'z') && (c < '0' || c > '9') && (c != '-' || !inner) {
			return false
		}
	}
	return s != ""
}

// IsPrintable reports whether s is ASCII with no spaces or control characters.
func IsPrintable(s string) bool {
	for i := range len(s) {
		if s[i] <= ' ' || s[i] > '~' {
			return false
		}
	}
	return true
}
