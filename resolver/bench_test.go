package resolver_test

import (
	"fmt"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

func BenchmarkResolve(b *testing.B) {
	for _, tenants := range list(200, 2000) {
		objects := list(fx.Static("root", "{}"), fx.Keys("root", "root"), fx.Role("jump", "Static/root", "{}"))
		targets := map[string][]*brokerv1.Target{}
		for i := range tenants {
			ns := fmt.Sprint("team-", i)
			objects = append(objects, fx.Grant(ns, fx.Caller, "namespaces: {list: ["+ns+"]}", "azure: {}", "aws: {}"),
				fx.AzureSecret(ns, fx.NamespaceSecret, ns), fx.Role(ns, "Role/jump", "{list: ["+ns+"]}"))
			targets["azure"] = append(targets["azure"], fx.Azure(ns, nil))
			targets["aws"] = append(targets["aws"], fx.AWS(ns, "Role/"+ns))
		}
		r := newResolver(b, open(b, resolver.Kinds{}, objects...), resolver.Config{})
		for _, cloud := range list("azure", "aws") {
			b.Run(fmt.Sprintf("%s/tenants=%d", cloud, tenants), func(b *testing.B) {
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					req, _ := r.Parse(targets[cloud][i%tenants], nil)
					if _, err := r.Resolve(b.Context(), fx.Caller, &req); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
