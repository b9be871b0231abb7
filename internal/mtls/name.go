package mtls

import (
	"crypto/x509"
	"errors"
	"fmt"
	"strings"
)

// LocalPrefix starts the name of a caller on a Unix socket. No certificate can
// claim such a name.
const LocalPrefix = "local:"

// CallerName returns the name in a verified client certificate: its one URI SAN
// or, with no URI SAN, its one DNS SAN. The subject is never consulted.
func CallerName(cert *x509.Certificate) (string, error) {
	var name string
	switch uris, hosts := len(cert.URIs), len(cert.DNSNames); {
	case uris == 1:
		name = cert.URIs[0].String()
	case uris > 1:
		return "", fmt.Errorf("the client certificate has %d URI SANs: issue it with exactly one", uris)
	case hosts == 1:
		name = cert.DNSNames[0]
	case hosts > 1:
		return "", fmt.Errorf("the client certificate has %d DNS SANs and no URI SAN: issue it with exactly one", hosts)
	default:
		return "", errors.New("the client certificate names no caller: issue it with one URI SAN or one DNS SAN")
	}
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", fmt.Errorf("the client certificate's name %q is empty, or has a space or an unprintable character", name)
	}
	if strings.HasPrefix(strings.ToLower(name), LocalPrefix) {
		return "", fmt.Errorf("the client certificate's name %q starts with %q, which is kept for Unix sockets", name, LocalPrefix)
	}
	return name, nil
}
