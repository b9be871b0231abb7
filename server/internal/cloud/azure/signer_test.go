package azure

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
	"github.com/credbroker/credbroker/server/internal/cloud"
)

func certificateCredential() *plan.Azure {
	cert, key := fx.ClientCertificatePEM()
	return &plan.Azure{
		Common:   plan.Common{ConcurrencyKey: "a", Method: brokerv1.Method_METHOD_CLIENT_CERTIFICATE},
		TenantID: fx.Tenant, ClientID: fx.GUID("a"), Secret: secret.New(cert + key), Scope: "api://a/.default",
	}
}

func TestACertificateWaitsForItsTurnToSign(t *testing.T) {
	c := certificateCredential()
	testenv.InVirtualTime(t, func(t *testing.T) {
		sim := cloudsim.New()
		cert, _ := fx.ClientCertificate()
		app := cloudsim.App{TenantID: c.TenantID, ClientID: c.ClientID}
		app.Certificates = append(app.Certificates, cert)
		sim.Entra.SetApp(app)
		m := NewMinter(testenv.Must(resolver.NamedAzureCloud("public")), cloud.NewNetwork(sim, nil), nil)
		go func() {
			_ = m.signatures.Do(t.Context(), c.ConcurrencyKey, func(context.Context) error {
				time.Sleep(time.Second)
				return nil
			})
		}()
		synctest.Wait()
		start := time.Now()
		testenv.Must(m.Mint(t.Context(), c, cache.Attempt{}, nil))
		if waited := time.Since(start); waited < time.Second {
			t.Errorf("it signed after %v, while another signature was being made", waited)
		}
	})
}
