// Workload is every program that the end-to-end suite runs in a pod, except credbroker.
//
//	workload              waits, so that the suite can run the commands below in its container
//	workload clouds HOST  serves the simulated clouds
//	workload load         calls the broker until it is stopped, and prints the counts
//	workload client       prints the tokens that the Go client gets for a namespace
//	workload aws | azure  prints the token that an unmodified SDK finds
//	workload entra        the same, for the Azure SDK's workload identity
//	workload cat FILE     prints a file
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 0 {
		time.Sleep(24 * time.Hour)
		return nil
	}
	switch args[0] {
	case "clouds":
		return serveClouds(args[1])
	case "load":
		return generateLoad(ctx, args[1:])
	case "client":
		return printClientTokens(ctx, args[1])
	case "aws":
		return printAWSKeyID(ctx)
	case "azure":
		return printAzureToken(ctx)
	case "entra":
		return printWorkloadIdentityToken(ctx)
	case "cat":
		content, err := os.ReadFile(args[1])
		fmt.Print(string(content))
		return err
	}
	return fmt.Errorf("unknown command %q", args[0])
}
