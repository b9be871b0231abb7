// Package docs_test checks the manual's links, and writes the tables that come from the code.
package docs_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/testenv"
)

var update = flag.Bool("update", false, "write the manual's generated tables again")

// Each table stands in its page between <!-- generated: NAME --> and <!-- end -->.
var tables = []struct {
	page, name string
	rows       func(*testing.T) [][]string // The first is the header.
}{
	{"reference/reasons.md", "reasons", reasons},
	{"how-to/controllers.md", "conditions", conditions},
	{"how-to/operations.md", "metrics", metrics},
	{"reference/keyvault.md", "vault reasons", vaultReasons},
}

func TestTheGeneratedTablesAreCurrent(t *testing.T) {
	for _, table := range tables {
		path, start := testenv.Path("docs", table.page), "<!-- generated: "+table.name+" -->\n"
		before, rest, _ := strings.Cut(read(t, path), start)
		got, after, found := strings.Cut(rest, "<!-- end -->")
		want := "\n" + markdown(table.rows(t)) + "\n"
		switch {
		case !found:
			t.Errorf("%s has no place for the %s", table.page, table.name)
		case *update:
			testenv.NoError(t, os.WriteFile(path, []byte(before+start+want+"<!-- end -->"+after), 0o600))
		case got != want:
			t.Errorf("%s is out of date, so run make generate:\n%s", table.page, cmp.Diff(got, want))
		}
	}
}

func markdown(rows [][]string) string {
	var lines []string
	for _, row := range rows {
		lines = append(lines, "| "+strings.Join(row, " | ")+" |\n")
	}
	return strings.Join(slices.Insert(lines, 1, strings.Repeat("|---", len(rows[0]))+"|\n"), "")
}

func quoted(names ...string) string {
	return "`" + strings.Join(names, "`, `") + "`"
}

// declarations returns the matches of pattern in source. Each occurrence of marker must have one, so
// that a declaration in another form is not left out.
func declarations(t *testing.T, source, marker, pattern string) [][]string {
	t.Helper()
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(source, -1)
	if want := strings.Count(source, marker); want == 0 || len(matches) != want {
		t.Fatalf("the code has %s %d times, but %d matches of %s", marker, want, len(matches), pattern)
	}
	return matches
}

func reasons(t *testing.T) [][]string {
	rows := [][]string{{"Reason", "Code", "When"}}
	for _, match := range declarations(t, read(t, testenv.Path("api/brokerv1/reason.go")), `Reason = "`, `Reason = "(\w+)" +// (.*)`) {
		rows = append(rows, []string{quoted(match[1]), brokerv1.Reason(match[1]).Code().String(), match[2]})
	}
	return rows
}

func conditions(*testing.T) [][]string {
	failures := []*client.Error{{Code: codes.Unavailable}}
	for _, reason := range brokerv1.Reasons() {
		failures = append(failures, &client.Error{Code: reason.Code(), Reason: reason})
	}
	byOutcome := map[string][]string{}
	for _, failure := range failures {
		ready, _ := kit.NotReady(failure)
		usage := kit.PrincipalConditions(failure)[0]
		outcome := fmt.Sprint(ready.Severity, " | ", usage.Status)
		if usage.Status == "False" {
			outcome += ", " + quoted(usage.Reason)
		}
		byOutcome[outcome] = append(byOutcome[outcome], ready.Reason)
	}
	rows := [][]string{{"`Ready` reason", "Severity", "`PrincipalUsageAllowed`"}}
	for _, outcome := range slices.Sorted(maps.Keys(byOutcome)) {
		rows = append(rows, slices.Concat([]string{quoted(slices.Sorted(slices.Values(byOutcome[outcome]))...)}, strings.Split(outcome, " | ")))
	}
	return rows
}

// metrics reads the source, since a running process exports some metrics only with a flag.
func metrics(t *testing.T) [][]string {
	var source strings.Builder
	for _, path := range filesEndingIn(t, ".go") {
		isProduct := slices.ContainsFunc([]string{"server", "cmd", "reconciler"}, func(dir string) bool { return strings.HasPrefix(path, testenv.Path(dir)) })
		if isProduct && !strings.HasSuffix(path, "_test.go") {
			source.WriteString(read(t, path))
		}
	}
	var rows [][]string
	for _, match := range declarations(t, source.String(), `"credbroker_`, `"(credbroker_\w+)",\s*(?:Help: +)?"(.*?)\.?"(?:[\s,}]*\[\]string\{(.*?)\})?`) {
		name, help, labels := match[1], match[2], strings.NewReplacer(`"`, "", " ", "").Replace(match[3])
		if labels != "" {
			name += "{" + labels + "}"
		}
		rows = append(rows, []string{quoted(name), help})
	}
	slices.SortFunc(rows, slices.Compare)
	return slices.Insert(rows, 0, []string{"Metric", "Meaning"})
}

func vaultReasons(t *testing.T) [][]string {
	source := read(t, testenv.Path("reconciler/keyvault/internal/vault/reasons.go"))
	bySeverity := map[string][]string{}
	for _, match := range declarations(t, source, `newReason("`, `newReason\("(\w+)", (?:v1alpha1.Severity(\w+)|"")`) {
		bySeverity[match[2]] = append(bySeverity[match[2]], match[1])
	}
	rows := [][]string{{"Severity", "Reasons"}}
	for _, severity := range []string{"Info", "Warning", "Error"} {
		rows = append(rows, []string{severity, quoted(bySeverity[severity]...)})
	}
	return rows
}
