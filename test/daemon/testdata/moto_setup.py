"""Spend moto's six unauthenticated calls on a user and two roles, and print the user's keys."""

import json

import boto3

iam = boto3.client("iam", aws_access_key_id="setup", aws_secret_access_key="setup")


def policy(**statement):
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


anything = policy(Action="*", Resource="*")
user = iam.create_user(UserName="root")["User"]["Arn"]
keys = iam.create_access_key(UserName="root")["AccessKey"]
iam.put_user_policy(UserName="root", PolicyName="all", PolicyDocument=anything)
iam.create_role(
    RoleName="jump", AssumeRolePolicyDocument=policy(Action="sts:AssumeRole", Principal={"AWS": user})
)
iam.put_role_policy(RoleName="jump", PolicyName="all", PolicyDocument=anything)
iam.create_role(
    RoleName="prod",
    AssumeRolePolicyDocument=policy(
        Action="sts:AssumeRole",
        Principal={"AWS": "*"},
        Condition={"StringEquals": {"sts:ExternalId": "agreed"}},
    ),
)
print(keys["AccessKeyId"], keys["SecretAccessKey"])
