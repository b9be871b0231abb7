"""List roles with a brokered session, and then with the same session under a wrong secret key."""

import boto3
from botocore.exceptions import ClientError

import credbroker

session = credbroker.boto3_session(credbroker.AWSTarget("team-a", identity="AWSClusterRoleIdentity/deployer"))
print("brokered:", session.client("iam").list_roles()["Roles"][0]["RoleName"])

keys = session.get_credentials().get_frozen_credentials()
try:
    boto3.Session(keys.access_key, "wrong", keys.token).client("iam").list_roles()
except ClientError as error:
    print("wrong key:", error.response["Error"]["Code"])
