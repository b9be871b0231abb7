package object

import (
	"errors"
	"iter"
	"strings"

	"github.com/credbroker/credbroker/resolver/internal/strict"
)

// NamespaceSegment stands for the target's namespace, in a grant and in a role.
const NamespaceSegment = "{namespace}"

// anyLastSegment ends a caller that has NamespaceSegment, and stands for any of that namespace's
// ServiceAccounts.
const anyLastSegment = "/*"

// IsWildcard reports whether a grant's caller stands for any number of names.
func IsWildcard(pattern string) bool { return strings.HasSuffix(pattern, anyLastSegment) }

// WildcardOf returns a caller with "*" as its last segment, or unchanged if it has no segments.
func WildcardOf(caller string) string {
	if i := strings.LastIndexByte(caller, '/'); i >= 0 {
		return caller[:i] + anyLastSegment
	}
	return caller
}

// CallerPatterns yields each way in which a grant can name caller when it acts for namespace: as it
// is, with a path segment replaced by NamespaceSegment, and as the wildcard of that.
func CallerPatterns(caller, namespace string) iter.Seq[string] {
	return func(yield func(string) bool) {
		// A name that holds the placeholder itself must not match a pattern.
		if strings.Contains(caller, NamespaceSegment) || !yield(caller) {
			return
		}
		_, rest, isURI := strings.Cut(caller, "://")
		if !isURI || !IsNamespaceName(namespace) {
			return
		}
		for _, rest, more := strings.Cut(rest, "/"); more; {
			start := len(caller) - len(rest)
			var segment string
			if segment, rest, more = strings.Cut(rest, "/"); segment != namespace {
				continue
			}
			pattern := caller[:start] + NamespaceSegment + caller[start+len(segment):]
			if !yield(pattern) || more && !IsWildcard(pattern) && !yield(WildcardOf(pattern)) {
				return
			}
		}
	}
}

// AllCallerPatterns is CallerPatterns for every namespace. It may repeat a pattern.
func AllCallerPatterns(caller string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for namespace := range strings.SplitSeq(caller, "/") {
			for pattern := range CallerPatterns(caller, namespace) {
				if !yield(pattern) {
					return
				}
			}
		}
	}
}

func checkCallers(o *Object, callers []string) {
	if len(callers) == 0 {
		o.Problems.Add("spec.callers", "is required: list the names in the callers' certificates")
	}
	for i, caller := range callers {
		if err := checkCaller(caller); err != nil {
			o.Problems.Add(strict.ItemPath("spec.callers", i), "is %.100q, but %v", caller, err)
		}
	}
}

func checkCaller(caller string) error {
	if strings.Contains(caller, NamespaceSegment) {
		caller = strings.TrimSuffix(caller, anyLastSegment)
	}
	if caller == "" || !IsPrintable(caller) || strings.Contains(caller, "*") {
		return errors.New("a caller has no spaces, and no wildcards except a last segment * after " + NamespaceSegment)
	}
	if !strings.ContainsAny(caller, "{}") {
		return nil
	}
	const sample = "x"
	for pattern := range CallerPatterns(strings.Replace(caller, NamespaceSegment, sample, 1), sample) {
		if pattern == caller && strings.Count(caller, "{") == 1 {
			return nil
		}
	}
	return errors.New(NamespaceSegment + " is the only placeholder, and stands once, as a whole segment of a URI's path")
}
