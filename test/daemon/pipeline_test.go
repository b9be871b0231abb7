package daemon_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// bash runs a script in dir, with credbroker on its PATH.
func bash(t *testing.T, dir, script string, env ...string) (output string, exitCode int) {
	t.Helper()
	env = append(env, "HOME="+t.TempDir(), "PATH="+filepath.Dir(testenv.Binary(t))+":"+os.Getenv("PATH"))
	stdout, stderr, code := testenv.Run(t, env, testenv.Program(t, "bash"), "-eo", "pipefail", "-c", `cd "$0"; `+script, dir)
	return stdout + stderr, code
}

func TestCheckReadsHelmAndKustomizeOutputWithEncryptedSecretsFromAPipe(t *testing.T) {
	for program, command := range map[string]string{"helm": "helm template shop chart", "kubectl": "kubectl kustomize ."} {
		t.Run(program, func(t *testing.T) {
			testenv.Program(t, program)
			output, code := bash(t, "testdata/gitops", command+" | credbroker check --strict --default-namespace shop -")
			testenv.WantMentions(t, output, "0 errors, 0 warnings, 3 unreadable Secrets\n", "AWSClusterRoleIdentity/shop",
				"Secret/shop/aso-credential (unreadable), the default", "Secret/blog/aso-credential (unreadable), the default")
			if code != 0 || strings.Contains(output, "database") {
				t.Errorf("exit code %d, with:\n%s", code, output)
			}
		})
	}
}

func TestCheckAcceptsOurOwnChartFromAPipe(t *testing.T) {
	testenv.Program(t, "helm")
	output, code := bash(t, testenv.Path(), "helm template credbroker deploy/chart --namespace credbroker-system --set keyvault.enabled=true | credbroker check -")
	testenv.WantMentions(t, output, "0 errors")
	if code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestTheExamplePullRequestCheckFailsOnAGainUntilItIsApproved(t *testing.T) {
	testenv.Program(t, "kubectl")
	var workflow struct {
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	testenv.NoError(t, yaml.Unmarshal([]byte(read(t, testenv.Path("examples", "pull-request-check", "workflow.yaml"))), &workflow))
	steps := workflow.Jobs["check"].Steps
	script := steps[len(steps)-1].Run

	dir := t.TempDir()
	for _, side := range []string{"old", "new"} {
		testenv.NoError(t, os.CopyFS(filepath.Join(dir, side, "prod"), os.DirFS("testdata/gitops")))
	}
	env := []string{"OVERLAY=prod", "CREDBROKER_DEFAULT_NAMESPACE=shop", "APPROVED=false"}
	if output, code := bash(t, dir, script, env...); code != 0 {
		t.Errorf("with no change, the exit code is %d:\n%s", code, output)
	}

	templates := filepath.Join(dir, "new", "prod", "chart", "templates")
	access := strings.NewReplacer("[shop, blog]", "[shop, blog, wiki]", "[shop]}\n  secretRef", "[shop, wiki]}\n  secretRef").Replace(read(t, filepath.Join(templates, "access.yaml")))
	fx.Write(t, templates, "access.yaml", access, fx.Namespace("wiki"), fx.Role("wiki", "Static/root", "{list: [wiki]}"), fx.AzureSecret("wiki", fx.NamespaceSecret, "wiki"))
	for approved, want := range map[string]int{"false": 1, "true": 0} {
		output, code := bash(t, dir, script, append(env, "APPROVED="+approved)...)
		testenv.WantMentions(t, output, "+ AWSClusterRoleIdentity/wiki: new, "+fx.RoleARN("wiki"), "4 gains, 0 losses")
		if code != want || strings.Count(output, "\n") > 24 {
			t.Errorf("with a new tenant and the approval %s, the exit code is %d:\n%s", approved, code, output)
		}
	}
}
