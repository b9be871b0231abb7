// Hello gets a namespace's Azure token from the broker that `credbroker dev` runs.
// Run it in a terminal where you have pasted the export line that dev prints.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

func main() {
	broker, err := client.New(os.Getenv("CREDBROKER_BROKER"), client.Options{
		CAFile:   os.Getenv("CREDBROKER_CA"),
		CertFile: os.Getenv("CREDBROKER_CERT"),
		KeyFile:  os.Getenv("CREDBROKER_KEY"),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()

	target := &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}
	token, err := broker.Token(context.Background(), target, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("a token from", token.Identity.GetSource())
}
