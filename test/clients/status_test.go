package clients_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func TestProbingAllFindsIdleCredentialsAndBlamesTheFailingLinkOnce(t *testing.T) {
	t.Parallel()
	b := &broker{OneTenant: brokertest.NewOneTenant(t), address: testenv.FreeAddress(t)}
	objects := []string{fx.Grant("on-call", brokertest.Caller, "namespaces: {all: true}", "azure: {}", `aws: {allowSources: ["*"]}`, "allowStatus: true", "explainOnly: true")}
	for i := range 5 {
		role := fmt.Sprint("role-", i)
		b.Cloud.STS.SetRole(cloudsim.Role{ARN: fx.RoleARN(role), Trusts: []string{brokertest.UserARN}})
		objects = append(objects, fx.Role(role, "Static/keys", "{list: [team-a]}"))
	}
	objects = append(objects, fx.Disabled(fx.Role("stopped", "Static/keys", "{list: [team-a]}")))
	fx.Write(t, b.Manifests, "more.yaml", objects...)
	b.serve(t)
	probeAll := func() (stdout, stderr string, code int) {
		return testenv.Run(t, b.env, testenv.Binary(t), "status", "--probe", "--all")
	}

	stdout, stderr, code := probeAll()
	if code != 0 || testenv.Mentions(stdout, "8 ok", "1 disabled") != nil || !strings.Contains(stderr, "Probed 8 of 8") {
		t.Errorf("with every credential working, it left with code %d:\n%s%s", code, stdout, stderr)
	}

	// The keys stop working, while the broker has a session for each role.
	b.Cloud.STS.SetUser(cloudsim.User{ARN: brokertest.UserARN, AccessKeyID: "AKIAFIRSTEXAMPLEKEY1", SecretAccessKey: "replaced"})
	time.Sleep(10 * time.Second) // A probe can force a call to the cloud only this often.
	stdout, _, code = probeAll()
	testenv.WantMentions(t, stdout, "REFUSED AWSClusterStaticIdentity/keys", "fail because of it: 6")
	if code != 1 || strings.Contains(stdout, "REFUSED AWSClusterRoleIdentity") {
		t.Errorf("with wrong keys, it left with code %d:\n%s", code, stdout)
	}

	wantFailure(t, "--all needs --probe", b.env, credbroker(t, "status --all")...)
	wantFailure(t, "--azure", b.env, credbroker(t, "status --probe --all --azure")...)
}
