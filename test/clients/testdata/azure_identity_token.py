"""Print a managed identity's token for SCOPE [CLIENT_ID]."""

import os
import sys

from azure.identity import ManagedIdentityCredential

if not (os.environ.get("IDENTITY_ENDPOINT") and os.environ.get("IDENTITY_HEADER")):
    sys.exit("without IDENTITY_ENDPOINT and IDENTITY_HEADER the SDK would leave loopback")
credential = ManagedIdentityCredential(client_id=sys.argv[2] if len(sys.argv) > 2 else None)
print(credential.get_token(sys.argv[1]).token)
