package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

const (
	authValue = "open-sesame"
	armPath   = "/azure?api-version=2019-08-01&resource=https://management.azure.com"
)

var bothPaths = []string{"/aws", armPath}

func start(t testing.TB, answer scripted.Answer) (*scripted.Broker, *handler) {
	broker, c := scripted.Start(t, answer)
	h := newHandler(c, newAuthToken(authValue), Options{Azure: scripted.Azure("team-a"), AWS: scripted.AWS("team-a")}, slog.New(slog.DiscardHandler))
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { h.watchTargets(ctx) })
	t.Cleanup(func() {
		stop()
		running.Wait()
	})
	return broker, h
}

func request(path string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, "http://127.0.0.1:8181"+path, nil)
	r.Header.Set("Authorization", authValue)
	r.Header.Set("X-Identity-Header", authValue)
	return r
}

func send(t *testing.T, h *handler, r *http.Request) (int, map[string]any) {
	t.Helper()
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	var body map[string]any
	if err := json.Unmarshal(w.Body.Bytes(), &body); err != nil || w.Header().Get("Content-Type") != "application/json" {
		t.Fatalf("%s: %v in a reply of type %q: %s", r.URL, err, w.Header().Get("Content-Type"), w.Body)
	}
	return w.Code, body
}

func wantTokens(t *testing.T, h *handler, name string) {
	t.Helper()
	synctest.Wait()
	for _, path := range bothPaths {
		if status, body := send(t, h, request(path)); status != http.StatusOK || !strings.Contains(fmt.Sprint(body), "secret-"+name) {
			t.Fatalf("%s: got %d %v, want the token %q", path, status, body, name)
		}
	}
}

func wantRejection(t *testing.T, h *handler, r *http.Request, status int, reason brokerv1.Reason) {
	t.Helper()
	got, body := send(t, h, r)
	text, want := "message", map[string]any{"statusCode": float64(status)}
	if r.URL.Path == "/aws" {
		text, want = "Message", map[string]any{"Code": string(reason)}
	}
	want[text] = body[text]
	if got != status || !cmp.Equal(body, want) || !strings.HasPrefix(fmt.Sprint(body[text]), "credbroker: "+string(reason)) {
		t.Errorf("%s: got %d %v, want %d %s", r.URL, got, body, status, reason)
	}
}

func TestRepliesNeedNoCallAndExpireEarly(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, h := start(t, scripted.Token("a", time.Hour))
		synctest.Wait()
		calls := len(broker.Requests())
		for path, want := range map[string]map[string]any{
			"/aws": {
				"AccessKeyId": "a", "SecretAccessKey": "secret-a", "Token": "secret-session",
				"AccountId": scripted.AccountID, "Expiration": "2000-01-01T00:20:00Z",
			},
			"/azure/?resource=https://management.core.windows.net&client_id=" + strings.ToUpper(scripted.ClientID): {
				"access_token": "secret-a", "token_type": "Bearer", "client_id": scripted.ClientID,
				"resource": "https://management.core.windows.net", "expires_on": fmt.Sprint(time.Now().Unix() + 600), "expires_in": "600",
			},
		} {
			if _, got := send(t, h, request(path)); !cmp.Equal(got, want) {
				t.Error(cmp.Diff(want, got))
			}
		}
		if got := len(broker.Requests()); got != calls {
			t.Errorf("the requests caused %d calls", got-calls)
		}
	})
}

func TestTheAuthTokenMayBeInThePathOnlyBesideTheMetadataHeader(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, h := start(t, scripted.Token("a", time.Hour))
		var log testenv.Buffer
		h = &handler{authToken: h.authToken, watchers: h.watchers, log: slog.New(slog.NewTextHandler(&log, nil))}
		asTerraform := func(path, metadata string) *http.Request {
			r := request(path + "?api-version=2018-02-01&resource=https://management.azure.com")
			r.Header = http.Header{"Metadata": {metadata}}
			return r
		}
		if status, body := send(t, h, asTerraform("/azure/"+authValue, "true")); status != http.StatusOK || body["expires_in"] != "600" {
			t.Errorf("got %d %v", status, body)
		}
		for _, r := range []*http.Request{
			asTerraform("/azure/"+authValue, ""), asTerraform("/azure/"+authValue+"x", "true"), asTerraform("/azure/", "true"), asTerraform("/azure", "true"),
		} {
			wantRejection(t, h, r, http.StatusUnauthorized, brokerv1.ReasonUnauthenticated)
		}
		if strings.Count(log.String(), "request rejected") != 4 || strings.Contains(log.String(), authValue) {
			t.Errorf("the log is:\n%s", &log)
		}
	})
}

func TestAnotherResourceNeverGetsTheARMToken(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, h := start(t, scripted.Token("a", time.Hour))
		synctest.Wait()
		broker.Script(scripted.Fail(brokerv1.ReasonCloudUnavailable, time.Minute)) // which leaves ARM's token cached
		synctest.Wait()
		reply := httptest.NewRecorder()
		h.ServeHTTP(reply, request("/azure?resource=https://vault.azure.net"))
		if strings.Contains(reply.Body.String(), "secret-a") {
			t.Error("it got ARM's token")
		}
		if !slices.ContainsFunc(broker.Requests(), func(sent scripted.Request) bool {
			return slices.Equal(sent.Options.GetAzure().GetScopes(), []string{"https://vault.azure.net/.default"})
		}) {
			t.Error("the broker was not asked for that resource")
		}
	})
}

func TestItFollowsChangesAndSurvivesAnOutageUntilTheTokenEnds(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, h := start(t, scripted.Token("a", 0))
		wantTokens(t, h, "a")
		broker.Script(scripted.Token("b", time.Hour))
		wantTokens(t, h, "b")

		broker.Kill()
		time.Sleep(58 * time.Minute)
		wantTokens(t, h, "b")
		if _, body := send(t, h, request("/aws")); body["Expiration"] != "2000-01-01T01:00:00Z" {
			t.Errorf("the lease outlasts the session: %v", body["Expiration"])
		}
		time.Sleep(90 * time.Second)
		for _, path := range bothPaths {
			wantRejection(t, h, request(path), http.StatusServiceUnavailable, reasonNoBroker)
		}

		broker.Script(scripted.Token("c", time.Hour))
		broker.Resume()
		time.Sleep(10 * time.Second)
		wantTokens(t, h, "c")
	})
}

func TestARefusalStopsServiceUntilItIsLifted(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, h := start(t, scripted.Token("a", time.Hour))
		wantTokens(t, h, "a")
		broker.Script(scripted.Fail(brokerv1.ReasonCredentialDisabled, 0))
		synctest.Wait()
		for _, path := range bothPaths {
			wantRejection(t, h, request(path), http.StatusForbidden, brokerv1.ReasonCredentialDisabled)
		}
		broker.Kill()
		for _, path := range bothPaths {
			wantRejection(t, h, request(path), http.StatusServiceUnavailable, reasonNoBroker)
		}

		broker.Script(scripted.Token("b", time.Hour))
		broker.Resume()
		time.Sleep(20 * time.Second)
		broker.Kill() // So only a new watch can have brought the token.
		wantTokens(t, h, "b")
	})
}

func TestItServesNoOtherIdentityThanItsFirst(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		own := scripted.Token("a", time.Hour)
		broker, h := start(t, own)
		wantTokens(t, h, "a")
		broker.Script(own.With(scripted.Elsewhere))
		for range 2 { // The second time, a new watch has started.
			synctest.Wait()
			for _, path := range append(bothPaths, "/azure?resource=https://vault.azure.net") {
				wantRejection(t, h, request(path), http.StatusForbidden, brokerv1.ReasonIdentityChanged)
			}
			testenv.WantMentions(t, fmt.Sprint(h.checkEach((*watcher).ready)), "no azure token: IDENTITY_CHANGED", "no aws token: IDENTITY_CHANGED")
			time.Sleep(time.Minute)
		}
		broker.Script(own)
		wantTokens(t, h, "a")
	})
}

func TestItIsReadyOnlyWhileItHasEveryToken(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		refusal := scripted.Fail(brokerv1.ReasonCallerNotGranted, 0)
		broker, h := start(t, refusal)
		wantNotReady := func(reason brokerv1.Reason) {
			t.Helper()
			synctest.Wait()
			want := fmt.Sprintf("no azure token: %[1]s\nno aws token: %[1]s", reason)
			if err := h.checkEach((*watcher).ready); err == nil || err.Error() != want {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		grant := func() {
			t.Helper()
			broker.Script(scripted.Token("a", time.Hour))
			time.Sleep(20 * time.Second)
			testenv.NoError(t, h.checkEach((*watcher).ready))
		}
		wantNotReady(brokerv1.ReasonCallerNotGranted)
		grant()
		broker.Script(refusal)
		wantNotReady(brokerv1.ReasonCallerNotGranted)
		grant()

		broker.Kill()
		time.Sleep(58 * time.Minute)
		testenv.NoError(t, h.checkEach((*watcher).ready))
		time.Sleep(2 * time.Minute)
		wantNotReady(reasonNoBroker)
	})
}

func TestABadRequestGetsItsProtocolsErrorAndNoToken(t *testing.T) {
	_, h := start(t, scripted.Token("a", time.Hour))
	for _, path := range bothPaths {
		for _, values := range [][]string{nil, {""}, {"wrong"}, {"Bearer " + authValue}, {authValue, "wrong"}} {
			r := request(path)
			r.Header["Authorization"], r.Header["X-Identity-Header"] = values, values
			wantRejection(t, h, r, http.StatusUnauthorized, brokerv1.ReasonUnauthenticated)
		}
		for _, host := range []string{"", "example.test", "localhost.example.test:8181", "127.0.0.1.example.test", "0.0.0.0:8181"} {
			r := request(path)
			r.Host = host
			wantRejection(t, h, r, http.StatusForbidden, brokerv1.ReasonInvalidRequest)
		}
		r := request(path)
		r.Method = http.MethodPost
		wantRejection(t, h, r, http.StatusBadRequest, brokerv1.ReasonInvalidRequest)
	}
	for _, path := range []string{
		"/azure", "/azure?resource=a+b", armPath + "&client_id=other", armPath + "&client_id=other;",
		armPath + "&client_id=" + scripted.ClientID + "&client_id=other", armPath + "&object_id=x", armPath + "&mi_res_id=x",
	} {
		wantRejection(t, h, request(path), http.StatusBadRequest, brokerv1.ReasonInvalidRequest)
	}
	wantRejection(t, newHandler(nil, h.authToken, Options{}, h.log), request("/aws"), http.StatusBadRequest, brokerv1.ReasonInvalidRequest)
}

func FuzzOnlyAProperRequestGetsAToken(f *testing.F) {
	f.Add("GET", "localhost", "/aws", "", authValue, "")
	f.Add("GET", "[::1]:80", "/azure", "resource=https://management.azure.com/", "", authValue)
	f.Add("GET", "127.0.0.1", "/azure", "resource=x&client_id=other", authValue, authValue)
	f.Add("GET", "127.0.0.1", "/azure", "resource=%ff&client_id=%zz", authValue, authValue)
	f.Add("GET", "127.0.0.1", "/aws", "", "", authValue)
	f.Add("GET", "localhost@example.test", "/aws", "", authValue, "")
	f.Add("GET", "localhost", "/azure/"+authValue, "resource=x", "", "")
	f.Add("HEAD", "localhost", "/azure/../aws", "", authValue, authValue)
	_, h := start(f, scripted.Token("a", 24*time.Hour))
	f.Fuzz(func(t *testing.T, method, host, path, query, awsAuth, azureAuth string) {
		r := &http.Request{
			Method: method, Host: host, URL: &url.URL{Path: path, RawQuery: query},
			Header: http.Header{"Authorization": {awsAuth}, "X-Identity-Header": {azureAuth}},
		}
		w := httptest.NewRecorder()
		h.ServeHTTP(w, r)
		if w.Code != http.StatusOK {
			if strings.Contains(w.Body.String(), "secret-") || strings.Contains(w.Body.String(), authValue) {
				t.Fatalf("a secret in a %d reply: %s", w.Code, w.Body)
			}
			return
		}
		presented, clientID := awsAuth, ""
		if strings.HasPrefix(path, "/azure") {
			presented, clientID = azureAuth, r.URL.Query().Get("client_id")
		}
		name := (&url.URL{Host: host}).Hostname()
		address, _, _ := strings.Cut(name, "%")
		local := strings.EqualFold(name, "localhost") || net.ParseIP(address).IsLoopback()
		if method != http.MethodGet || presented != authValue || !local || (clientID != "" && !strings.EqualFold(clientID, scripted.ClientID)) {
			t.Fatalf("served %s", w.Body)
		}
	})
}
