package bench_test

import (
	"fmt"
	"os/exec"
	"slices"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// writeTenants gives each tenant a Secret, a role and a grant. A third of the roles admit a list, and
// a third a label of their own. The rest admit a label that all have, each behind a jump role that
// lists one namespace. edit is part of every role's ARN, so that two folders can differ in all of them.
func writeTenants(b *testing.B, tenants int, edit string) string {
	const inProd = "{selector: {matchLabels: {env: prod}}}"
	objects := []string{
		fx.Static("root", "{}"), fx.Keys("root", "root"), fx.Role("jump", "Static/root", "{}"),
		fx.Grant("platform", brokertest.Caller, "namespaces: "+inProd, "azure: {}", "aws: {}", "allowStatus: true"),
	}
	for i := range tenants {
		name := tenantName(i)
		own := "{list: [" + name + "]}"
		if i%3 == 1 {
			own = "{selector: {matchLabels: {env: prod, tenant: " + name + "}}}"
		}
		admits, source := own, "jump"
		if i%3 == 2 {
			admits, source = inProd, "jump-"+name
			objects = append(objects, fx.Role(source, "Static/root", own))
		}
		objects = append(objects, fx.Namespace(name, "env: prod", "tenant: "+name), fx.AzureSecret(name, fx.NamespaceSecret, name),
			fx.Grant(name, fx.Caller, "namespaces: "+own, "azure: {}", "aws: {}"),
			fx.Object("AWSClusterRoleIdentity", "name: "+name, "roleARN: '"+fx.RoleARN(name+edit)+"'", "allowedNamespaces: "+admits,
				"sourceIdentityRef: {kind: AWSClusterRoleIdentity, name: "+source+"}"))
	}
	dir, files := b.TempDir(), 0
	for chunk := range slices.Chunk(objects, 4000) {
		files++
		fx.Write(b, dir, fmt.Sprint(files, ".yaml"), chunk...)
	}
	return dir
}

// checkSeconds returns the CPU time of one run of check.
func checkSeconds(b *testing.B, args ...string) float64 {
	cmd := exec.Command(testenv.Binary(b), append([]string{"check"}, args...)...)
	cmd.Env = testenv.Environ()
	testenv.NoError(b, cmd.Run())
	return (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
}

func BenchmarkCheck(b *testing.B) {
	const fewTenants, manyTenants = 500, 5000
	small, smallBefore := writeTenants(b, fewTenants, ""), writeTenants(b, fewTenants, "-old")
	large, largeBefore := writeTenants(b, manyTenants, ""), writeTenants(b, manyTenants, "-old")
	var plainSmall, plainLarge, diffSmall, diffLarge series
	for range min(*rounds, 3) {
		plainSmall, plainLarge = append(plainSmall, checkSeconds(b, small)), append(plainLarge, checkSeconds(b, large))
		diffSmall = append(diffSmall, checkSeconds(b, small, "--diff", smallBefore))
		diffLarge = append(diffLarge, checkSeconds(b, large, "--diff", largeBefore))
	}
	testenv.Report("check, 5,000 tenants: CPU seconds", plainLarge.median(), "")
	testenv.Report("check, 5,000 tenants against 500: CPU", plainLarge.over(plainSmall), "at most 12")
	testenv.Report("check --diff with every role changed, 5,000 against 500: CPU", diffLarge.over(diffSmall), "at most 12")
}

// listingSeconds starts a broker, and returns a function that gives its CPU time for every page of status.
func listingSeconds(b *testing.B, tenants int) func() float64 {
	r, address := brokertest.NewOneTenant(b), testenv.FreeAddress(b)
	broker := r.ServeFrom(b, address, "CREDBROKER_MANIFESTS="+writeTenants(b, tenants, ""))
	service := brokerv1.NewStatusServiceClient(r.Dial(b, address))
	return func() float64 {
		start, listed := cpuTime(broker), 0
		for request := (&brokerv1.ListCredentialsRequest{}); listed == 0 || request.PageToken != ""; {
			page, err := service.ListCredentials(b.Context(), request)
			testenv.NoError(b, err)
			listed, request.PageToken = listed+len(page.GetCredentials()), page.GetNextPageToken()
		}
		if listed != 2*tenants {
			b.Fatalf("%d credentials for %d tenants", listed, tenants)
		}
		return (cpuTime(broker) - start).Seconds()
	}
}

func BenchmarkStatus(b *testing.B) {
	listSmall, listLarge := listingSeconds(b, 200), listingSeconds(b, 2000)
	var small, large series
	for range min(*rounds, 21) { // More would meet the limit on pages.
		small, large = append(small, listSmall()), append(large, listLarge())
	}
	testenv.Report("status, 2,000 tenants: the broker's CPU seconds", large.median(), "")
	testenv.Report("status, 2,000 tenants against 200: CPU", large.over(small), "at most 12")
}
