package server_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// stsGrant lets each namespace's ServiceAccount app have these roles on the STS endpoint.
func stsGrant(roles string) string {
	return fx.Grant("sts", podCaller("{namespace}", "app"), "namespaces: {all: true}", "awsRoleIdentities: ["+roles+"]", "allowSTSEndpoint: true")
}

func TestTheSTSEndpointServesACachedSessionAndReportsAnEarlyExpiry(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), stsGrant("r"))...)
		form := assumeRoleForm(e.podToken("a", "app", stsAudience, time.Hour)+"\n", fx.RoleARN("r"))
		got := e.postToSTS(form)
		if want := e.token(fx.AWS("a", "Role/r")).GetAws().GetAccessKeyId(); got.AccessKeyID != want || time.Until(got.Expiration) != 20*time.Minute {
			t.Errorf("got %+v, want %s for 20 minutes", got, want)
		}
		form.Set("DurationSeconds", "900")
		if left := time.Until(e.postToSTS(form).Expiration); left != 15*time.Minute {
			t.Errorf("a session of 900 s was reported to last %v", left)
		}
		if line := e.auditLines()[0]; line["rpc"] != "AssumeRoleWithWebIdentity" || line["caller"] != podCaller("a", "app") || line["arn"] != fx.RoleARN("r") {
			t.Errorf("got the audit line %v", line)
		}
	})
}

func TestUnknownAndForbiddenRolesGetOneAnswer(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), stsGrant("r"))...)
		token := e.podToken("b", "app", stsAudience, time.Hour)
		unknown := e.assumeRole(token, fx.RoleARN("nothing"))
		for _, role := range list("r", "jump") {
			if got := e.assumeRole(token, fx.RoleARN(role)); got != unknown || got.Status != http.StatusForbidden {
				t.Errorf("%s: got %+v, and for an unknown role %+v", role, got, unknown)
			}
		}
	})
}

func TestTheSTSEndpointRefusesInSTSsOwnShape(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), stsGrant("r"))...)
		token := e.podToken("a", "app", stsAudience, time.Hour)
		for name, tc := range map[string]struct {
			fields url.Values
			code   string
		}{
			"another action":     {url.Values{"Action": {"GetCallerIdentity"}}, "InvalidAction"},
			"a session policy":   {url.Values{"Policy": {"{}"}}, "AccessDenied"},
			"policy ARNs":        {url.Values{"PolicyArns.member.1.arn": {"arn"}}, "AccessDenied"},
			"an unknown field":   {url.Values{token: {"x"}}, "ValidationError"},
			"a repeated field":   {url.Values{"RoleArn": {fx.RoleARN("r"), fx.RoleARN("jump")}}, "ValidationError"},
			"an oversized field": {url.Values{"RoleSessionName": {strings.Repeat("a", 40<<10)}}, "ValidationError"},
			"a token for an ARN": {url.Values{"RoleArn": {token}}, "ValidationError"},
			"a short duration":   {url.Values{"DurationSeconds": {"1"}}, "ValidationError"},
			"no token":           {url.Values{"WebIdentityToken": nil}, "InvalidIdentityToken"},
			"a forged token":     {url.Values{"WebIdentityToken": {forgedToken("a", "app", stsAudience, time.Hour)}}, "InvalidIdentityToken"},
			"an expired token":   {url.Values{"WebIdentityToken": {e.podToken("a", "app", stsAudience, -time.Second)}}, "InvalidIdentityToken"},
			"enrollment's token": {url.Values{"WebIdentityToken": {e.podToken("a", "app", enrollAudience, time.Hour)}}, "InvalidIdentityToken"},
		} {
			form := assumeRoleForm(token, fx.RoleARN("r"))
			for field, values := range tc.fields {
				form[field] = values
			}
			if got := e.postToSTS(form); got.Code != tc.code || strings.Contains(got.Message, "eyJ") {
				t.Errorf("%s: got %+v, want %s", name, got, tc.code)
			}
		}
		e.inject(cloudsim.Fault{Status: http.StatusInternalServerError})
		if got := e.assumeRole(token, fx.RoleARN("r")); got.Status != http.StatusServiceUnavailable {
			t.Errorf("while STS is away: got %+v", got)
		}
	})
}

func TestAReviewIsRememberedForAMinuteOrThroughAnOutage(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), stsGrant("r"))...)
		after := func(d time.Duration, token, wantCode string) {
			t.Helper()
			time.Sleep(d)
			if got := e.assumeRole(token, fx.RoleARN("r")); got.Code != wantCode {
				t.Errorf("got %+v, want the code %q", got, wantCode)
			}
		}
		revoked := e.podToken("a", "app", stsAudience, time.Hour)
		after(0, revoked, "")
		e.validTokens.Delete(revoked)
		after(59*time.Second, revoked, "")
		after(time.Second, revoked, "InvalidIdentityToken")

		long, short := e.podToken("a", "app", stsAudience, time.Hour), e.podToken("a", "app", stsAudience, 5*time.Minute)
		after(0, long, "")
		after(0, short, "")
		e.apiServerIsAway.Store(true)
		after(0, revoked, "ServiceUnavailable")
		after(14*time.Minute, long, "")
		after(0, short, "InvalidIdentityToken")
		after(time.Minute, long, "ServiceUnavailable")

		testenv.WantMentions(t, e.log.String(), "tokens cannot be reviewed")
		if output := e.log.String() + e.audit.String(); strings.Contains(output, revoked) || strings.Contains(output, long) {
			t.Errorf("a token was logged: %s", output)
		}
	})
}

func TestRememberedTokensDoNotQueueForAnAPIServerThatHangs(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), stsGrant("r"))...)
		token := e.podToken("a", "app", stsAudience, time.Hour)
		var delayed atomic.Int64
		ask := func() {
			start := time.Now()
			if got := e.assumeRole(token, fx.RoleARN("r")); got.Code != "" {
				t.Errorf("got %+v", got)
			}
			if time.Since(start) > time.Second {
				delayed.Add(1)
			}
		}
		ask()
		time.Sleep(2 * time.Minute)
		e.apiServerIsAway.Store(true)
		e.reviewDelay.Store(int64(5 * time.Second))
		ask() // which notices the outage

		delayed.Store(0)
		var wg sync.WaitGroup
		for range 20 {
			wg.Go(ask)
		}
		wg.Wait()
		if got := delayed.Load(); got != 1 {
			t.Errorf("%d requests waited for the API server, want the one that tries it again", got)
		}
	})
}

func (e *environment) wantSTSCode(token, want string) {
	e.t.Helper()
	if got := e.assumeRole(token, fx.RoleARN("r")); got.Code != want {
		e.t.Errorf("got %+v, want the code %q", got, want)
	}
}

func TestLosingTheRightToReviewTokensIsNoOutage(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.start(append(e.tenants(), stsGrant("r"))...)
		token := e.podToken("a", "app", stsAudience, time.Hour)
		e.wantSTSCode(token, "")
		e.reviewIsForbidden.Store(true)
		time.Sleep(time.Minute)
		e.wantSTSCode(token, "ServiceUnavailable")
		e.apiServerIsAway.Store(true)
		e.wantSTSCode(token, "ServiceUnavailable")
	})
}

func TestAServiceAccountsNameCannotMakeItsRejectionAnOutage(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		const name = "etcdserver-backup"
		e.start(append(e.tenants(), fx.Grant("sts", podCaller("a", name), "namespaces: {all: true}", "awsRoleIdentities: [r]", "allowSTSEndpoint: true"))...)
		token := forgedToken("a", name, stsAudience, time.Hour)
		e.validTokens.Store(token, authenticationv1.TokenReviewStatus{Error: `[invalid bearer token, serviceaccounts "` + name + `" not found]`})
		for range 20 {
			e.wantSTSCode(token, "InvalidIdentityToken")
		}
		e.wantSTSCode(token, "Throttling")
	})
}

func TestSTSsFieldsMayBeInTheURL(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), stsGrant("r"))...)
		token := e.podToken("a", "app", stsAudience, time.Hour)
		response, err := e.stsClient.Post("https://broker/?"+assumeRoleForm(token, fx.RoleARN("r")).Encode(), "", nil)
		testenv.NoError(t, err)
		defer response.Body.Close()
		testenv.WantMentions(t, string(testenv.Must(io.ReadAll(response.Body))), e.token(fx.AWS("a", "Role/r")).GetAws().GetAccessKeyId())
		if output := e.log.String() + e.audit.String(); strings.Contains(output, token) {
			t.Errorf("the token was logged: %s", output)
		}
	})
}

func TestEveryRequestOfAPodCountsTowardsItsRate(t *testing.T) {
	const rate = 5
	for name, ask := range map[string]func(*environment) string{
		"enrollment": func(e *environment) string {
			_, err := e.enroll(e.podToken("a", "app", enrollAudience, time.Hour))
			return string(reasonOf(err))
		},
		"a role that is refused": func(e *environment) string {
			return e.assumeRole(e.podToken("a", "app", stsAudience, time.Hour), fx.RoleARN("unknown")).Message
		},
	} {
		simulate(t, func(t *testing.T, e *environment) {
			e.options.Limits.RequestRate = rate
			e.start(append(e.tenants(), enrollmentGrant(), stsGrant("r"))...)
			for i := range rate + 1 {
				if got := ask(e); strings.Contains(got, "RATE_LIMITED") != (i == rate) {
					t.Errorf("%s, request %d: got %q", name, i+1, got)
				}
			}
		})
	}
}
