package cloudhttp_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/internal/testenv"
)

func transportBehind(t *testing.T, proxy string) *http.Transport {
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY"} {
		t.Setenv(name, "http://alice:hunter2@"+proxy)
	}
	t.Setenv("NO_PROXY", "direct.test")
	return cloudhttp.NewTransport()
}

func TestAProxysFailureIsNamedWithoutItsPassword(t *testing.T) {
	answering := func(status int) string {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "hunter2", status) }))
		t.Cleanup(proxy.Close)
		return proxy.Listener.Addr().String()
	}
	for proxy, want := range map[string]string{
		answering(http.StatusProxyAuthRequired): "407 Proxy Authentication Required for login.test:443: check the user name",
		answering(http.StatusForbidden):         "403 Forbidden for login.test:443: allow that host",
		testenv.FreeAddress(t):                  "connection refused",
	} {
		reply, err := (&http.Client{Transport: transportBehind(t, proxy)}).Get("https://login.test/")
		if err == nil {
			_ = reply.Body.Close()
			t.Fatal("the call passed the proxy")
		}
		failure := cloudhttp.ProxyFailure(err)
		testenv.WantMentions(t, failure, "HTTP proxy", proxy, want)
		if all := failure + err.Error(); strings.Contains(all, "hunter2") || strings.Contains(all, "alice") {
			t.Errorf("the proxy's login is in: %s", all)
		}
	}
	if got := cloudhttp.ProxyFailure(errors.New("connection refused")); got != "" {
		t.Errorf("another error is blamed on the proxy: %s", got)
	}
}

// It asks only which way a request would go, and sends none.
func TestOnlyCallsThatLeaveTheNodeUseTheProxy(t *testing.T) {
	transport := transportBehind(t, "proxy.test:3128")
	for url, want := range map[string]bool{
		"https://login.test": true, "http://sts.test": true, "https://direct.test": false,
		"http://127.0.0.1:8181": false, "http://localhost": false, "http://169.254.0.1": false, "http://[fd00:ec2::1]": false,
	} {
		if proxy, err := transport.Proxy(httptest.NewRequest(http.MethodGet, url, nil)); err != nil || (proxy != nil) != want {
			t.Errorf("%s goes through %v, %v", url, proxy, err)
		}
	}
}
