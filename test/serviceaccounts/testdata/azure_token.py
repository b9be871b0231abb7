"""Print workload identity's token for SCOPE."""

import sys

from azure.identity import WorkloadIdentityCredential

print(WorkloadIdentityCredential().get_token(sys.argv[1]).token)
