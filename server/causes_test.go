package server_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/server"
)

func TestAnHTTPProxysRefusalIsNamedWithoutItsPassword(t *testing.T) {
	for _, answer := range list(http.StatusProxyAuthRequired, http.StatusForbidden) {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(answer) }))
		t.Cleanup(proxy.Close)
		address := proxy.Listener.Addr().String()
		t.Setenv("HTTPS_PROXY", "http://user:PLANTED@"+address)
		t.Setenv("NO_PROXY", "")
		t.Setenv("no_proxy", "")

		// Only the proxy is dialled. No such name can exist, in case it is not.
		e := newEnvironment(t)
		e.config.AzureCloud = testenv.Must(resolver.CustomAzureCloud("https://entra.invalid/", "https://arm.invalid/", "https://arm.invalid/"))
		e.options.Transport, e.options.AWS.BaseEndpoint = nil, new("https://sts.invalid")
		e.start(e.tenants()...)
		for _, target := range bothClouds() {
			_, err := e.try(target, nil)
			wantRefusal(t, err, brokerv1.ReasonCloudUnavailable, "HTTP proxy "+address, fmt.Sprint("answered ", answer))
			if output := err.Error() + e.log.String(); strings.Contains(output, "PLANTED") {
				t.Errorf("the password is shown: %s", output)
			}
		}
	}
}

func TestAPodIdentityAgentThatDoesNotListenIsNamed(t *testing.T) {
	e := newEnvironment(t)
	e.options.AWS.Credentials = endpointcreds.New("http://"+testenv.FreeAddress(t), func(o *endpointcreds.Options) { o.Retryer = aws.NopRetryer{} })
	e.start(fx.Controller("{}"))
	e.refused(fx.AWS("a", ""), brokerv1.ReasonCloudUnavailable, "Pod Identity agent", "connection refused")
}

func TestAClosedConnectionIsNamed(t *testing.T) {
	e := newEnvironment(t)
	e.options.Transport = dialing(func() (net.Conn, error) { return nil, io.EOF })
	e.start(e.tenants()...)
	e.refused(fx.Azure("a", nil), brokerv1.ReasonCloudUnavailable, "the connection was closed")
}

func TestASessionThatIsTooLargeNamesTheTagsOfPodIdentity(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.start(e.tenants()...)
		e.STS.Inject(cloudsim.Fault{Code: "PackedPolicyTooLarge"})
		e.refused(fx.AWS("a", "Role/r"), brokerv1.ReasonCloudRefused, "Pod Identity", "disableSessionTags")
	})
}

func TestFIPSBesideAnEndpointIsRefusedAtTheStart(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_STS", "https://127.0.0.1")
	t.Setenv("AWS_USE_FIPS_ENDPOINT", "true")
	dir := t.TempDir()
	fx.Write(t, dir, "grant.yaml", fx.GrantAll())
	r := testenv.Must(resolver.New(testenv.Must(folder.Open(list(dir), folder.Options{})), resolver.Config{}))
	sdk := testenv.Must(config.LoadDefaultConfig(context.Background(), config.WithCredentialsProvider(aws.AnonymousCredentials{})))
	_, err := server.New(r, io.Discard, server.Options{AWS: sdk})
	testenv.WantMentions(t, fmt.Sprint(err), "AWS_USE_FIPS_ENDPOINT", "FIPS and custom endpoint")
}

func TestARefusedAdditionalTenantIsNamed(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		other := fx.GUID("no such tenant")
		e.app("a")
		e.start(fx.AzureSecret("a", fx.NamespaceSecret, "a", "AZURE_ADDITIONAL_TENANTS: "+other))
		_, err := e.try(fx.Azure("a", nil), &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{TenantId: other}})
		wantRefusal(t, err, brokerv1.ReasonCloudRefused, "in tenant "+other)
	})
}

func TestACloudsRefusalNamesAValueThatAToolQuoted(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		objects := e.tenants()
		for i, password := range map[int]string{1: fx.Password("a"), 4: fx.Password("root")} {
			objects[i] = strings.Replace(objects[i], password, `'"`+password+`"'`, 1)
		}
		e.start(objects...)
		e.refused(fx.Azure("a", nil), brokerv1.ReasonCloudRefused, "AZURE_CLIENT_SECRET has quotes around it")
		e.refused(fx.AWS("a", "Role/r"), brokerv1.ReasonCloudRefused, "SecretAccessKey has quotes around it")
	})
}
