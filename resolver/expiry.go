package resolver

import (
	"time"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/resolver/object"
)

// Expiry is when a credential ends. It refuses nothing: the cloud decides, and a decision does not
// depend on the clock.
type Expiry struct {
	// At is zero if it is not known.
	At time.Time
	// IsCertificate is false if At comes from an annotation.
	IsCertificate bool
}

// expiryOf returns the first end of a credential and its own Secret. A source has its own. c may be nil.
func expiryOf(parts []*object.Object, c *object.AzureSecret) (first Expiry) {
	if c != nil && !c.NotAfter.IsZero() {
		first = Expiry{c.NotAfter, true}
	}
	for i, o := range parts {
		if i > 0 && o.Secret == nil {
			break
		}
		if o.Expires != nil && (first.At.IsZero() || o.Expires.Before(first.At)) {
			first = Expiry{At: *o.Expires}
		}
	}
	return first
}

// Warning returns false if the end is unknown or far off.
func (e Expiry) Warning() (object.Warning, bool) {
	left := time.Until(e.At)
	if e.At.IsZero() || left > credstatus.CertificateNotice {
		return object.Warning{}, false
	}
	state, when := "expiring", "expires at "+e.At.UTC().Format(time.RFC3339)
	if left < 0 {
		state, when = "expired", "expired at "+e.At.UTC().Format(time.RFC3339)
	}
	if e.IsCertificate {
		return object.Warning{Code: "certificate-" + state, Message: "has a certificate that " + when + ": upload a new one to Entra, and put it in the Secret"}, true
	}
	return object.Warning{Code: "credential-" + state, Message: when + ": replace the credential, and update " + v1alpha1.AnnotationExpires}, true
}

// warnOfExpiry adds a step for the Secret o, which holds c.
func (rs *resolution) warnOfExpiry(o *object.Object, c *object.AzureSecret) {
	if !rs.tracing {
		return
	}
	expiry := expiryOf([]*object.Object{o}, c)
	if warning, ok := expiry.Warning(); ok {
		previous := rs.check
		if rs.check = "expiry"; expiry.IsCertificate {
			rs.check = "certificate"
		}
		rs.warn(o.Name, warning.Message)
		rs.check = previous
	}
}
