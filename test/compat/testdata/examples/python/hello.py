"""Get a token for each cloud from `credbroker dev`, and sign a call to its simulated STS."""

import credbroker

credential = credbroker.azure_credential(credbroker.AzureTarget("team-a"))
token = credential.get_token("https://management.azure.com/.default")
print(f"Azure: a token of {len(token.token)} characters")

session = credbroker.boto3_session(credbroker.AWSTarget("team-a", identity="AWSClusterRoleIdentity/prod"))
print("AWS:", session.client("sts").get_caller_identity()["Arn"])
