package server

import (
	"fmt"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// BenchmarkRecordRequest measures all that StatusService adds to a cache hit.
func BenchmarkRecordRequest(b *testing.B) {
	for _, tenants := range []int{1, 200, 20_000} {
		b.Run(fmt.Sprint("tenants=", tenants), func(b *testing.B) {
			u, calls := newUses(nil), make([]call, tenants)
			token := cache.Result{Token: &cache.Token{ExpiresAt: time.Now().Add(time.Hour)}, Outcome: cache.Hit}
			controller := &caller{name: fixture.Caller}
			for i := range calls {
				namespace := fmt.Sprint("tenant-", i)
				calls[i] = call{
					rpc: rpcGetToken, caller: controller, target: fixture.Azure(namespace, nil),
					plan: &plan.Plan{Credential: &plan.Azure{Common: plan.Common{Source: "Secret/" + namespace + "/aso-credential"}}},
				}
				u.recordRequest(b.Context(), &calls[i], token, nil)
			}
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for i, ctx := 0, b.Context(); pb.Next(); i++ {
					u.recordRequest(ctx, &calls[i%tenants], token, nil)
				}
			})
		})
	}
}
