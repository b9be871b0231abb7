package azurecred_test

import (
	"context"
	"fmt"
	"log"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client/azurecred"
	"github.com/credbroker/credbroker/server/servertest"
)

func Example() {
	server, err := servertest.New(`
apiVersion: v1
kind: Secret
metadata: {name: aso-credential, namespace: team-a}
stringData:
  AZURE_SUBSCRIPTION_ID: 5ab50000-0000-4000-8000-000000000001
  AZURE_TENANT_ID: 7e4a0000-0000-4000-8000-000000000001
  AZURE_CLIENT_ID: c11e0000-0000-4000-8000-000000000001
  AZURE_CLIENT_SECRET: example
`)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	ctx, broker := context.Background(), server.Client

	target := &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}
	config, err := broker.ClientConfig(ctx, target)
	if err != nil {
		log.Fatal(err)
	}
	subscription := config.GetIdentity().GetSubscriptionId()
	vaults, err := armkeyvault.NewVaultsClient(subscription, azurecred.New(broker, target), azurecred.ClientOptions(config))
	if err != nil {
		log.Fatal(err)
	}

	fmt.Printf("%T for %s\n", vaults, subscription)
	// Output: *armkeyvault.VaultsClient for 5ab50000-0000-4000-8000-000000000001
}
