package proxy

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

// direct stands for the network between an SDK and the proxy.
type direct struct{ http.Handler }

func (d direct) Do(r *http.Request) (*http.Response, error) {
	received, w := httptest.NewRequest(r.Method, r.URL.String(), nil), httptest.NewRecorder()
	received.Header = r.Header
	d.ServeHTTP(w, received)
	return w.Result(), nil
}

// docs/how-to/proxy.md warns of this. If it fails, the SDK has changed and the warning can go.
func TestTheGoSDKTakesNewKeysButKeepsItsLastOnesAfterARefusal(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, h := start(t, scripted.Token("first", 0))
		sdk := aws.NewCredentialsCache(endpointcreds.New("http://127.0.0.1:8181/aws", func(o *endpointcreds.Options) {
			o.HTTPClient, o.AuthorizationToken = direct{h}, authValue
		}))
		for _, step := range []struct {
			answer scripted.Answer
			want   string
		}{
			{scripted.Token("first", 0), "first"},
			{scripted.Token("second", 0), "second"},
			{scripted.Fail(brokerv1.ReasonCredentialDisabled, 0), "second"},
		} {
			broker.Script(step.answer)
			time.Sleep(21 * time.Minute)
			if keys, err := sdk.Retrieve(t.Context()); keys.AccessKeyID != step.want {
				t.Fatalf("got %q, %v; want %q", keys.AccessKeyID, err, step.want)
			}
		}
		wantRejection(t, h, request("/aws"), http.StatusForbidden, brokerv1.ReasonCredentialDisabled)
	})
}
