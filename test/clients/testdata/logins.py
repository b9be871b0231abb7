"""Gets a login of each kind, and has botocore sign the same with the session behind them."""

import base64
import sys
from datetime import datetime
from unittest import mock
from urllib.parse import parse_qs, urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest

import credbroker

registry, cluster, database = sys.argv[1:]
client = credbroker.Client.from_environment()
target = credbroker.AWSTarget("a", identity="AWSClusterRoleIdentity/r")
session = credbroker.boto3_session(target, client=client)


def agrees(ours, sign):
    query = parse_qs(urlsplit(ours).query)
    signed_at = datetime.strptime(query["X-Amz-Date"][0], "%Y%m%dT%H%M%SZ")
    # With awscrt installed, botocore would choose a signer that has another clock.
    with (
        mock.patch("botocore.auth.get_current_datetime", return_value=signed_at),
        mock.patch.dict("botocore.auth.AUTH_TYPE_MAPS", {"v4-query": SigV4QueryAuth}),
    ):
        theirs = sign()
    return urlsplit(ours).netloc == urlsplit(theirs).netloc and query == parse_qs(urlsplit(theirs).query)


def sign_for_eks():
    url = "https://sts.us-east-1.amazonaws.com/?Action=GetCallerIdentity&Version=2011-06-15"
    request = AWSRequest("GET", url, headers={"x-k8s-aws-id": cluster})
    SigV4QueryAuth(session.get_credentials().get_frozen_credentials(), "sts", "us-east-1", 60).add_auth(request)
    return request.url


def sign_for_rds():
    user, address = database.split("@")
    host, port = address.split(":")
    return "https://" + session.client("rds").generate_db_auth_token(host, int(port), user, Region="eu-west-1")


prefix, encoded = client.token(target, cluster=cluster).password.split(".")
print(prefix, agrees(base64.urlsafe_b64decode(encoded + "==").decode(), sign_for_eks))
login = client.token(target, database=database)
print("rds", login.username, agrees("https://" + login.password, sign_for_rds))
print("ecr", client.token(target, registry=registry).username)
