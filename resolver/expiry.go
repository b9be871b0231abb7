package resolver

import (
	"time"

	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/resolver/object"
)

// warnOfExpiry warns if the Secret o has a certificate that has expired, or soon will. It
// refuses nothing: Entra decides, and a decision does not depend on the clock.
func (rs *resolution) warnOfExpiry(o *object.Object, c *object.AzureSecret) {
	if !rs.tracing {
		return
	}
	if warning, _ := describeExpiry(c.NotAfter); warning != "" {
		previous := rs.check
		rs.check = "certificate"
		rs.warn(o.Name, warning)
		rs.check = previous
	}
}

// describeExpiry returns "" if there is no certificate, or if its end is far off.
func describeExpiry(notAfter time.Time) (warning string, expired bool) {
	left := time.Until(notAfter)
	if notAfter.IsZero() || left > credstatus.CertificateNotice {
		return "", false
	}
	tense := "expires"
	if left < 0 {
		tense = "expired"
	}
	return "has a certificate that " + tense + " at " + notAfter.UTC().Format(time.RFC3339) + ": upload a new one to Entra, and put it in the Secret", left < 0
}
