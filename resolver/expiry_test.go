package resolver_test

import (
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

func TestExplainWarnsOfACertificateNearOrPastItsEnd(t *testing.T) {
	const day = 24 * time.Hour
	certificate, _ := fx.ClientCertificate()
	cert, key := fx.ClientCertificatePEM()
	withCertificate := func(secret string) string { return fx.WithCertificate(secret, []byte(cert+key)) }
	for secret, objects := range map[string][]string{
		"Secret/a/aso-credential":           list(withCertificate(fx.AzureIDs("a", fx.NamespaceSecret, "a"))),
		"Secret/credbroker-system/previews": list(reference, fx.SharedIdentity("previews", "{}", usesSecret), withCertificate(identitySecret("note: x"))),
	} {
		for left, says := range map[time.Duration]string{31 * day: "", 2 * day: "expires", -day: "expired"} {
			testenv.InVirtualTime(t, func(t *testing.T) {
				time.Sleep(time.Until(certificate.NotAfter) - left)
				r := newResolver(t, open(t, resolver.Kinds{}, append(objects, sharedGrant)...), resolver.Config{})
				req := testenv.Must(r.Parse(fx.Azure("a", nil), nil))
				steps, _, err := explain(t, r, fx.Caller, "", &req)
				testenv.NoError(t, err)
				var got, want string
				for _, step := range steps {
					if step.GetOutcome() == brokerv1.Outcome_OUTCOME_WARNING {
						got += step.GetObject() + " " + step.GetDetail()
					}
				}
				if says != "" {
					want = secret + " has a certificate that " + says + " at 2200-01-01"
				}
				if !strings.HasPrefix(got, want) || (got == "") != (want == "") {
					t.Errorf("with %v left, the warnings are %q, want %q", left, got, want)
				}
			})
		}
	}
}
