package azurecert

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"strings"

	"software.sslmate.com/src/go-pkcs12"
)

// A PKCS#12 file chooses how much work opening it takes, and a tenant chooses the
// file. The most cautious tools ask for 600,000 rounds, three times.
const maxKeyDerivationRounds = 3_000_000

var errTooMuchWork = errors.New("asks for more rounds of key derivation than the broker spends: export it again with the default count, or use PEM")

type pkcs12File struct {
	Data     []byte
	Password string
}

func (f pkcs12File) read() bundle {
	data := f.Data
	var outer asn1.RawValue
	if _, err := asn1.Unmarshal(data, &outer); err == nil {
		data = outer.FullBytes // without a trailing newline
	}
	if keyDerivationRounds(data, 0) > maxKeyDerivationRounds {
		return bundle{err: errTooMuchWork}
	}
	key, cert, chain, err := pkcs12.DecodeChain(data, f.Password)
	if err != nil {
		return bundle{err: explainPKCS12(data, err)}
	}
	return bundle{key: key, certs: append(chain, cert)}
}

// explainPKCS12 adds the fix to the library's error, which can show a byte or two of data.
func explainPKCS12(data []byte, err error) error {
	_, notACertificate := x509.ParseCertificate(data)
	switch cause := strings.TrimPrefix(err.Error(), "pkcs12: "); {
	case notACertificate == nil:
		return errors.New("is a certificate in DER, with no private key: give both, as PEM or PKCS#12")
	case errors.Is(err, pkcs12.ErrIncorrectPassword):
		return errors.New("does not open with " + PasswordKey + ": correct the password")
	case strings.Contains(cause, "not DER"):
		return errors.New("is PKCS#12 in BER, and the broker reads only DER: " + convertToPEM)
	case strings.HasSuffix(cause, " missing"):
		return fmt.Errorf("is PKCS#12 with its %s: export the certificate together with its private key", cause)
	default:
		return fmt.Errorf("cannot be read as PKCS#12 (%.120s): export it again, or %s", cause, convertToPEM)
	}
}

const convertToPEM = "convert it to PEM with openssl pkcs12 -nodes -in FILE"

// keyDerivationRounds adds up the integers that follow an octet string in der,
// which is where PKCS#12 puts each count of rounds: after its salt.
func keyDerivationRounds(der []byte, depth int) (rounds int64) {
	const maxDepth = 32
	afterSalt := false
	for len(der) > 0 && depth < maxDepth {
		var v asn1.RawValue
		var err error
		if der, err = asn1.Unmarshal(der, &v); err != nil {
			break
		}
		var n int64
		if _, err := asn1.Unmarshal(v.FullBytes, &n); err == nil && afterSalt {
			rounds += min(max(n, 0), maxKeyDerivationRounds+1)
		}
		afterSalt = v.Tag == asn1.TagOctetString
		if afterSalt || v.IsCompound {
			rounds += keyDerivationRounds(v.Bytes, depth+1)
		}
	}
	return rounds
}
