"""Make N signed calls through the Python client as IDENTITY, and print who made the last."""

import sys

import credbroker

sts = credbroker.boto3_session(credbroker.AWSTarget("team-a", identity=sys.argv[2])).client("sts")
print([sts.get_caller_identity()["Arn"] for _ in range(int(sys.argv[1]))][-1])
