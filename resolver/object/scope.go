package object

import (
	"net/url"
	"strings"
)

// DefaultScopeSuffix ends every scope that an application can ask Entra for.
const DefaultScopeSuffix = "/.default"

// ParseScope returns the resource that a scope is for, in the form in which grants
// compare it. It returns false if Entra would reject the scope.
func ParseScope(text string) (resource string, ok bool) {
	uri, ok := strings.CutSuffix(text, DefaultScopeSuffix)
	if !ok || len(text) > 512 || !IsPrintable(text) || strings.Contains(text, "*") || strings.HasSuffix(uri, "//") {
		return "", false
	}
	u, err := url.Parse(uri)
	if err != nil || u.Scheme == "" && !IsGUID(strings.ToLower(uri)) {
		return "", false
	}
	if u.Scheme == "" || len(u.Path) <= 1 && u.Opaque == "" { // Only a path is case-sensitive.
		uri = strings.ToLower(uri)
	}
	return strings.TrimSuffix(uri, "/"), true
}
