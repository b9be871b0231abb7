package entra

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func FuzzForm(f *testing.F) {
	const good = "grant_type=client_credentials&client_assertion_type=urn:ietf:params:oauth:client-assertion-type:jwt-bearer&client_assertion=PLANTED&scope=a"
	for _, more := range []string{"", "&client_secret=", "&client_secret=PLANTED", "&PLANTED=1", "&claims=null", `&claims={"access_token":null}`, "&claims=PLANTED"} {
		f.Add(good + more)
	}
	f.Fuzz(func(t *testing.T, body string) {
		r := httptest.NewRequest(http.MethodPost, "/adfs/oauth2/token", strings.NewReader(body))
		r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		request, err := Wire{}.Read(r)
		if form, _ := url.ParseQuery(body); err == nil && (form.Has("client_secret") || len(request.Options.GetAzure().GetScopes()) == 0) {
			t.Errorf("accepted %q", body)
		} else if err != nil && strings.Contains(err.Error(), "PLANTED") {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheIssuerIsTheAuthorityThatTheClientWasGiven(t *testing.T) {
	for _, c := range []struct{ host, tenant, want string }{
		{"credbroker.system.svc:8446", "adfs", "https://credbroker.system.svc:8446/adfs"},
		{"credbroker.system.svc:8446", "t", "https://system.svc:8446/t/v2.0"},
		{"credbroker.system.svc.cluster.local:8446", "t", "https://credbroker.system.svc.cluster.local:8446/t/v2.0"},
	} {
		if got := discoveryOf(c.host, c.tenant); got["issuer"] != c.want || !strings.HasPrefix(got["token_endpoint"], "https://"+c.host+"/"+c.tenant) {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
