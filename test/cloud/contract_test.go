package main

import (
	"fmt"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

func TestContractWithTheSimulators(t *testing.T) {
	report := start(t, newSimulated(t).file(t)).answer(t, "yes\n", 0)
	testenv.WantMentions(t, report, fmt.Sprintf("%d passed, 0 failed, 0 not run", len(assumptions)))
	fmt.Fprint(t.Output(), report)
}

// moto is an STS and an ECR that this project did not write.
func TestContractWithMoto(t *testing.T) {
	moto := testenv.StartMoto(t)
	url, keys := moto.URL, moto.Keys
	const iam = "arn:aws:iam::123456789012:"
	const trust = `%s={"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": %q}%s}]}`
	moto.AddRoles(t, fmt.Sprintf(trust, "first", iam+"user/root", ""),
		fmt.Sprintf(trust, "chained", "arn:aws:sts::123456789012:assumed-role/first/"+testName, `, "Condition": {"StringEquals": {"sts:ExternalId": "`+testName+`"}}`))

	report := start(t, settings{
		"aws.endpoint": url, "aws.moto": "true", "aws.region": "us-east-1", "aws.accessKeyID": keys[0], "aws.secretAccessKey": keys[1],
		"aws.roleARN": iam + "role/first", "aws.chainedRoleARN": iam + "role/chained",
	}.file(t)).answer(t, "yes\n", 0)
	testenv.WantMentions(t, report, "\n5 passed", "[moto does not enforce", "[needs azure.tenantID]")
	fmt.Fprint(t.Output(), report)
}
