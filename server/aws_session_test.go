package server_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// sessionGrant gives caller the role r, with a policy that holds word and the namespace.
func sessionGrant(word, caller string, more ...string) string {
	return fx.Grant(word, caller, append(more, "namespaces: {all: true}", "awsRoleIdentities: [r]",
		`awsSession: {durationSeconds: 900, inlinePolicy: '{"Sid": "`+word+` {namespace}"}'}`)...)
}

func (e *environment) wantSession(accessKeyID, says string) {
	e.t.Helper()
	session, _ := e.STS.Lookup(accessKeyID)
	if session.InlinePolicy != `{"Sid": "`+says+`"}` || time.Until(session.Expires) > 15*time.Minute {
		e.t.Errorf("got a session with the policy %q until %v, want %q for 900 s", session.InlinePolicy, session.Expires, says)
	}
}

func TestEachCallerOfARoleGetsItsOwnSessionOnEveryListener(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		pod := podCaller("{namespace}", "app")
		e.start(append(e.tenants()[1:], fx.Role("r", "Role/jump", "{}"), sessionGrant("reader", "reader.example"),
			sessionGrant("writer", "writer.example"), sessionGrant("pod", pod, "allowSTSEndpoint: true", "allowEnrollment: true"))...)
		callers := map[string]brokerv1.BrokerServiceClient{
			"reader": e.as("reader.example"), "writer": e.as("writer.example"),
			"pod": brokerv1.NewBrokerServiceClient(e.dial(testenv.Must(e.enroll(e.podToken("a", "app", enrollAudience, time.Hour))))),
		}
		for range 3 {
			if whole, _ := e.STS.Lookup(e.token(fx.AWS("a", "Role/r")).GetAws().GetAccessKeyId()); whole.InlinePolicy != "" {
				t.Errorf("a caller with no awsSession got the policy %s", whole.InlinePolicy)
			}
			for word, caller := range callers {
				reply := testenv.Must(caller.GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: fx.AWS("a", "Role/r")}))
				e.wantSession(reply.GetToken().GetAws().GetAccessKeyId(), word+" a")
			}
			for _, namespace := range list("a", "b") {
				e.wantSession(e.assumeRole(e.podToken(namespace, "app", stsAudience, time.Hour), fx.RoleARN("r")).AccessKeyID, "pod "+namespace)
			}
		}
		if ofRole, ofJump := e.STS.Count(cloudsim.AssumeRole, fx.RoleARN("r")), e.STS.Count(cloudsim.AssumeRole, fx.RoleARN("jump")); ofRole != 5 || ofJump != 1 {
			t.Errorf("the role was assumed %d times and its source %d, want 5 and 1", ofRole, ofJump)
		}
		if lines := e.auditLines(); lines[len(lines)-1]["narrowed_by"] != "CallerGrant/pod" {
			t.Errorf("got the audit line %v", lines[len(lines)-1])
		}
	})
}

func TestANarrowedSessionIsNotReplacedByAWiderOneInAnOutage(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), sessionGrant("reader", "reader.example"))...)
		target, unnarrowed := fx.AWS("a", "Role/r"), e.broker
		wide := e.token(target)
		e.broker = e.as("reader.example")
		s := e.watch(target, nil)
		e.wantSession(s.got(1).GetAws().GetAccessKeyId(), "reader a")

		lift := e.STS.Inject(cloudsim.Fault{Status: http.StatusServiceUnavailable})
		s.ends(brokerv1.ReasonCloudUnavailable)
		e.refused(target, brokerv1.ReasonCloudUnavailable)
		if reply := testenv.Must(unnarrowed.GetToken(t.Context(), &brokerv1.GetTokenRequest{Target: target})); reply.GetToken().GetFingerprint() != wide.GetFingerprint() {
			t.Error("the wider session was not in the cache, so this test shows nothing")
		}

		lift()
		time.Sleep(time.Minute)
		e.wantSession(e.token(target).GetAws().GetAccessKeyId(), "reader a")
	})
}
