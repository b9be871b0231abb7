// Package cloudhttp sends calls to the clouds through the environment's HTTP proxy, and says
// when a failure is the proxy's. Its messages never hold the proxy's user name or password.
package cloudhttp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// awsMetadata has the IPv6 addresses of the instance metadata service and the Pod Identity agent.
var awsMetadata = netip.MustParsePrefix("fd00:ec2::/32")

// NewTransport returns a copy of http.DefaultTransport that UseProxy has been applied to.
func NewTransport() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	UseProxy(t)
	return t
}

// UseProxy makes t follow HTTPS_PROXY, HTTP_PROXY and NO_PROXY as they are now. Loopback and the
// node's metadata addresses are always called directly: a proxy would answer as its own machine.
func UseProxy(t *http.Transport) {
	proxyFor := httpproxy.FromEnvironment().ProxyFunc()
	t.Proxy = func(r *http.Request) (*url.URL, error) {
		if ip, err := netip.ParseAddr(r.URL.Hostname()); err == nil && (ip.IsLinkLocalUnicast() || awsMetadata.Contains(ip)) {
			return nil, nil
		}
		return proxyFor(r.URL)
	}
	t.OnProxyConnectResponse = func(_ context.Context, proxy *url.URL, connect *http.Request, reply *http.Response) error {
		if reply.StatusCode == http.StatusOK {
			return nil
		}
		return &refusedError{proxy: proxy.Host, target: connect.Host, status: reply.StatusCode}
	}
}

// ProxyFailure returns a sentence that is safe to show to anyone if err is the proxy's refusal or a
// failure to reach the proxy, and otherwise "". The cloud has not seen such a call, so it says
// nothing about the credential.
func ProxyFailure(err error) string {
	if refused, ok := errors.AsType[*refusedError](err); ok {
		return refused.Error()
	}
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "proxyconnect" {
		return fmt.Sprintf("the HTTP proxy cannot be reached (%v): check HTTPS_PROXY", failed.Err)
	}
	return ""
}

type refusedError struct {
	proxy, target string
	status        int
}

// Error has the standard text of the status, since the proxy's own could quote the password.
func (e *refusedError) Error() string {
	fix := "allow that host at the proxy, or add it to NO_PROXY"
	if e.status == http.StatusProxyAuthRequired {
		fix = "check the user name and password in HTTPS_PROXY"
	}
	return fmt.Sprintf("the HTTP proxy %s answered %d %s for %s: %s", e.proxy, e.status, http.StatusText(e.status), e.target, fix)
}
