package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/server/servertest"
)

const manifests = `
apiVersion: v1
kind: Secret
metadata: {name: aso-credential, namespace: team-a}
stringData:
  AZURE_SUBSCRIPTION_ID: 00000000-0000-4000-8000-000000000001
  AZURE_TENANT_ID: 00000000-0000-4000-8000-000000000002
  AZURE_CLIENT_ID: 00000000-0000-4000-8000-000000000003
  AZURE_CLIENT_SECRET: example
`

func Example() {
	server, err := servertest.New(manifests) // A real broker, on simulated clouds.
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	files, err := server.ClientOptions(servertest.Caller)
	if err != nil {
		log.Fatal(err)
	}

	broker, err := client.New(server.Address, client.Options{CAFile: files.CAFile, CertFile: files.CertFile, KeyFile: files.KeyFile})
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	for _, namespace := range []string{"team-a", "team-b"} {
		target := &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}
		token, err := broker.Token(context.Background(), target, nil)
		if failure, ok := errors.AsType[*client.Error](err); ok {
			fmt.Println(namespace, "gets", failure.Reason)
			continue
		}
		fmt.Println(namespace, "gets a token from", token.Identity.GetSource())
	}
	// Output:
	// team-a gets a token from Secret/team-a/aso-credential
	// team-b gets NAMESPACE_NOT_FOUND
}

func ExampleClient_Watch() {
	server, err := servertest.New(manifests)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	target := &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}
	for token, err := range server.Client.Watch(context.Background(), target, nil) {
		if failure, ok := errors.AsType[*client.Error](err); ok {
			fmt.Println("refused:", failure.Refused())
			break
		}
		fmt.Println("a token from", token.Identity.GetSource())
		if err := server.Apply(""); err != nil { // Someone deletes the Secret.
			log.Fatal(err)
		}
	}
	// Output:
	// a token from Secret/team-a/aso-credential
	// refused: true
}
