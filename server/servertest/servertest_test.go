package servertest_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/server/servertest"
)

func Example() {
	// In a test, servertest.Start(t, manifests) does this and cleans up.
	broker, err := servertest.New(`
apiVersion: v1
kind: Secret
metadata: {name: aso-credential, namespace: team-a}
stringData:
  AZURE_SUBSCRIPTION_ID: 10000000-0000-0000-0000-000000000001
  AZURE_TENANT_ID: 70000000-0000-0000-0000-000000000000
  AZURE_CLIENT_ID: c0000000-0000-0000-0000-000000000001
  AZURE_CLIENT_SECRET: anything
`)
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	// Hand broker.Client to the controller under test.
	for _, namespace := range []string{"team-a", "team-b"} {
		target := &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}
		token, err := broker.Client.Token(context.Background(), target, nil)
		if refusal, ok := errors.AsType[*client.Error](err); ok {
			fmt.Println(namespace, "is refused:", refusal.Reason)
			continue
		}
		fmt.Println(namespace, "has a token from", token.Identity.GetSource())
	}
	// Output:
	// team-a has a token from Secret/team-a/aso-credential
	// team-b is refused: NAMESPACE_NOT_FOUND
}

func TestEachOutcomeThatAControllerMustHandleCanBeMade(t *testing.T) {
	objects := []string{fx.Controller("{}"), fx.Role("r", "", "{}"), fx.WebIdentity("a", "w"), fx.AzureIDs("a", "federated", "f"), fx.AzureSecret("a", "s", "s")}
	broker := servertest.Start(t, fx.Join(objects...))
	want := func(c *client.Client, target *brokerv1.Target, reason brokerv1.Reason) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := c.Token(ctx, target, nil)
		if got, ok := errors.AsType[*client.Error](err); ok != (reason != "") || ok && got.Reason != reason {
			t.Errorf("%v: got %v, want %q", target, err, reason)
		}
	}
	for _, target := range []*brokerv1.Target{fx.AWS("a", "Role/r"), fx.AWS("a", "ServiceAccount/aws-workload"), fx.Azure("a", fx.From("federated"))} {
		want(broker.Client, target, "")
	}

	if err := broker.Apply(strings.Replace(fx.Join(objects...), fx.Password("s"), "another", 1)); err != nil {
		t.Fatal(err)
	}
	want(broker.Client, fx.Azure("a", fx.From("s")), brokerv1.ReasonCloudRefused)

	options, err := broker.ClientOptions("stranger.example")
	if err != nil {
		t.Fatal(err)
	}
	stranger, err := client.New(broker.Address, options)
	if err != nil {
		t.Fatal(err)
	}
	defer stranger.Close()
	want(stranger, fx.AWS("a", "Role/r"), brokerv1.ReasonCallerNotGranted)

	defer broker.FailClouds()()
	want(broker.Client, fx.AWS("a", ""), brokerv1.ReasonCloudUnavailable)

	if err := broker.Apply("kind: ["); err == nil || !strings.Contains(err.Error(), "manifests.yaml:") {
		t.Errorf("a broken manifest gave %v", err)
	}
}
