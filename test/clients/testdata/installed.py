"""Use each function of the installed package against `credbroker dev`."""

import asyncio

import credbroker

ARM = "https://management.core.windows.net/.default"
azure = credbroker.AzureTarget("team-a")
aws = credbroker.AWSTarget("team-a", identity="AWSClusterRoleIdentity/prod")

print("from:", credbroker.__file__)
token = credbroker.azure_credential(azure).get_token(ARM).token
print("azure:", bool(token))
print("async:", asyncio.run(credbroker.async_azure_credential(azure).get_token(ARM)).token == token)
print("aws:", credbroker.boto3_session(aws).get_credentials().access_key)
print("explain:", credbroker.explain(azure).identity.source)
try:
    credbroker.azure_credential(credbroker.AzureTarget("team-a", credential_from="absent")).get_token(ARM)
except credbroker.BrokerError as error:
    print("refused:", error.reason)
