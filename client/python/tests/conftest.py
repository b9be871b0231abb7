"""A broker that says what a test tells it to, on real gRPC, and a clock that a test can move."""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.rpc import error_details_pb2, status_pb2
from grpc_status import rpc_status

import credbroker
from credbroker.v1 import broker_pb2 as pb
from credbroker.v1 import broker_pb2_grpc


def rich_status(code, reason, seconds):
    status = status_pb2.Status(code=grpc.StatusCode[code].value[0], message="as scripted")
    status.details.add().Pack(error_details_pb2.ErrorInfo(reason=reason, domain="credbroker.dev"))
    status.details.add().Pack(error_details_pb2.RetryInfo(retry_delay={"seconds": seconds}))
    return rpc_status.to_status(status)


class ScriptedBroker(broker_pb2_grpc.BrokerServiceServicer):
    """An answer is a token's name, a (code, reason, seconds to wait) or a function of the call's context."""

    def __init__(self, address):
        self.address = address
        self.answers = ["first"]
        self.identity = {"subscription_id": "s", "last_credential": "own", "account_id": "1"}
        self.requests = []
        self.server = None

    def start(self, credentials=None):
        self.server = grpc.server(ThreadPoolExecutor(4))
        broker_pb2_grpc.add_BrokerServiceServicer_to_server(self, self.server)
        if credentials:
            self.address = f"127.0.0.1:{self.server.add_secure_port('127.0.0.1:0', credentials)}"
        else:
            self.server.add_insecure_port(self.address)
        self.server.start()

    def kill(self):
        self.server.stop(None).wait()

    def script(self, *answers):
        """Set the next answers, of which the last repeats."""
        self.answers = list(answers)

    def GetToken(self, request, context):
        self.requests.append(request)
        answer = self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]
        if callable(answer):
            answer = answer(context)
        if isinstance(answer, tuple):
            context.abort_with_status(rich_status(*answer))
        now = int(time.time())
        token = pb.Token(
            fingerprint=answer, expires_at={"seconds": now + 3600}, refresh_at={"seconds": now + 300}
        )
        if request.target.HasField("aws"):
            token.aws.access_key_id, token.aws.secret_access_key = answer, "secret-" + answer
            token.identity.account_id = self.identity["account_id"]
        else:
            token.identity.subscription_id = self.identity["subscription_id"]
            token.identity.last_credential = self.identity["last_credential"]
            token.azure.access_token = "secret-" + answer
        return pb.GetTokenResponse(token=token)

    def GetClientConfig(self, request, context):
        identity = self.GetToken(request, context).token.identity
        return pb.GetClientConfigResponse(identity=identity, aws={"region": "eu-west-1"})

    def Explain(self, request, context):
        self.requests.append(request)
        return pb.ExplainResponse(refusal={"reason": "CALLER_NOT_GRANTED"})

    def WhoAmI(self, request, context):
        return pb.WhoAmIResponse(caller=context.peer_identities()[0])


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("AWS_", "AZURE_", "CREDBROKER_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


@pytest.fixture
def broker():
    # pytest's own folders have names too long for a socket.
    with tempfile.TemporaryDirectory() as folder:
        scripted = ScriptedBroker(f"unix://{folder}/broker.sock")
        scripted.start()
        yield scripted
        scripted.kill()


@pytest.fixture
def client(broker):
    with credbroker.Client(broker.address) as connected:
        yield connected


class Clock:
    def __init__(self):
        self.skipped = 0

    def skip(self, seconds):
        self.skipped += seconds


@pytest.fixture
def clock(monkeypatch):
    """Make sleep skip ahead, and not wait."""
    moved, real_time, real_monotonic = Clock(), time.time, time.monotonic
    monkeypatch.setattr(time, "time", lambda: real_time() + moved.skipped)
    monkeypatch.setattr(time, "monotonic", lambda: real_monotonic() + moved.skipped)
    monkeypatch.setattr(time, "sleep", moved.skip)
    # gRPC turns a timeout into a deadline with time.time, and then uses its own clock.
    monkeypatch.setattr(grpc._channel, "_deadline", lambda t: None if t is None else real_time() + t)
    return moved
