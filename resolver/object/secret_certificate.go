package object

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/credbroker/credbroker/resolver/internal/azurecert"
)

// certificate is a Secret's client certificate, which can take seconds to open.
type certificate struct {
	lazy[azurecert.Certificate]
	// lastFailure can be read while another attempt is under way.
	lastFailure atomic.Pointer[Problem]
}

func (s *Secret) readCertificate(ctx context.Context) (azurecert.Certificate, Problems) {
	return s.certificate.get(s, func(s *Secret, problems *Problems) azurecert.Certificate {
		// Not s.text: PKCS#12 is binary, and may end in a byte that looks like a space.
		cert, err := azurecert.Parse(ctx, s.namespace, []byte(s.raw(keyCertificate)), s.text(keyCertificatePassword))
		if err != nil {
			failure := Problem{Field: keyCertificate, Message: err.Error(), Temporary: errors.Is(err, azurecert.ErrTemporary)}
			s.certificate.lastFailure.Store(&failure)
			*problems = append(*problems, failure)
		}
		return cert
	})
}

// HasUnopenedCertificate reports whether reading o as an Azure credential may have to open
// a certificate. o may be nil, or of any kind.
func (o *Object) HasUnopenedCertificate() bool {
	return o != nil && o.Secret != nil && o.Secret.certificate != nil && !o.Secret.certificate.isDone()
}

// OpenCertificate opens the certificate of a Secret that has one, and keeps the result.
func (s *Secret) OpenCertificate(ctx context.Context) { s.readCertificate(ctx) }

// WithoutOpening returns o, or a copy if its certificate is unopened. The copy has an empty
// certificate, with the problem of the last attempt if there was one. It must not serve a token.
func (o *Object) WithoutOpening() *Object {
	if !o.HasUnopenedCertificate() {
		return o
	}
	empty, result := new(certificate), new(parsed[azurecert.Certificate])
	if failure := o.Secret.certificate.lastFailure.Load(); failure != nil {
		result.problems = Problems{*failure}
	}
	empty.last.Store(result)
	copied := *o
	copied.Secret = &Secret{namespace: o.Secret.namespace, keys: o.Secret.keys, values: o.Secret.values, certificate: empty}
	return &copied
}
