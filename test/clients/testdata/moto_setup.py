"""Spend moto's five unauthenticated calls on a user and a role, and print the user's keys."""

import json

import boto3

iam = boto3.client("iam", aws_access_key_id="setup", aws_secret_access_key="setup")


def policy(**statement: object) -> str:
    return json.dumps({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **statement}]})


user = iam.create_user(UserName="root-keys")["User"]["Arn"]
keys = iam.create_access_key(UserName="root-keys")["AccessKey"]
iam.put_user_policy(
    UserName="root-keys", PolicyName="sts", PolicyDocument=policy(Action="sts:*", Resource="*")
)
iam.create_role(
    RoleName="deployer", AssumeRolePolicyDocument=policy(Action="sts:AssumeRole", Principal={"AWS": user})
)
iam.put_role_policy(RoleName="deployer", PolicyName="all", PolicyDocument=policy(Action="*", Resource="*"))
print(keys["AccessKeyId"], keys["SecretAccessKey"])
