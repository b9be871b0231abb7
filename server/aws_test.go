package server_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func (e *environment) assumed(role string) int {
	return e.STS.Count(cloudsim.AssumeRole, fx.RoleARN(role))
}

// rootKeyOf follows a session up to the long-lived key that it came from.
func (e *environment) rootKeyOf(token *brokerv1.Token) string {
	key := token.GetAws().GetAccessKeyId()
	for who, _ := e.STS.Lookup(key); who.ParentKeyID != ""; who, _ = e.STS.Lookup(key) {
		key = who.ParentKeyID
	}
	return key
}

func TestTheExampleOfEachIdentityWorksAndEveryFieldReachesSTS(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		const role, tenantRole = "arn:aws:iam::123456789012:role/CAPARole", "arn:aws:iam::123456789012:role/TenantRole"
		e.STS.SetUser(cloudsim.User{ARN: userARN("test"), AccessKeyID: "AKIAEXAMPLEEXAMPLE00", SecretAccessKey: "replace-with-the-secret-access-key"})
		e.STS.SetRole(cloudsim.Role{ARN: role, Trusts: list(userARN("test")), ExternalID: "agreed-with-the-account-owner", AllowTagSession: true, AllowSetSourceIdentity: true})
		e.STS.SetRole(cloudsim.Role{ARN: tenantRole, Federations: list(e.serviceAccount("test", "aws-workload", "sts.amazonaws.com"))})
		example := string(testenv.Must(os.ReadFile(testenv.Path("deploy", "examples", "aws-identities.yaml"))))
		e.start(strings.Replace(example, "  durationSeconds:", "  sourceIdentity: alex\n  durationSeconds:", 1))

		for identity, want := range map[string]string{
			"": userARN(brokerUser), "Static/test-account": userARN("test"), "Role/test-account-role": role, "ServiceAccount/test-service-account": tenantRole,
		} {
			token := e.token(fx.AWS("test", identity))
			got, expires := e.whose(token)
			if id := token.GetIdentity(); got != want || id.GetArn() != want || !strings.Contains(want, ":"+id.GetAccountId()+":") || expires.IsZero() != (token.GetExpiresAt() == nil) {
				t.Errorf("%q: got keys of %s, as %v", identity, got, id)
			}
		}
		sent := e.STS.Calls(cloudsim.AssumeRole, role)[0].Params
		for name, want := range map[string]string{
			"RoleSessionName": "cluster-spinner.example.com", "DurationSeconds": "900", "SourceIdentity": "alex", "Policy": `"ec2:*"`,
			"PolicyArns.member.1.arn": "RestrictedCAPAPolicy", "Tags.member.1.Value": "acme industries", "TransitiveTagKeys.member.2": "product",
		} {
			if !strings.Contains(sent.Get(name), want) {
				t.Errorf("%s is %q", name, sent.Get(name))
			}
		}
	})
}

func TestNothingIsSentThatTheIdentityDoesNotAskFor(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...) // whose trust policies lack sts:TagSession
		e.token(fx.AWS("a", "Role/r"))
		sent := e.STS.Calls(cloudsim.AssumeRole, fx.RoleARN("r"))[0].Params
		if len(sent) != 5 || sent.Get("RoleSessionName") != "credbroker-r" || sent.Get("DurationSeconds") != "3600" || e.STS.Count(cloudsim.Any, cloudsim.Any) != 2 {
			t.Errorf("sent %v, in %d calls", sent, e.STS.Count(cloudsim.Any, cloudsim.Any))
		}
	})
}

func TestAnExpiredChainIsRenewedFromItsRoot(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.tenants()
		e.start(fx.Static("root", "{}"), fx.Keys("root", "root"),
			fx.Role("jump", "Static/root", "{}", "durationSeconds: 900"), fx.Role("r", "Role/jump", "{}", "durationSeconds: 900"))
		e.token(fx.AWS("a", "Role/r"))
		time.Sleep(20 * time.Minute)
		e.token(fx.AWS("a", "Role/r"))
		var order []string
		for _, call := range e.STS.Calls(cloudsim.Any, cloudsim.Any) {
			if signer, _ := e.STS.Lookup(call.AccessKeyID); !signer.Expires.IsZero() && signer.Expires.Before(call.Time) {
				t.Errorf("%s was assumed with expired keys", call.Identity)
			}
			order = append(order, strings.TrimPrefix(call.Identity, fx.RoleARN("")))
		}
		if !slices.Equal(order, list("jump", "r", "jump", "r")) {
			t.Errorf("the calls were %s", order)
		}
	})
}

func TestANewRootKeyReachesEveryCaller(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.user("old")
		e.user("new")
		e.role("r", "*")
		objects := list(fx.Grant("second", "second.example", "namespaces: {all: true}", "aws: {}"), fx.Static("root", "{}"), fx.Role("r", "Static/root", "{}"))
		e.start(append(objects, fx.Keys("root", "old"))...)
		callers := list(e.broker, e.as("second.example"))
		for _, user := range list("old", "new") {
			e.apply(append(objects, fx.Keys("root", user))...)
			for _, e.broker = range callers {
				if got := e.rootKeyOf(e.token(fx.AWS("a", "Role/r"))); got != fx.AccessKeyID(user) {
					t.Errorf("the session is not from the %s key", user)
				}
			}
		}
		if e.assumed("r") != 2 {
			t.Errorf("%d calls", e.assumed("r"))
		}
	})
}

func TestANewKeyThatIsRefusedAtFirstRecoversUnaided(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.start(e.tenants()...)
		time.AfterFunc(10*time.Second, e.STS.Inject(cloudsim.Fault{Code: "InvalidClientTokenId", Status: 403}))
		for range 10 {
			e.refused(fx.AWS("a", "Role/r"), brokerv1.ReasonCloudRefused, "AWSClusterStaticIdentity/root", "InvalidClientTokenId", "request ID")
			time.Sleep(time.Second)
		}
		time.Sleep(20 * time.Second)
		e.token(fx.AWS("a", "Role/r"))
	})
}

func TestSTSIsCalledInTheRolesPartition(t *testing.T) {
	for partition, host := range map[string]string{
		"aws": "sts.eu-west-1.amazonaws.com", "aws-cn": "sts.cn-north-1.amazonaws.com.cn", "aws-us-gov": "sts.us-gov-west-1.amazonaws.com",
		"aws-eusc": "sts.eusc-de-east-1.amazonaws.eu", "aws-iso": "sts.us-iso-east-1.c2s.ic.gov", "aws-iso-b": "sts.us-isob-east-1.sc2s.sgov.gov",
		"aws-iso-e": "sts.eu-isoe-west-1.cloud.adc-e.uk", "aws-iso-f": "sts.us-isof-south-1.csp.hci.ic.gov",
	} {
		simulate(t, func(t *testing.T, e *environment) {
			there := strings.NewReplacer("arn:aws:", "arn:"+partition+":").Replace
			e.options.AWS.Region = "eu-west-1"
			e.STS.SetUser(cloudsim.User{ARN: there(userARN("root")), AccessKeyID: fx.AccessKeyID("root"), SecretAccessKey: fx.Password("root")})
			e.STS.SetRole(cloudsim.Role{ARN: there(fx.RoleARN("r")), Trusts: list("*")})
			e.start(fx.Static("root", "{}"), fx.Keys("root", "root"), there(fx.Role("r", "Static/root", "{}")), fx.Role("commercial", "Role/r", "{}"))
			if partition != "aws" {
				e.refused(fx.AWS("a", "Role/commercial"), brokerv1.ReasonCredentialInvalid, "partition")
			}
			target := fx.AWS("a", "Role/r")
			target.GetAws().Region = "ap-south-1"
			config := testenv.Must(e.broker.GetClientConfig(t.Context(), &brokerv1.GetClientConfigRequest{Target: target})).GetAws()
			if calls := e.STS.Calls(cloudsim.Any, cloudsim.Any); len(calls) != 1 || calls[0].Host != host || config.GetPartition() != partition || config.GetRegion() != "ap-south-1" {
				t.Errorf("%s: got %v from %+v", partition, config, calls)
			}
		})
	}
}

func TestOneNameInTwoNamespacesIsTwoSubjects(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN("w"), Federations: list(
			e.serviceAccount("a", "aws-workload", "sts.amazonaws.com"), e.serviceAccount("b", "aws-workload", "sts.amazonaws.com"))})
		e.serviceAccount("c", "aws-workload", "sts.amazonaws.com")
		e.start(fx.WebIdentity("a", "w"), fx.WebIdentity("b", "w"), fx.WebIdentity("c", "w"), fx.WebIdentity("d", "w"))
		e.STS.Inject(cloudsim.Fault{Code: "InvalidIdentityToken", Times: 1})
		for _, namespace := range list("a", "b", "a") {
			who, _ := e.STS.Lookup(e.token(fx.AWS(namespace, "ServiceAccount/aws-workload")).GetAws().GetAccessKeyId())
			if who.Subject != cloudsim.Subject(namespace, "aws-workload") {
				t.Errorf("%s got the session of %s", namespace, who.Subject)
			}
		}
		if calls := e.STS.Count(cloudsim.Any, cloudsim.Any); calls != 3 {
			t.Errorf("%d calls, want one for each and one retry", calls)
		}
		e.refused(fx.AWS("c", "ServiceAccount/aws-workload"), brokerv1.ReasonCloudRefused, "system:serviceaccount:c:aws-workload")
		explained := testenv.Must(e.broker.Explain(t.Context(), &brokerv1.ExplainRequest{Target: fx.AWS("c", "ServiceAccount/aws-workload"), IncludeTrust: true}))
		provider := strings.TrimPrefix(issuerURL, "https://")
		testenv.WantMentions(t, explained.GetTrust()[0].GetDocument(), `"Federated":["arn:aws:iam::`+fx.Account+`:oidc-provider/`+provider+`"]`,
			`"`+provider+`:sub":"system:serviceaccount:c:aws-workload"`, `"`+provider+`:aud":["sts.amazonaws.com"]`)
		e.refused(fx.AWS("d", "ServiceAccount/aws-workload"), brokerv1.ReasonCredentialNotFound, "--service-account-tokens")
	})
}

func TestADeniedRoleCostsAHandfulOfCallsAndHurtsNobodyElse(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.role("denied")
		e.start(append(e.tenants(), fx.Role("denied", "Role/jump", "{list: [b]}"))...)
		for range 1000 {
			e.refused(fx.AWS("b", "Role/denied"), brokerv1.ReasonCloudRefused, "AccessDenied", "trust policy")
			time.Sleep(10 * time.Millisecond)
		}
		e.token(fx.AWS("a", "Role/r"))
		if e.assumed("denied") != 4 || e.assumed("jump") != 1 {
			t.Errorf("%d calls for the role, and %d for its source", e.assumed("denied"), e.assumed("jump"))
		}
	})
}

func TestEditsHoldFromTheNextRequestDespiteTheCache(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		objects := e.tenants()
		objects[0] = fx.Role("r", "Role/jump", "{list: [a, c]}")
		e.role("other", "*")
		e.start(objects...)
		first := e.token(fx.AWS("a", "Role/r"))

		objects[0] = fx.Role("r", "Role/jump", "{list: [a, b]}")
		e.apply(objects...)
		if e.token(fx.AWS("b", "Role/r")).GetFingerprint() != first.GetFingerprint() {
			t.Error("a change of policy alone fetched a new session")
		}
		objects[0] = strings.Replace(objects[0], "role/r", "role/other", 1)
		e.apply(objects...)
		if got, _ := e.whose(e.token(fx.AWS("a", "Role/r"))); got != fx.RoleARN("other") {
			t.Errorf("got a session of %s", got)
		}
		objects[0] = strings.Replace(objects[0], "[a, b]", "[b]", 1)
		e.apply(objects...)
		e.refused(fx.AWS("a", "Role/r"), brokerv1.ReasonNamespaceNotAllowed)
	})
}

func TestTheAccountGuardHoldsForKeysToo(t *testing.T) {
	simulate(t, func(_ *testing.T, e *environment) {
		e.start(e.tenants()...)
		target := fx.AWS("a", "Static/root")
		target.GetAws().AccountId = "111111111111"
		e.token(target)
		target.GetAws().AccountId = fx.Account
		e.refused(target, brokerv1.ReasonAccountMismatch, "111111111111", fx.Account)
	})
}

func TestAParentSessionThatSTSCallsExpiredIsRenewedOnce(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		e.STS.Inject(cloudsim.Fault{Identity: fx.RoleARN("r"), Code: "ExpiredToken", Status: 403, Times: 1})
		e.token(fx.AWS("a", "Role/r"))
		if e.assumed("jump") != 2 || e.assumed("r") != 2 {
			t.Errorf("%d and %d calls", e.assumed("jump"), e.assumed("r"))
		}
	})
}

// runOnIRSA gives the broker hour-long sessions of its own, until fail is set.
func (e *environment) runOnIRSA() (fail *bool) {
	fail, n := new(bool), 0
	e.options.AWS.Credentials = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		n++
		if *fail {
			return aws.Credentials{}, fmt.Errorf("the process printed %s", fx.Password("process"))
		}
		own := cloudsim.User{
			ARN: "arn:aws:sts::111111111111:assumed-role/broker/pod", Expires: time.Now().Add(time.Hour),
			AccessKeyID: fmt.Sprint("ASIA", n), SecretAccessKey: fx.Password("pod"), SessionToken: fx.Password("session"),
		}
		e.STS.SetUser(own)
		return aws.Credentials{AccessKeyID: own.AccessKeyID, SecretAccessKey: own.SecretAccessKey, SessionToken: own.SessionToken, CanExpire: true, Expires: own.Expires}, nil
	}))
	return fail
}

func TestABrokerOnASessionOfItsOwnMeetsTheOneHourCap(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.runOnIRSA()
		e.role("r", "*")
		e.start(fx.Controller("{}"), fx.Role("r", "", "{}", "durationSeconds: 7200"))
		if left := time.Until(e.token(fx.AWS("a", "Role/r")).GetExpiresAt().AsTime()); left != time.Hour || e.assumed("r") != 2 {
			t.Errorf("%v left, after %d calls", left, e.assumed("r"))
		}
	})
}

func TestTheBrokersOwnSessionIsRenewedAndNeverServedExpired(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		fail := e.runOnIRSA()
		e.start(fx.Controller("{}"))
		for range 3 * 60 {
			if _, expires := e.whose(e.token(fx.AWS("a", ""))); time.Until(expires) < 2*time.Minute {
				t.Fatalf("it was served with %v left", time.Until(expires))
			}
			time.Sleep(time.Minute)
		}
		time.Sleep(3 * time.Hour)
		*fail = true
		e.refused(fx.AWS("a", ""), brokerv1.ReasonCloudUnavailable, "credentials of its own")
		if strings.Contains(e.log.String(), "PLANTED") {
			t.Error("the provider's error reached the log")
		}
	})
}
