package install_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/credbroker/credbroker/internal/testenv"
)

func monitoring(file string) string { return testenv.Path("deploy", "monitoring", file) }

type rule struct {
	Alert       string            `json:"alert"`
	Expr        string            `json:"expr"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func alerts(t *testing.T) (rules []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	testenv.NoError(t, yaml.Unmarshal([]byte(readFile(t, monitoring("alerts.yaml"))), &file))
	for _, group := range file.Groups {
		rules = append(rules, group.Rules...)
	}
	return rules
}

// dashboardQueries returns each query as a rule, with Grafana's variables filled in.
func dashboardQueries(t *testing.T) (rules []rule) {
	t.Helper()
	var dashboard struct {
		Panels []struct{ Targets []rule }
	}
	testenv.NoError(t, json.Unmarshal([]byte(readFile(t, monitoring("dashboard.json"))), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, rule{Alert: fmt.Sprint("Query", len(rules)), Expr: strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")})
		}
	}
	return rules
}

func TestPromtoolAcceptsTheAlertsAndTheirTests(t *testing.T) {
	promtool := testenv.Program(t, "promtool")
	run(t, nil, promtool, "check", "rules", monitoring("alerts.yaml"))
	run(t, nil, promtool, "test", "rules", monitoring("alerts_test.yaml"))
}

func TestPromtoolAcceptsTheDashboardsQueries(t *testing.T) {
	queries := dashboardQueries(t)
	file, err := json.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": queries}}})
	testenv.NoError(t, err)
	report := run(t, nil, testenv.Program(t, "promtool"), "check", "rules", tempFile(t, string(file)))
	testenv.NoError(t, testenv.Mentions(report, fmt.Sprint(max(len(queries), 1), " rules found")))
}

func TestEachAlertFiresInATestAndHasARunbook(t *testing.T) {
	tests, runbooks := readFile(t, monitoring("alerts_test.yaml")), readFile(t, testenv.Path("docs/how-to/runbooks.md"))
	for _, r := range alerts(t) {
		if !strings.Contains(tests, fmt.Sprintf("alertname=%q", r.Alert)) {
			t.Errorf("%s fires in no test", r.Alert)
		}
		heading := strings.ReplaceAll(strings.TrimPrefix(r.Annotations["runbook"], "docs/how-to/runbooks.md#"), "-", " ")
		_, section, _ := strings.Cut(strings.ToLower(runbooks), "# "+heading+"\n")
		if section, _, _ = strings.Cut(section, "\n#"); !strings.Contains(section, "`"+strings.ToLower(r.Alert)+"`") {
			t.Errorf("%s points to no section of the runbooks that names it", r.Alert)
		}
	}
}

var (
	// In PromQL, a word that is followed by no parenthesis is a metric or an operator,
	// once lists of labels and ranges are gone.
	notSelectors = regexp.MustCompile(`\b(by|on|without) \([^)]*\)|\[\w+\]|\w+\(|\b(sum|min|max|and|or|unless)\b`)
	selector     = regexp.MustCompile(`([a-z_]+)(?:\{([^}]*)\})?`)
	matcher      = regexp.MustCompile(`(\w+)(?:=|!=|=~)"([^"]*)"`)
)

// checkMonitoredMetrics checks that a scrape has every metric that an alert or the
// dashboard names, with every label value that they select.
func checkMonitoredMetrics(t *testing.T, scraped string) error {
	t.Helper()
	for _, r := range slices.Concat(alerts(t), dashboardQueries(t)) {
		selectors := selector.FindAllStringSubmatch(notSelectors.ReplaceAllString(r.Expr, " "), -1)
		if len(selectors) == 0 {
			return fmt.Errorf("no metric is found in %s", r.Expr)
		}
		for _, s := range selectors {
			series := strings.Join(regexp.MustCompile(`(?m)^`+s[1]+`[{ ].*`).FindAllString(scraped, -1), "\n")
			if series == "" {
				return fmt.Errorf("%s is not exported: %s", s[1], r.Expr)
			}
			for _, m := range matcher.FindAllStringSubmatch(s[2], -1) {
				for value := range strings.SplitSeq(m[2], "|") {
					if m[1] != "job" && !strings.Contains(series, fmt.Sprintf("%s=%q", m[1], value)) {
						return fmt.Errorf("%s is not exported with %s=%q: %s", s[1], m[1], value, r.Expr)
					}
				}
			}
		}
	}
	return nil
}
