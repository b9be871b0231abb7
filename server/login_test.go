package server_test

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
)

// login is a request for one.
type login struct {
	target  *brokerv1.Target
	options *brokerv1.TokenOptions
}

func registryLogins() map[string]login {
	return map[string]login{"ACR": {fx.Azure("a", nil), client.RegistryLogin(fx.ACR)}, "ECR": {fx.AWS("a", "Role/r"), client.RegistryLogin(fx.ECR)}}
}

func allLogins() map[string]login {
	all := registryLogins()
	all["AKS"] = login{fx.Azure("a", nil), client.ClusterLogin(fx.Cluster)}
	all["EKS"] = login{fx.AWS("a", "Role/r"), client.ClusterLogin(fx.Cluster)}
	all["RDS"] = login{fx.AWS("a", "Role/r"), client.DatabaseLogin(fx.Database)}
	return all
}

const puller = "puller.example"

func loginsGrant(caller string, more ...string) string {
	return fx.Grant("logins", caller, append(more, "namespaces: {all: true}", "azure: {}", "awsRoleIdentities: [r]", fx.Logins, "loginsOnly: true")...)
}

// eachLogin runs a test for each, as a caller that may have only logins.
func eachLogin(t *testing.T, logins map[string]login, test func(*testing.T, *environment, login), grantFields ...string) {
	for name, l := range logins {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, e *environment) {
				e.startWithOnCall(append(e.tenants(), loginsGrant(puller, grantFields...))...)
				e.broker = e.as(puller)
				test(t, e, l)
			})
		})
	}
}

func (e *environment) logIn(l login) *brokerv1.Token {
	e.t.Helper()
	token, err := e.try(l.target, l.options)
	testenv.NoError(e.t, err)
	return token
}

// honouredUntil asks the clouds when a login, or the session that made it, ends. It also returns that
// session's access key ID, in AWS.
func (e *environment) honouredUntil(token *brokerv1.Token) (end time.Time, accessKeyID string) {
	password := token.GetLogin().GetPassword()
	if aks, ok := e.Entra.Lookup(password); ok && aks.Audience == "6dae42f8-4368-4678-94ff-3960e28e3630" {
		return aks.Expires, ""
	}
	if registry, ok := e.Registries.Lookup(password); ok {
		end, accessKeyID = registry.Expires, registry.AccessKeyID
	} else {
		if encoded, isEKS := strings.CutPrefix(password, "k8s-aws-v1."); isEKS {
			password = string(testenv.Must(base64.RawURLEncoding.DecodeString(encoded)))
		}
		_, rawQuery, _ := strings.Cut(password, "?")
		query := testenv.Must(url.ParseQuery(rawQuery))
		end = testenv.Must(time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))).Add(15 * time.Minute)
		accessKeyID, _, _ = strings.Cut(query.Get("X-Amz-Credential"), "/")
	}
	if session, ok := e.STS.Lookup(accessKeyID); ok && session.Expires.Before(end) {
		end = session.Expires
	}
	return end, accessKeyID
}

func TestAThousandRequestsForALoginMakeOneCall(t *testing.T) {
	eachLogin(t, registryLogins(), func(t *testing.T, e *environment, l login) {
		e.Registries.Inject(cloudsim.Fault{Delay: time.Second})
		atOnce(1000, func(int) {
			token, err := e.try(l.target, l.options)
			got, _ := e.Registries.Lookup(token.GetLogin().GetPassword())
			if got.Identity != fx.GUID("a") && got.Identity != fx.RoleARN("r") || token.GetLogin().GetUsername() == "" {
				t.Errorf("got a login of %q, and %v", got.Identity, err)
			}
		})
		calls := e.Registries.Calls(cloudsim.Any, cloudsim.Any)
		if len(calls) != 1 || calls[0].Host != fx.ACR && calls[0].Host != "api.ecr.eu-west-1.amazonaws.com" {
			t.Fatalf("got the calls %+v", calls)
		}
		if line := e.auditLines()[0]; line["login"] != "registry "+l.options.GetLogin().GetRegistry() || line["fingerprint"] != e.logIn(l).GetFingerprint() {
			t.Errorf("got the audit line %v", line)
		}
	})
}

func TestALoginIsKeptFreshAndNeverOutlastsWhatTheServiceHonours(t *testing.T) {
	const policy = `{"Statement":{"Effect":"Allow","Action":"ecr:*","Resource":"*"}}`
	eachLogin(t, allLogins(), func(t *testing.T, e *environment, l login) {
		e.Registries.Inject(cloudsim.Fault{ExpirySkew: 24 * time.Hour})
		for range 120 {
			token := e.logIn(l)
			end, keyID := e.honouredUntil(token)
			if expires := token.GetExpiresAt().AsTime(); expires.After(end) || time.Until(expires) < 2*time.Minute {
				t.Fatalf("it is said to last %v, and is honoured for %v", time.Until(expires), time.Until(end))
			}
			if session, inAWS := e.STS.Lookup(keyID); inAWS && session.InlinePolicy != policy {
				t.Fatal("the session behind it is not narrowed")
			}
			if output := e.audit.String() + e.log.String(); strings.Contains(output, token.GetLogin().GetPassword()) {
				t.Fatal("the password was logged")
			}
			time.Sleep(time.Minute)
		}
		for _, line := range e.auditLines()[1:] {
			if line["cache"] != "hit" {
				t.Fatalf("a request waited for a cloud: %v", line)
			}
		}
	}, "awsSession: {durationSeconds: 900, inlinePolicy: '"+policy+"'}")
}

func TestALoginEndsWhenItsRegistrySaysSo(t *testing.T) {
	eachLogin(t, registryLogins(), func(t *testing.T, e *environment, l login) {
		const left = 20 * time.Minute // less than the token behind it has
		usual := map[string]time.Duration{fx.ACR: 3 * time.Hour, fx.ECR: 12 * time.Hour}[l.options.GetLogin().GetRegistry()]
		e.Registries.Inject(cloudsim.Fault{ExpirySkew: left - usual})
		if got := time.Until(e.logIn(l).GetExpiresAt().AsTime()); got > left {
			t.Errorf("it is said to last %v, want at most %v", got, left)
		}
	})
}

func TestWhoeverMayExplainATokenMayExplainAnothersLogin(t *testing.T) {
	eachLogin(t, registryLogins(), func(t *testing.T, e *environment, l login) {
		const onCall = "spiffe://t/on-call"
		e.write("on-call.yaml", fx.Grant("on-call", onCall, "namespaces: {all: true}", "azure: {}", "aws: {}", "explainOnly: true"))
		reply, err := e.as(onCall).Explain(t.Context(), &brokerv1.ExplainRequest{Target: l.target, Options: l.options, AsCaller: puller})
		if reply.GetIdentity() == nil {
			t.Errorf("got %v and %v", reply.GetRefusal(), err)
		}
	})
}

func TestALoginsStreamEndsWithItsGrant(t *testing.T) {
	eachLogin(t, allLogins(), func(t *testing.T, e *environment, l login) {
		s := e.watch(l.target, l.options)
		if s.got(1).GetLogin().GetPassword() == "" {
			t.Error("the stream sent no login")
		}
		e.apply(append(e.tenants(), strings.Replace(loginsGrant(puller), fx.Logins, "logins: {}", 1))...)
		s.ends(brokerv1.ReasonCallerNotGranted)
	})
}

func TestARejectedLoginIsMadeAgainFromANewToken(t *testing.T) {
	eachLogin(t, allLogins(), func(t *testing.T, e *environment, l login) {
		calls := func() int {
			return e.Entra.Count(cloudsim.Any, cloudsim.Any) + e.STS.Count(cloudsim.AssumeRole, fx.RoleARN("r"))
		}
		l.options.RejectedFingerprint = e.logIn(l).GetFingerprint()
		if again := e.logIn(l); again.GetFingerprint() == l.options.GetRejectedFingerprint() || calls() != 2 {
			t.Errorf("got the login %s after %d calls", again.GetFingerprint(), calls())
		}
	})
}

func TestARevokedSessionIsRenewedForALogin(t *testing.T) {
	eachLogin(t, map[string]login{"ECR": registryLogins()["ECR"]}, func(t *testing.T, e *environment, l login) {
		_, revoked := e.honouredUntil(e.logIn(allLogins()["EKS"]))
		e.STS.RevokeSessions(fx.RoleARN("r"))
		time.Sleep(2 * time.Minute)
		if _, keyID := e.honouredUntil(e.logIn(l)); keyID == revoked {
			t.Error("the login was made with the revoked session")
		}
	})
}

func TestALoginOutlivesARegistrysOutageAndNotItsRefusal(t *testing.T) {
	eachLogin(t, registryLogins(), func(t *testing.T, e *environment, l login) {
		first := e.logIn(l)
		lift := e.Registries.Inject(cloudsim.Fault{Status: http.StatusServiceUnavailable})
		for range 40 {
			time.Sleep(time.Minute)
			if e.logIn(l).GetFingerprint() != first.GetFingerprint() {
				t.Fatal("the login changed in an outage")
			}
		}
		lift()
		e.Registries.Inject(cloudsim.Fault{Status: http.StatusForbidden, Code: "AccessDeniedException", Message: fx.Password("echo")})
		s := e.watch(l.target, l.options)
		s.got(1)
		s.ends(brokerv1.ReasonCloudRefused)
		if wantRefusal(t, s.err, brokerv1.ReasonCloudRefused, l.options.GetLogin().GetRegistry()); strings.Contains(s.err.Error()+e.log.String(), "PLANTED") {
			t.Error("the registry's own text was passed on")
		}
		if status := e.credentials(e.statusAs(onCall), "a")[first.GetIdentity().GetSource()]; !status.GetProblem() {
			t.Errorf("got the status %v", status)
		}
	})
}

func TestNothingIsSentToAHostThatIsNotAGrantedRegistry(t *testing.T) {
	eachLogin(t, registryLogins(), func(t *testing.T, e *environment, l login) {
		host := l.options.GetLogin().GetRegistry()
		for _, other := range list(host+".example", host+".", host+":443", host+"/", host+"\n", "https://"+host, "user@"+host, host+"@registry.example",
			"registry.example#"+host, "x."+host, strings.ToUpper(host), strings.Replace(host, ".a", "-a", 1), "team-a.azurecr.cn", "") {
			_, err := e.try(l.target, client.RegistryLogin(other))
			wantRefusal(t, err, brokerv1.ReasonInvalidRequest, "options.login.registry")
		}
		_, err := e.try(l.target, client.RegistryLogin("9"+host[1:]))
		wantRefusal(t, err, brokerv1.ReasonCallerNotGranted)
		count := func() int {
			return e.Entra.Count(cloudsim.Any, cloudsim.Any) + e.STS.Count(cloudsim.Any, cloudsim.Any) + e.Registries.Count(cloudsim.Any, cloudsim.Any)
		}
		if count() != 0 {
			t.Errorf("%d calls were made", count())
		}

		e.Registries.Inject(cloudsim.Fault{Times: 1, Redirect: "https://registry.example" + cloudsim.ExchangePath})
		_, err = e.try(l.target, l.options)
		if wantRefusal(t, err, brokerv1.ReasonCloudUnavailable); e.Registries.Count(cloudsim.Any, cloudsim.Any) != 1 {
			t.Error("the redirect was followed")
		}
	})
}

// Each way in is tried twice, so that it is loginsOnly that stops it, and nothing else.
func TestWithLoginsOnlyNoWayInGivesTheToken(t *testing.T) {
	pod := podCaller("a", "app")
	overGRPC := func(e *environment, broker brokerv1.BrokerServiceClient) (tokens int) {
		e.broker = broker
		for _, l := range allLogins() {
			e.logIn(l) // The token behind it is now in the cache.
		}
		for _, target := range bothClouds() {
			token, _ := e.try(target, nil)
			_, err := broker.GetClientConfig(e.t.Context(), &brokerv1.GetClientConfigRequest{Target: target})
			for _, gave := range list(token != nil, <-e.watch(target, nil).tokens != nil, err == nil) {
				tokens += map[bool]int{true: 1}[gave]
			}
		}
		return tokens
	}
	overEntra := func(audience string) func(*environment) int {
		return func(e *environment) int {
			return len(e.signIn("adfs", e.podToken("a", "app", audience, time.Hour), "a", nil).AccessToken)
		}
	}
	ways := map[resolver.Access]func(*environment) int{
		resolver.Certificate: func(e *environment) int { return overGRPC(e, e.as(pod)) },
		resolver.Socket:      func(e *environment) int { return overGRPC(e, e.onSocket("sidecar")) },
		resolver.Enrolled: func(e *environment) int {
			return overGRPC(e, brokerv1.NewBrokerServiceClient(e.dial(testenv.Must(e.enroll(e.podToken("a", "app", enrollAudience, time.Hour))))))
		},
		resolver.STSEndpoint: func(e *environment) int {
			return len(e.assumeRole(e.podToken("a", "app", stsAudience, time.Hour), fx.RoleARN("r")).AccessKeyID)
		},
		resolver.EntraEndpoint: overEntra(entraAudience),
		resolver.EntraAudience: overEntra(azureAudience),
	}
	for _, access := range resolver.Accesses() {
		for _, only := range list(false, true) {
			t.Run(fmt.Sprint(access, " ", only), func(t *testing.T) {
				e := newEnvironment(t) // A socket cannot be in virtual time.
				objects := e.tenants()
				e.app("a", e.serviceAccount("a", "app", azureAudience))
				e.config.FederationServiceAccounts = list("app")
				objects[1] = fx.AzureIDs("a", fx.NamespaceSecret, "a", "AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: app")
				grant := loginsGrant(pod, "allowEnrollment: true, allowSTSEndpoint: true, allowEntraEndpoint: true, allowEntraAudience: true, allowStatus: true")
				e.start(append(objects, strings.NewReplacer("callers: [", "callers: ['local:sidecar', ", "loginsOnly: true", fmt.Sprint("loginsOnly: ", only)).Replace(grant))...)
				if try := ways[access]; try == nil || (try(e) == 0) != only {
					t.Errorf("it has a test: %t, and should give no token: %t", try != nil, only)
				}
			})
		}
	}
}

func (e *environment) onSocket(name string) brokerv1.BrokerServiceClient {
	dir := testenv.Must(os.MkdirTemp("", "s")) // The test's own folder has too long a name for a socket.
	listener := testenv.Must(net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(dir, "s")}))
	served := make(chan error)
	go func() { served <- e.server.ServeLocal(e.t.Context(), listener, name) }()
	conn := testenv.Must(grpc.NewClient("unix://"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	e.t.Cleanup(func() { testenv.NoError(e.t, errors.Join(conn.Close(), <-served, os.RemoveAll(dir))) })
	return brokerv1.NewBrokerServiceClient(conn)
}
