"""Make N signed calls with boto3's own credential chain, and print who made the last."""

import sys

import boto3

sts = boto3.client("sts")
print([sts.get_caller_identity()["Arn"] for _ in range(int(sys.argv[1]))][-1])
