package resolver_test

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

// tenants each have a grant, an Azure Secret, and a role behind one jump role.
type tenants struct {
	resolver *resolver.Resolver
	targets  map[string][]*brokerv1.Target // by cloud
}

// newTenants takes a grant's namespaces as a format for the tenant's name. Grants beyond
// count are for namespaces that do not exist.
func newTenants(b *testing.B, count, grants int, granted string) tenants {
	objects := list(fx.Static("root", "{}"), fx.Keys("root", "root"), fx.Role("jump", "Static/root", "{}"))
	targets := map[string][]*brokerv1.Target{}
	for i := range grants {
		ns := fmt.Sprint("team-", i)
		objects = append(objects, fx.Grant(ns, fx.Caller, "namespaces: "+fmt.Sprintf(granted, ns), "azure: {}", "aws: {}"))
	}
	for i := range count {
		ns := fmt.Sprint("team-", i)
		objects = append(objects, fx.Namespace(ns, "env: prod", "tenant: "+ns),
			fx.AzureSecret(ns, fx.NamespaceSecret, ns), fx.Role(ns, "Role/jump", "{list: ["+ns+"]}"))
		targets["azure"] = append(targets["azure"], fx.Azure(ns, nil))
		targets["aws"] = append(targets["aws"], fx.AWS(ns, "Role/"+ns))
	}
	return tenants{newResolver(b, open(b, resolver.Kinds{}, objects...), resolver.Config{}), targets}
}

// request does all that comes before the cache's lookup.
func (ts tenants) request(b *testing.B, cloud string, tenant int) plan.Key {
	req, _ := ts.resolver.Parse(ts.targets[cloud][tenant], nil)
	p, err := ts.resolver.Resolve(b.Context(), fx.Caller, &req)
	if err != nil {
		b.Fatal(err)
	}
	if p.Azure() != nil {
		return p.Azure().Key()
	}
	return p.AWS().Key()
}

// cpuTime is this process's, which depends less on other programs than the clock does.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	testenv.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkResolve(b *testing.B) {
	for _, count := range list(200, 2000) {
		ts := newTenants(b, count, count, "{list: [%s]}")
		for _, cloud := range list("azure", "aws") {
			b.Run(fmt.Sprintf("%s/tenants=%d", cloud, count), func(b *testing.B) {
				b.ReportAllocs()
				start := cpuTime(b)
				for i := 0; b.Loop(); i++ {
					ts.request(b, cloud, i%count)
				}
				b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}

// The two sides take turns, and differ only in how many grants there are.
// Every selector also requires a label that all namespaces have.
func BenchmarkSelectorGrants(b *testing.B) {
	const selector, count, requestsPerTurn = "{selector: {matchLabels: {env: prod, tenant: %s}}}", 200, 4000
	few, many := newTenants(b, count, 200, selector), newTenants(b, count, 2000, selector)
	turn := func(ts tenants) time.Duration {
		start := cpuTime(b)
		for i := range requestsPerTurn {
			ts.request(b, "azure", i%count)
		}
		return cpuTime(b) - start
	}
	var withFew, withMany time.Duration
	for b.Loop() {
		withFew += turn(few)
		withMany += turn(many)
	}
	b.ReportMetric(float64(withFew)/float64(b.N*requestsPerTurn), "cpu-ns/request-of-200")
	b.ReportMetric(float64(withMany)/float64(withFew), "cpu-ratio-2000/200")
}
