"""The manual's Python, in its words, and the names in its tables. snippets_test.go runs it."""

import asyncio
import os

import credbroker

os.chdir(os.path.dirname(__file__))

credential = credbroker.azure_credential(credbroker.AzureTarget("team-a"))
token = credential.get_token("https://management.azure.com/.default")
assert token.token

target = credbroker.AWSTarget("team-a", identity="AWSClusterRoleIdentity/prod")
s3 = credbroker.boto3_session(target).client("s3")

aws = credbroker.AWSTarget("team-a", identity="AWSClusterRoleIdentity/prod")
s3 = credbroker.boto3_session(aws).client("s3")

azure = credbroker.AzureTarget("team-a", credential_from="payments")
credential = credbroker.azure_credential(azure)
credential = credbroker.async_azure_credential(azure)

for step in credbroker.explain(azure).steps:
    print(step.check, step.detail)

with credbroker.Client("localhost:8443", ca="ca.crt", cert="client.crt", key="client.key", timeout=10) as client:
    subscription = client.client_config(azure).identity.subscription_id
    token = client.token(azure, scopes=["https://vault.azure.net/.default"])
    session = credbroker.boto3_session(aws, client=client)
    print(session.client("sts").get_caller_identity()["Arn"], client.whoami(), client.explain(aws))

    password = client.token(target, database="team-a@orders.abc123.eu-west-1.rds.amazonaws.com:5432").password
    assert "DBUser=team-a" in password

    try:
        client.token(credbroker.AzureTarget("team-b"))
    except credbroker.BrokerError as error:
        assert (error.reason, error.code, error.refused) == ("CALLER_NOT_GRANTED", "PERMISSION_DENIED", True)
        assert error.message and error.retry_after is None
    else:
        raise AssertionError("team-b is not granted")


async def reconcile(namespace, annotations, is_being_deleted):
    broker = credbroker.AsyncClient()

    target = credbroker.AzureTarget(namespace, deleting=is_being_deleted).with_annotations(annotations)
    token = await broker.token(target)
    if changes := token.annotation_changes(annotations):
        ...
    assert (await credential.get_token("https://management.azure.com/.default")).token
    return changes


changes = asyncio.run(reconcile("team-a", {"serviceoperator.azure.com/credential-from": "payments"}, False))
assert changes["serviceoperator.azure.com/subscription"] == subscription

owner = credbroker.Owner(api_version="credbroker.dev/v1alpha1", kind="AzureResourceGroup", name="a")
credbroker.AzureTarget("a", owner=owner, subscription_id=subscription, last_credential="", object="A/a", consistent_read=True)
credbroker.boto3_session(credbroker.AWSTarget("a", account_id="123456789012", region="eu-west-1", object="A/a"), lazy=True)
print("the end")
