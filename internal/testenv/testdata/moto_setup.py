"""With no argument, spend moto's three unauthenticated calls on a user, and print its keys.

With arguments, create a role for each NAME=TRUST_POLICY.
"""

import json
import sys

import boto3

iam = boto3.client("iam")
statement = {"Effect": "Allow", "Action": "*", "Resource": "*"}
anything = json.dumps({"Version": "2012-10-17", "Statement": [statement]})

if len(sys.argv) == 1:
    iam.create_user(UserName="root")
    keys = iam.create_access_key(UserName="root")["AccessKey"]
    iam.put_user_policy(UserName="root", PolicyName="all", PolicyDocument=anything)
    print(keys["AccessKeyId"], keys["SecretAccessKey"])

for argument in sys.argv[1:]:
    name, trust = argument.split("=", 1)
    iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)
    iam.put_role_policy(RoleName=name, PolicyName="all", PolicyDocument=anything)
