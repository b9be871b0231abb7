package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/resolver"
)

// result is all that the command prints.
type result struct {
	*resolver.Report
	Diff *diff `json:"diff,omitempty"`
}

type diff struct {
	Gains  []resolver.AccessRow `json:"gains"`
	Losses []resolver.AccessRow `json:"losses"`
}

// narrowTo drops what is about other namespaces, and reports whether the namespace is known.
// Findings stay, since one about a shared object can affect any namespace.
func (r *result) narrowTo(namespace string) bool {
	elsewhere := func(a resolver.AccessRow) bool { return a.Namespace != namespace }
	r.Namespaces = slices.DeleteFunc(r.Namespaces, func(n resolver.NamespaceReport) bool { return n.Name != namespace })
	r.Access = slices.DeleteFunc(r.Access, elsewhere)
	used := map[string]bool{}
	for _, a := range r.Access {
		used[a.Source] = true
	}
	r.Trust = slices.DeleteFunc(r.Trust, func(t resolver.Trust) bool { return !used[t.Object] && namespaceOf(t.Object) != namespace })
	if r.Diff == nil {
		return len(r.Namespaces) > 0
	}
	r.Diff.Gains, r.Diff.Losses = slices.DeleteFunc(r.Diff.Gains, elsewhere), slices.DeleteFunc(r.Diff.Losses, elsewhere)
	return len(r.Namespaces)+len(r.Diff.Gains)+len(r.Diff.Losses) > 0
}

// namespaceOf returns the namespace in KIND/NAMESPACE/NAME, or "" for KIND/NAME.
func namespaceOf(object string) string {
	if parts := strings.Split(object, "/"); len(parts) == 3 {
		return parts[1]
	}
	return ""
}

func (r *result) summary() string {
	parts := []string{count(len(r.Errors), "error", "errors"), count(len(r.Warnings), "warning", "warnings")}
	if len(r.Notes) > 0 {
		parts = append(parts, count(len(r.Notes), "unreadable Secret", "unreadable Secrets"))
	}
	if r.Diff != nil {
		parts = append(parts, count(len(r.Diff.Gains), "gain", "gains"), count(len(r.Diff.Losses), "loss", "losses"))
	}
	return strings.Join(parts, ", ") + "\n"
}

func count(n int, one, several string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, several)
}
