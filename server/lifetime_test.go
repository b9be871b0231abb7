package server_test

import (
	"slices"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func TestAStopDropsTheTokens(t *testing.T) {
	for i, name := range list("the role", "the Azure Secret", "the jump role", "the static identity", "the static keys") {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, e *environment) {
				objects, target := e.tenants(), fx.AWS("a", "Role/r")
				if name == "the Azure Secret" {
					target = fx.Azure("a", nil)
				}
				e.start(objects...)
				leaked := e.token(target)
				e.apply(slices.Replace(slices.Clone(objects), i, i+1, fx.Disabled(objects[i]))...)
				e.apply(objects...)
				if e.token(target).GetFingerprint() == leaked.GetFingerprint() {
					t.Error("the token from before the stop is served again")
				}
			})
		})
	}
}

func TestAStopOfANamespaceDropsItsTokens(t *testing.T) {
	for _, target := range bothClouds() {
		simulate(t, func(t *testing.T, e *environment) {
			e.start(e.tenants()...)
			leaked := e.token(target)
			e.write("namespaces.yaml", fx.Disabled(fx.Namespace("a")))
			e.write("namespaces.yaml", fx.Namespace("a"))
			if e.token(target).GetFingerprint() == leaked.GetFingerprint() {
				t.Errorf("%v: the token from before the stop is served again", target)
			}
		})
	}
}

// replaceNamespace deletes the namespace a with its objects and ServiceAccounts, and makes it again with objects.
func (e *environment) replaceNamespace(objects ...string) {
	e.apply(fx.Namespace("unrelated"))
	e.write("namespaces.yaml", fx.Namespace("b"))
	e.deleteServiceAccounts()
	e.write("namespaces.yaml", fx.Namespace("a"), fx.Namespace("b"))
	e.apply(objects...)
}

func TestADeletedTenantsPodGetsNothingOfTheNextTenant(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		objects := append(e.tenants(), enrollmentGrant(), stsGrant("r"))
		e.start(objects...)
		e.broker = e.enrolledApp("a")
		token := e.podToken("a", "app", stsAudience, time.Hour)
		e.token(fx.Azure("a", nil))
		e.wantSTSCode(token, "")

		review, _ := e.validTokens.Load(token)
		e.replaceNamespace(objects...)
		e.validTokens.Store(token, review) // An API server remembers a success for 10 s.
		next := e.enrolledApp("a")
		e.refused(fx.Azure("a", nil), brokerv1.ReasonUnauthenticated, "ServiceAccount a/app")
		e.wantSTSCode(token, "InvalidIdentityToken")

		e.broker = next
		e.token(fx.Azure("a", nil))
	})
}

func TestACertificateEndsWithinAMinuteOfItsServiceAccount(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(append(e.tenants(), enrollmentGrant())...)
		e.broker = e.enrolledApp("a")
		s := e.watch(fx.Azure("a", nil), nil)
		s.got(1)
		e.deleteServiceAccounts()
		if took := s.ends(brokerv1.ReasonUnauthenticated); took > time.Minute {
			t.Errorf("the stream ended after %v", took)
		}
		e.refused(fx.Azure("a", nil), brokerv1.ReasonUnauthenticated)
	})
}

func TestAStoppedNamespaceCannotEnroll(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(enrollmentGrant())
		e.write("namespaces.yaml", fx.Disabled(fx.Namespace("a")))
		_, err := e.enroll(e.podToken("a", "app", enrollAudience, time.Hour))
		wantRefusal(t, err, brokerv1.ReasonCredentialDisabled, "Namespace/a")
	})
}

func TestStatusShowsANewTenantNothingOfTheLast(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.app("global")
		global := fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global")
		fx.Write(t, e.dir, "global.yaml", global)
		status := e.startWithOnCall(fx.AzureSecret("a", "own", "unknown"))
		e.refused(fx.Azure("a", fx.From("own")), brokerv1.ReasonCloudRefused)
		e.token(fx.Azure("a", nil))

		e.replaceNamespace(fx.AzureSecret("a", "own", "next"))
		e.wantStates(status, "a", map[string]string{"Secret/a/own": "unused", globalSecret: "unused"})
		for _, c := range e.credentials(status, "a") {
			if len(c.GetUses()) > 0 || c.GetLastError() != nil {
				t.Errorf("the new tenant sees %v", c)
			}
		}
	})
}

func TestAStreamKeepsItsSubscriptionOrAccountAndNeverMovesToTheGlobalCredential(t *testing.T) {
	azure, aws := fx.Azure("a", nil), fx.AWS("a", "Role/r")
	ids := list("AZURE_SUBSCRIPTION_ID: "+fx.Subscription("a"), "AZURE_TENANT_ID: "+fx.Tenant, "AZURE_CLIENT_ID: "+fx.GUID("global"))
	globalInSameSubscription := fx.Secret(fx.BrokerNamespace, fx.GlobalSecret, append(ids, "AZURE_CLIENT_SECRET: "+fx.Password("global"))...)
	const otherRole = "arn:aws:iam::333333333333:role/r"
	for name, c := range map[string]struct {
		target *brokerv1.Target
		after  string
	}{
		"the global credential": {azure, globalInSameSubscription},
		"another subscription":  {azure, fx.AzureSecret("a", fx.NamespaceSecret, "global")},
		"another account": {aws, fx.Object("AWSClusterRoleIdentity", "name: r", "allowedNamespaces: {list: [a]}", `roleARN: "`+otherRole+`"`,
			"sourceIdentityRef: {kind: AWSClusterRoleIdentity, name: jump}")},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(_ *testing.T, e *environment) {
				objects := e.tenants()
				e.app("global")
				e.STS.SetRole(cloudsim.Role{ARN: otherRole, Trusts: list("*")})
				e.start(objects...)
				s := e.watch(c.target, nil)
				s.got(1)
				e.apply(append(objects[2:], c.after)...)
				s.ends(brokerv1.ReasonIdentityChanged)
				testenv.Must(e.try(c.target, nil))
			})
		})
	}
}
