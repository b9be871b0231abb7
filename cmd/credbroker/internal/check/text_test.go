package check_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// tenants each have a federated Azure credential, a role and a grant.
func tenants(n int) []string {
	documents := list(fx.Static("root", "{}"), fx.Keys("root", "root"))
	for i := range n {
		name := fmt.Sprintf("team-%03d", i)
		documents = append(documents, fx.AzureIDs(name, fx.NamespaceSecret, name), fx.Role(fmt.Sprint("role", i), "Static/root", "{list: ["+name+"]}"),
			fx.Grant(name, "spiffe://cluster.local/ns/"+name+"/sa/deployer", "namespaces: {list: ["+name+"]}", "azure: {}", "aws: {}"))
	}
	return documents
}

func TestTwoHundredTenantsFitATerminalWithTheProblemsFirst(t *testing.T) {
	stdout, _ := run(append(tenants(200), fx.AzureSecret("odd", fx.NamespaceSecret, "odd", "AUTH_MODE: x")), "-")
	lines := strings.Split(stdout, "\n")
	testenv.WantMentions(t, lines[0], "error: Secret/odd/aso-credential")
	testenv.WantMentions(t, stdout, "and 197 more [missing-service-account]", "namespaces team-000, team-001, team-002 and 197 more",
		"spiffe://cluster.local/ns/{namespace}/sa/deployer", "namespace odd\n", "1 error, 201 warnings\n")
	// A finding stays on one line, for editors and CI systems.
	overview := lines[slices.Index(lines, ""):]
	if len(lines) > 50 || slices.ContainsFunc(overview, func(line string) bool { return len(line) > 100 }) {
		t.Errorf("it does not fit in 50 lines of 100 characters:\n%s", stdout)
	}
}

func TestOneNamespaceIsShownInFull(t *testing.T) {
	stdout, err := run(tenants(200), "-", "--namespace=team-150")
	testenv.NoError(t, err)
	testenv.WantMentions(t, stdout, "ServiceAccount/team-150/aso-workload", fx.RoleARN("role150"), fx.GUID("team-150"), "system:serviceaccount:team-150:aso-workload")
	if strings.Contains(stdout, "team-151") {
		t.Errorf("another namespace is in:\n%s", stdout)
	}
	if _, err := run(tenants(1), "-", "--namespace=typo"); err == nil {
		t.Error("an unknown namespace is accepted")
	}
}

func TestTheVariableOfOtherCommandsPicksNoNamespace(t *testing.T) {
	t.Setenv("CREDBROKER_NAMESPACE", "team-000")
	if result, _ := runJSON(t, tenants(2)); len(result.Namespaces) != 3 {
		t.Errorf("the namespaces are %+v", result.Namespaces)
	}
}

func TestACredentialStandsOnlyUnderTheCallersThatMayHaveIt(t *testing.T) {
	const app, onlyA = "spiffe://cluster.local/ns/{namespace}/sa/app", "{list: [a]}"
	stdout, err := run(list(fx.Namespace("a"), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"), fx.Controller(onlyA), fx.Role("r", "", onlyA),
		fx.Grant("platform", fx.Caller, "namespaces: "+onlyA, "azure: {allowGlobal: true}"),
		fx.Grant("apps", app, "namespaces: "+onlyA, "azure: {}", "awsRoleIdentities: [r]", "allowEnrollment: true", "allowSTSEndpoint: true"),
	), "-")
	testenv.NoError(t, err)
	const want = `namespace a
  spiffe://cluster.local/ns/a/sa/app (certificate, enrollment, sts-endpoint)
    AWSClusterRoleIdentity/r
  spiffe://cluster.local/ns/platform/sa/controller (certificate)
    Secret/credbroker-system/aso-controller-settings (client secret), the default
  granted to no caller
    AWSClusterControllerIdentity/default (source)`
	got, _, _ := strings.Cut(stdout, "\n\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAFoldedDiffStillShowsEveryIdentity(t *testing.T) {
	before := tenants(30)
	after := append(slices.Clone(before), fx.Role("audit", "Static/root", "{}"))
	after = list(strings.ReplaceAll(fx.Join(after...), fx.RoleARN("role"), fx.RoleARN("admin")))
	stdout, err := run(after, "-", "--diff", fx.Write(t, t.TempDir(), "old.yaml", before...))
	testenv.NoError(t, err)
	for i := range 30 {
		testenv.WantMentions(t, stdout, fmt.Sprintf("+ AWSClusterRoleIdentity/role%d: %s,", i, fx.RoleARN(fmt.Sprint("admin", i))))
	}
	if rows := strings.Count(stdout, "+ AWSClusterRoleIdentity/audit"); rows != 1 {
		t.Errorf("the shared role has %d rows, want one for the 30 namespaces:\n%s", rows, stdout)
	}
}

func TestATenantsTextCannotActOnTheTerminal(t *testing.T) {
	documents := list(fx.Namespace("a"), fx.GrantAll(), fx.Controller("{}"), fx.Role("r", "", "{}", `tags: {k: "a\u2028b"}`), fx.Role("bad", "", "{}", `"\e[2J": x`))
	empty := fx.Write(t, t.TempDir(), "old.yaml")
	for _, flags := range list("", "--namespace=a", "--diff="+empty, "--output=json --diff="+empty) {
		stdout, _ := run(documents, append(strings.Fields(flags), "-")...)
		testenv.WantMentions(t, stdout, "[2J")
		if strings.ContainsAny(stdout, "\x1b\u2028") {
			t.Errorf("%s prints %q", flags, stdout)
		}
	}
}

func TestALoginAndANarrowedSessionAreNotShownAsTheWholeToken(t *testing.T) {
	const onlyA = "{list: [a]}"
	documents := list(fx.Namespace("a"), fx.Controller(onlyA), fx.Role("r", "", onlyA),
		fx.Grant("g", "logins.example", "namespaces: "+onlyA, "aws: {}", "logins: {clusters: ['{namespace}-prod']}", "loginsOnly: true"),
		fx.Grant("h", "narrow.example", "namespaces: "+onlyA, "aws: {}", "awsSession: {durationSeconds: 900}"))
	overview, _ := run(documents, "-")
	testenv.WantMentions(t, overview, "logins.example (certificate)\n    AWSClusterRoleIdentity/r: logins\n  narrow.example", "r: a narrowed session")
	detail, _ := run(documents, "-", "--namespace=a")
	testenv.WantMentions(t, strings.Join(strings.Fields(detail), " "), "login to cluster a-prod", "narrowed by CallerGrant/h, for 900 s")
}
