#!/bin/sh
# Regenerates src/credbroker/v1 from the proto file. It needs grpcio-tools, whose
# version becomes the oldest grpcio that the stubs accept: see pyproject.toml.
set -eu
cd "$(dirname "$0")"
python -m grpc_tools.protoc --proto_path=../../proto \
	--python_out=src --pyi_out=src --grpc_python_out=src \
	credbroker/v1/broker.proto
