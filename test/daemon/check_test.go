package daemon_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func TestCheckAcceptsTheExamplesTogether(t *testing.T) {
	args := []string{"check"}
	for _, name := range []string{"aws-identities.yaml", "azure-credentials.yaml", "grants.yaml"} {
		args = append(args, testenv.Path("deploy", "examples", name))
	}
	stdout, stderr, code := testenv.Run(t, nil, testenv.Binary(t), args...)
	if code != 0 {
		t.Errorf("exit code %d: %s%s", code, stdout, stderr)
	}
	testenv.WantMentions(t, stdout, "team-a/aso-credential (workload identity)", "AWSClusterStaticIdentity/test-account (source)",
		"system:serviceaccount:test:aws-workload", "0 errors, 0 warnings\n")
}

func TestCheckFailsWithTheFileLineAndField(t *testing.T) {
	dir := t.TempDir()
	path := fx.Write(t, dir, "a.yaml", fx.AzureSecret("a", fx.NamespaceSecret, "a", "note: x", `AUTH_MODE: ""`), fx.Role("r", "", "{}", `"\e[2J": x`))
	stdout, _, code := testenv.Run(t, nil, testenv.Binary(t), "check", dir)
	testenv.WantMentions(t, stdout, path+":10: error: Secret/a/aso-credential: AUTH_MODE is blank")
	if code != 1 || strings.ContainsAny(stdout, "\x1b") {
		t.Errorf("exit code %d, with %q", code, stdout)
	}

	fx.Write(t, dir, "b.yaml", "{")
	fx.Write(t, dir, "c.yaml", "}")
	stdout, _, code = testenv.Run(t, nil, testenv.Binary(t), "check", dir, "-o", "json")
	var report struct{ Errors, Namespaces []any }
	testenv.NoError(t, json.Unmarshal([]byte(stdout), &report))
	if code != 1 || len(report.Errors) != 2 || len(report.Namespaces) != 0 {
		t.Errorf("exit code %d, with %s", code, stdout)
	}
}

func TestCheckRefusesAFlagThatItWouldIgnore(t *testing.T) {
	for flag, source := range map[string]string{"--watch-namespaces": t.TempDir(), "--service-account-tokens": "--kubeconfig=absent"} {
		_, stderr, code := testenv.Run(t, nil, testenv.Binary(t), "check", source, flag, "a")
		testenv.WantMentions(t, stderr, flag+" goes with")
		if code != 1 {
			t.Errorf("%s: exit code %d", flag, code)
		}
	}
}

func TestCheckRefusesAnAliasBombUnderACapOnMemoryAndTime(t *testing.T) {
	bomb := "a: &a [" + strings.Repeat("x,", 100) + "]"
	for name := 'b'; name <= 'z'; name++ {
		bomb += "\n" + string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+",", 100) + "]"
	}
	// 1 GiB of data, and 20 s of CPU.
	stdout, _, code := testenv.Run(t, nil, "sh", "-c", `ulimit -d 1048576; ulimit -t 20; exec "$0" check "$1"`, testenv.Binary(t), fx.Write(t, t.TempDir(), "bomb.yaml", bomb))
	testenv.WantMentions(t, stdout, "aliases that expand too far")
	if code != 1 {
		t.Errorf("exit code %d", code)
	}
}
