import pickle
import threading
from dataclasses import asdict, replace

import grpc
import pytest

import credbroker
from credbroker import AWSTarget, AzureTarget, BrokerError, Client, Owner
from credbroker._fallback import FallbackCache
from credbroker.v1 import broker_pb2 as pb

TEAM_A = AzureTarget("team-a")
REFUSAL = ("FAILED_PRECONDITION", "CREDENTIAL_DISABLED", 0)


def failure(call, *args, **kwargs):
    with pytest.raises(BrokerError) as caught:
        call(*args, **kwargs)
    return caught.value


def hang(context):
    ended = threading.Event()
    if context.add_callback(ended.set):
        ended.wait()
    return "late"


def test_every_field_reaches_the_broker(broker, client):
    shared = {"object": "K/n", "consistent_read": True}
    owner = {"api_version": "group/v1", "kind": "Kind", "name": "name"}
    azure = {"credential_from": "", "subscription_id": "s", "last_credential": "l", "deleting": True}
    aws = {"account_id": "1", "region": "r"}
    options = {"scopes": ["one/.default"], "tenant_id": "t", "enable_cae": True, "claims": "{}"}
    full = AzureTarget("a", owner=Owner(**owner), **azure, **shared)
    client.token(full, min_validity=90, rejected_fingerprint="f", **options)
    client.token(TEAM_A, scopes="bare/.default")
    client.token(AWSTarget("a", identity="Kind/name", **aws, **shared))
    client.token(AWSTarget("a"))
    assert [request.target for request in broker.requests] == [
        pb.Target(namespace="a", azure={"owner": owner, **azure}, **shared),
        pb.Target(namespace="team-a", azure={}),
        pb.Target(namespace="a", aws={"identity_ref": {"kind": "Kind", "name": "name"}, **aws}, **shared),
        pb.Target(namespace="a", aws={}),
    ]
    assert [request.options for request in broker.requests[:2]] == [
        pb.TokenOptions(azure=options, min_validity={"seconds": 90}, rejected_fingerprint="f"),
        pb.TokenOptions(azure={"scopes": ["bare/.default"]}),
    ]


def test_a_logger_finds_no_field_of_a_token(client):
    token = client.token(TEAM_A)
    assert token.access_token not in repr(token)
    for dump in (vars, asdict):
        with pytest.raises(TypeError):
            dump(token)


@pytest.mark.parametrize("identity", ["", "prod", "Kind/", "/prod"])
def test_a_malformed_identity_never_means_the_controller_identity(identity):
    with pytest.raises(ValueError, match="KIND/NAME"):
        AWSTarget("team-a", identity=identity)


@pytest.mark.parametrize("address", ["", "localhost", "https://localhost:8443", "unix://", "localhost:8443"])
def test_a_bad_address_or_tcp_without_certificates_is_an_error(address):
    with pytest.raises(ValueError, match="unix://PATH"):
        Client(address)


def test_the_functions_find_the_broker_in_the_environment(broker, monkeypatch):
    with pytest.raises(ValueError, match="CREDBROKER_BROKER"):
        credbroker.explain(TEAM_A)
    monkeypatch.setenv("CREDBROKER_BROKER", broker.address)
    assert credbroker.explain(TEAM_A, as_caller="other").refusal.reason == "CALLER_NOT_GRANTED"
    assert broker.requests[0].as_caller == "other"


def test_an_environment_that_is_meant_for_enrollment_is_named(monkeypatch):
    monkeypatch.setenv("CREDBROKER_BROKER", "localhost:8443")
    monkeypatch.setenv("CREDBROKER_ENROLL_TOKEN_FILE", "token")
    with pytest.raises(ValueError, match="cannot enroll"):
        Client.from_environment()


def test_a_token_does_not_print_its_secrets(client):
    assert "secret-" not in repr([client.token(TEAM_A), client.token(AWSTarget("team-a"))])


def test_a_refusal_is_raised_at_once_with_its_reason(broker, client):
    broker.script(REFUSAL, "first")
    error = pickle.loads(pickle.dumps(failure(client.token, TEAM_A)))
    assert (error.reason, error.refused, error.retry_after) == ("CREDENTIAL_DISABLED", True, None)
    assert str(error) == "CREDENTIAL_DISABLED: as scripted"


def test_a_short_retry_delay_is_waited_out_and_a_long_one_is_left_to_the_caller(broker, client, clock):
    broker.script(
        ("RESOURCE_EXHAUSTED", "RATE_LIMITED", 3), "first", ("UNAVAILABLE", "CLOUD_UNAVAILABLE", 30)
    )
    assert client.token(TEAM_A).fingerprint == "first"
    assert 3 < clock.skipped <= 3.75
    error = failure(client.token, AzureTarget("team-b"))
    assert (error.retry_after, error.refused, len(broker.requests)) == (30, False, 3)


def test_a_call_waits_for_a_broker_that_is_not_up_yet(broker, client):
    broker.kill()
    starting = threading.Timer(0.5, broker.start)
    starting.start()
    assert client.token(TEAM_A).fingerprint == "first"
    starting.join()


@pytest.mark.parametrize(
    "outage",
    [
        lambda b: b.kill(),
        lambda b: b.script(hang),
        lambda b: b.script(("INTERNAL", "INTERNAL", 0)),
        lambda b: b.script(lambda context: context.abort(grpc.StatusCode.UNKNOWN, "Stream removed")),
    ],
    ids=["killed", "stalled", "failing", "cut off"],
)
def test_the_last_token_is_a_fallback_until_it_nearly_expires(broker, client, clock, outage):
    client.token(TEAM_A)
    outage(broker)
    clock.skip(55 * 60)
    assert client.token(TEAM_A).fingerprint == "first"
    broker.kill()
    clock.skip(4 * 60 + 1)
    assert not failure(client.token, TEAM_A).refused


def test_with_a_fallback_token_the_broker_is_not_called_for_as_long_as_it_asked(broker, client, clock):
    broker.script("first", ("RESOURCE_EXHAUSTED", "RATE_LIMITED", 100), "second")
    assert [client.token(TEAM_A).fingerprint for _ in range(3)] == ["first"] * 3
    clock.skip(100)
    assert client.token(TEAM_A).fingerprint == "second"


@pytest.mark.parametrize(
    "refused_call",
    [
        lambda client: client.token(TEAM_A),
        lambda client: client.token(replace(TEAM_A, object="KeyVault/other")),
        lambda client: client.client_config(TEAM_A),
    ],
)
def test_a_refusal_drops_the_targets_tokens(broker, client, clock, refused_call):
    broker.script("first", REFUSAL)
    client.token(TEAM_A)
    assert failure(refused_call, client).refused
    broker.kill()
    assert failure(client.token, TEAM_A).reason is None


@pytest.mark.parametrize("options", [{"rejected_fingerprint": "first"}, {"claims": "{}"}])
def test_a_token_that_the_cloud_rejected_is_never_a_fallback(broker, client, clock, options):
    client.token(TEAM_A)
    broker.kill()
    assert failure(client.token, TEAM_A, **options).reason is None
    assert failure(client.token, TEAM_A).reason is None


def test_a_token_is_a_fallback_only_for_the_same_request(broker, client, clock):
    consistent = replace(TEAM_A, consistent_read=True)
    client.token(TEAM_A)
    client.token(consistent)
    broker.kill()
    for target in (AzureTarget("team-b"), AWSTarget("team-a"), consistent):
        failure(client.token, target)
    failure(client.token, TEAM_A, scopes=["other/.default"])
    assert client.token(TEAM_A).fingerprint == "first"


def test_the_least_recently_used_token_is_evicted():
    cache = FallbackCache(limit=2)
    entries = {name: cache.entry(AzureTarget(name), ()) for name in "abac"}
    assert cache.entry(AzureTarget("a"), ()) is entries["a"]
    assert cache.entry(AzureTarget("b"), ()) is not entries["b"]


def test_a_client_that_asked_for_a_login_takes_nothing_else(broker, client):
    assert "no login" in str(failure(client.token, TEAM_A, registry=""))
    assert broker.requests[-1].options.login.WhichOneof("service") == "registry"
    with pytest.raises(ValueError, match="only one"):
        client.token(TEAM_A, registry="r", cluster="c")
