package status

import (
	"fmt"
	"testing"
	"time"

	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// BenchmarkRecord measures all that status adds to a cache hit.
func BenchmarkRecord(b *testing.B) {
	for _, tenants := range []int{1, 200, 20_000} {
		b.Run(fmt.Sprint("tenants=", tenants), func(b *testing.B) {
			table, requests := NewTable(2*tenants, nil), make([]Request, tenants)
			token := cache.Result{Token: &cache.Token{ExpiresAt: time.Now().Add(time.Hour)}, Outcome: cache.Hit}
			for i := range requests {
				namespace := fmt.Sprint("tenant-", i)
				own := &plan.Azure{Common: plan.Common{Source: "Secret/" + namespace + "/aso-credential"}}
				requests[i] = Request{Namespace: namespace, Caller: controller, Plan: &plan.Plan{Credential: own}}
				table.Record(requests[i], token, nil)
			}
			b.ReportAllocs()
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					table.Record(requests[i%tenants], token, nil)
				}
			})
		})
	}
}
