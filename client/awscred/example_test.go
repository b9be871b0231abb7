package awscred_test

import (
	"context"
	"fmt"
	"log"

	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client/awscred"
	"github.com/credbroker/credbroker/server/servertest"
)

func Example() {
	server, err := servertest.New(`
apiVersion: v1
kind: Namespace
metadata: {name: team-a}
---
apiVersion: v1
kind: Secret
metadata: {name: keys, namespace: credbroker-system}
stringData: {AccessKeyID: AKIAEXAMPLEEXAMPLE01, SecretAccessKey: example}
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterStaticIdentity
metadata: {name: keys}
spec:
  allowedNamespaces: {list: [team-a]}
  secretRef: {name: keys}
---
apiVersion: credbroker.dev/v1alpha1
kind: AWSClusterRoleIdentity
metadata: {name: prod}
spec:
  allowedNamespaces: {list: [team-a]}
  roleARN: arn:aws:iam::111122223333:role/prod
  sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: keys}
`)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	ctx, broker := context.Background(), server.Client

	cfg, err := awscred.LoadConfig(ctx, broker, &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{
		IdentityRef: &brokerv1.IdentityRef{Kind: "AWSClusterRoleIdentity", Name: "prod"},
	}}})
	if err != nil {
		log.Fatal(err)
	}

	simulated := func(o *sts.Options) { o.BaseEndpoint = &server.STSEndpoint }
	caller, err := sts.NewFromConfig(cfg, simulated).GetCallerIdentity(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(*caller.Arn)
	// Output: arn:aws:sts::111122223333:assumed-role/prod/credbroker-prod
}
