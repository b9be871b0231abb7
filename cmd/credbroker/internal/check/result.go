package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/report"
)

// result is all that the command prints.
type result struct {
	*report.Report
	diff *report.Diff // nil without --diff
}

// onlyNew drops the findings that the old version has too.
func onlyNew(findings []report.Finding) []report.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f report.Finding) bool { return f.Existing })
}

// narrowTo drops what is about other namespaces, and reports whether the namespace is known.
// Findings stay, since one about a shared object can affect any namespace.
func (r *result) narrowTo(namespace string) bool {
	elsewhere := func(a report.Access) bool { return a.Namespace != namespace }
	r.Namespaces = slices.DeleteFunc(r.Namespaces, func(n report.Namespace) bool { return n.Name != namespace })
	r.Access = slices.DeleteFunc(r.Access, elsewhere)
	used := map[string]bool{}
	for _, a := range r.Access {
		used[a.Source] = true
	}
	r.Trust = slices.DeleteFunc(r.Trust, func(t report.Trust) bool { return !used[t.Object] && namespaceOf(t.Object) != namespace })
	if r.diff == nil {
		return len(r.Namespaces) > 0
	}
	unrelated := func(c *report.Change) bool {
		c.Gained, c.Lost = slices.DeleteFunc(c.Gained, elsewhere), slices.DeleteFunc(c.Lost, elsewhere)
		isOwn := c.Object.Namespace == namespace || c.Object == object.Key{Kind: object.KindNamespace, Name: namespace}
		return !isOwn && len(c.Gained)+len(c.Lost) == 0
	}
	r.diff.Gains, r.diff.Losses = slices.DeleteFunc(r.diff.Gains, unrelated), slices.DeleteFunc(r.diff.Losses, unrelated)
	return len(r.Namespaces)+len(r.diff.Gains)+len(r.diff.Losses) > 0
}

// namespaceOf returns the namespace in KIND/NAMESPACE/NAME, or "" for KIND/NAME.
func namespaceOf(object string) string {
	if parts := strings.Split(object, "/"); len(parts) == 3 {
		return parts[1]
	}
	return ""
}

func (r *result) summary() string {
	errors, warnings := len(onlyNew(r.Errors)), len(onlyNew(r.Warnings))
	parts := []string{count(errors, "error", "errors"), count(warnings, "warning", "warnings")}
	if old := len(r.Errors) + len(r.Warnings) - errors - warnings; old > 0 {
		parts = append(parts, count(old, "older finding", "older findings"))
	}
	if len(r.Notes) > 0 {
		parts = append(parts, count(len(r.Notes), "unreadable Secret", "unreadable Secrets"))
	}
	if r.diff != nil {
		parts = append(parts, count(len(r.diff.Gains), "gain", "gains"), count(len(r.diff.Losses), "loss", "losses"))
	}
	return strings.Join(parts, ", ") + "\n"
}

func count(n int, one, several string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, several)
}
