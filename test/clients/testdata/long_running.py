"""Keep printing what one boto3 session and one Azure credential hold, with minutes passing for seconds."""

import time

import credbroker

real_time, skipped = time.time, 0
session = credbroker.boto3_session(credbroker.AWSTarget("team-a", identity="AWSClusterStaticIdentity/keys"))
azure = credbroker.azure_credential(credbroker.AzureTarget("team-a"))
time.time = lambda: real_time() + skipped

for _ in range(3000):
    try:
        key = session.get_credentials().access_key
        print(key, azure.get_token("https://management.core.windows.net/.default").token, flush=True)
    except credbroker.BrokerError as error:
        print("refused:", error.reason, flush=True)
    skipped = 301  # Past every refresh_at.
    time.sleep(0.1)
