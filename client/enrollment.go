package client

import (
	"cmp"
	"errors"

	"google.golang.org/grpc/codes"

	"github.com/credbroker/credbroker/internal/enroll"
	"github.com/credbroker/credbroker/internal/mtls"
)

// startEnrollment keeps the channel's certificate fresh, in the background.
func (c *channel) startEnrollment(broker string, options Options) error {
	if options.CertFile != "" || options.KeyFile != "" {
		return errors.New("a client has either an enrollment token or a certificate and its key, not both")
	}
	key, err := mtls.NewKey()
	if err != nil {
		return err
	}
	c.enroller, err = enroll.New(enroll.Config{
		Address: options.EnrollAddress, Broker: broker, ServerName: options.ServerName,
		CAFile: options.CAFile, TokenFile: options.EnrollTokenFile,
		Logger: options.Logger, DialOptions: options.DialOptions,
	}, key)
	if err != nil {
		return err
	}
	c.renewing.Go(func() {
		c.enroller.Run(c.open, func(certificate *enroll.Certificate) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			return c.connect(c.enroller.Credentials(certificate), certificate.TLS.Leaf.NotAfter)
		})
	})
	return nil
}

// enrollmentFailure is the error of a call that has no valid certificate. Unless the broker refused
// to enroll, it is reported as an outage, so that calls wait and fallback tokens stay usable.
func (c *channel) enrollmentFailure() *Error {
	prefix, err := "enrolling at "+c.enroller.Address()+": ", cmp.Or(c.enroller.Err(), errors.New("no certificate yet"))
	failure := newError(err)
	if enroll.IsTemporary(err) {
		if failure.Reason != "" {
			prefix += string(failure.Reason) + ": "
		}
		failure = &Error{Code: codes.Unavailable, Message: failure.Message}
	}
	failure.Message = prefix + failure.Message
	return failure
}
