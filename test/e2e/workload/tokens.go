package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/config"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

// connect reads the same variables as credbroker's commands.
func connect() (*client.Client, error) {
	return client.New(os.Getenv("CREDBROKER_BROKER"), client.Options{
		CAFile: os.Getenv("CREDBROKER_CA"), CertFile: os.Getenv("CREDBROKER_CERT"), KeyFile: os.Getenv("CREDBROKER_KEY"),
	})
}

func azureTarget(namespace string) *brokerv1.Target {
	return &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}
}

func awsTarget(namespace string) *brokerv1.Target {
	identity := &brokerv1.IdentityRef{Kind: "AWSServiceAccountIdentity", Name: "aws-workload"}
	return &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{IdentityRef: identity}}}
}

// printClientTokens prints an Azure access token and an AWS access key ID.
func printClientTokens(ctx context.Context, namespace string) error {
	broker, err := connect()
	if err != nil {
		return err
	}
	defer broker.Close()
	azure, err := broker.Token(ctx, azureTarget(namespace), nil)
	if err != nil {
		return err
	}
	aws, err := broker.Token(ctx, awsTarget(namespace), nil)
	if err != nil {
		return err
	}
	fmt.Println(azure.Reveal().GetAzure().GetAccessToken(), aws.Reveal().GetAws().GetAccessKeyId())
	return nil
}

func printAWSKeyID(ctx context.Context) error {
	if os.Getenv("AWS_EC2_METADATA_DISABLED") != "true" {
		return errors.New("AWS_EC2_METADATA_DISABLED is not true, so the SDK could ask the node's metadata service")
	}
	settings, err := config.LoadDefaultConfig(ctx)
	if err != nil {
		return err
	}
	keys, err := settings.Credentials.Retrieve(ctx)
	fmt.Println(keys.AccessKeyID)
	return err
}

func printAzureToken(ctx context.Context) error {
	if os.Getenv("IDENTITY_ENDPOINT") == "" {
		return errors.New("IDENTITY_ENDPOINT is not set, so the SDK would ask the node's metadata service")
	}
	credential, err := azidentity.NewManagedIdentityCredential(nil)
	if err != nil {
		return err
	}
	return printToken(ctx, credential)
}

func printWorkloadIdentityToken(ctx context.Context) error {
	if os.Getenv("AZURE_AUTHORITY_HOST") == "" || os.Getenv("AZURE_TENANT_ID") != "adfs" {
		return errors.New("without AZURE_AUTHORITY_HOST and the tenant adfs, the SDK would call the real Entra")
	}
	credential, err := azidentity.NewWorkloadIdentityCredential(nil)
	if err != nil {
		return err
	}
	return printToken(ctx, credential)
}

func printToken(ctx context.Context, credential azcore.TokenCredential) error {
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://management.core.windows.net//.default"}})
	fmt.Println(token.Token)
	return err
}
