package report_test

import (
	"fmt"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/inventory"
)

// fleet has tenants whose roles all admit one label, each behind a jump role that lists one namespace.
func fleet(tenants int, more ...string) []string {
	const inProd = "{selector: {matchLabels: {env: prod}}}"
	documents := list(fx.Controller("{}"),
		fx.Grant("platform", fx.Caller, "namespaces: "+inProd, "azure: {}", "aws: {}", "allowStatus: true"),
		fx.Grant("azure", "azure", "namespaces: "+inProd, "azure: {}", "allowStatus: true"))
	for i := range tenants {
		name := fmt.Sprint("team-", i)
		documents = append(documents, fx.Namespace(name, "env: prod", "tenant: "+name), fx.AzureSecret(name, fx.NamespaceSecret, name),
			fx.Role("jump-"+name, "", "{list: ["+name+"]}"), fx.Role(name, "Role/jump-"+name, inProd, more...),
			fx.Grant(name, tenantsApp, "namespaces: {selector: {matchLabels: {tenant: "+name+"}}}", "awsRoleIdentities: ["+name+"]", "allowSTSEndpoint: true"))
	}
	return documents
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testenv.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Ten runs with 200 tenants take turns with one run with 2,000. check and diff include reading the manifests.
func BenchmarkTenTimesTheTenants(b *testing.B) {
	const few, many = 200, 2000
	status := func(caller string, each int) func(*testing.B, int) func() {
		return func(b *testing.B, tenants int) func() {
			r := open(b, fleet(tenants)...)
			return func() {
				credentials := testenv.Must(inventory.For(b.Context(), r, caller, "")).Credentials(inventory.Position{})
				if got := len(slices.Collect(credentials)); got != each*tenants {
					b.Fatalf("%d credentials for %d tenants", got, tenants)
				}
			}
		}
	}
	for name, prepare := range map[string]func(*testing.B, int) func(){
		"status":       status(fx.Caller, 2),
		"status-azure": status("azure", 1),
		"check": func(b *testing.B, tenants int) func() {
			documents := fleet(tenants)
			return func() {
				if rp := newReport(b, documents...); len(rp.Errors) > 0 || len(rp.Access) < 4*tenants {
					b.Fatalf("%d rows, and the errors %v", len(rp.Access), rp.Errors)
				}
			}
		},
		"diff": func(b *testing.B, tenants int) func() {
			before, after := fleet(tenants), fleet(tenants, "sessionName: other")
			return func() {
				if got := len(compare(b, before, after).Gains); got != tenants {
					b.Fatalf("%d gains for %d tenants", got, tenants)
				}
			}
		},
	} {
		b.Run(name, func(b *testing.B) {
			measure := func(run func(), times int) time.Duration {
				runtime.GC()
				start := cpuTime(b)
				for range times {
					run()
				}
				return (cpuTime(b) - start) / time.Duration(times)
			}
			small, large := prepare(b, few), prepare(b, many)
			small() // This compiles the CRDs' rules.
			var withFew, withMany time.Duration
			for b.Loop() {
				withFew += measure(small, many/few)
				withMany += measure(large, 1)
			}
			b.ReportMetric(withMany.Seconds()*1000/float64(b.N), "cpu-ms/2000-tenants")
			b.ReportMetric(float64(withMany)/float64(withFew), "cpu-ratio-2000/200")
		})
	}
}
