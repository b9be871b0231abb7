import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from azure.core.credentials import SupportsTokenInfo, TokenCredential
from azure.core.credentials_async import AsyncTokenCredential
from azure.core.pipeline import PipelineContext, PipelineRequest
from azure.core.pipeline.policies import AsyncBearerTokenCredentialPolicy, BearerTokenCredentialPolicy
from azure.core.rest import HttpRequest

import credbroker
from credbroker import AWSTarget, AzureTarget, BrokerError

SCOPE = "https://management.azure.com/.default"


def boto3_signer(client):
    s3 = credbroker.boto3_session(AWSTarget("team-a"), client=client).client("s3")
    assert s3.meta.region_name == "eu-west-1"
    return lambda: s3.generate_presigned_url("list_buckets")


def bearer_of(authorize):
    request = PipelineRequest(HttpRequest("GET", "https://localhost"), PipelineContext(None))
    authorize(request)
    return request.http_request.headers["Authorization"]


def azure_signer(client):
    credential = credbroker.azure_credential(AzureTarget("team-a"), client=client)
    assert isinstance(credential, TokenCredential)
    assert isinstance(credential, SupportsTokenInfo)
    policy = BearerTokenCredentialPolicy(credential, SCOPE)
    return lambda: bearer_of(policy.on_request)


def async_azure_signer(client):
    credential = credbroker.async_azure_credential(AzureTarget("team-a"), client=client)
    assert isinstance(credential, AsyncTokenCredential)
    policy = AsyncBearerTokenCredentialPolicy(credential, SCOPE)
    return lambda: bearer_of(lambda request: asyncio.run(policy.on_request(request)))


@pytest.mark.parametrize("signer", [boto3_signer, azure_signer, async_azure_signer])
def test_an_sdk_keeps_its_token_until_refresh_at_and_stops_on_a_refusal(
    broker, client, clock, monkeypatch, signer
):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ambient")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "ambient")
    sign = signer(client)
    assert "first" in sign()
    broker.script("second")
    clock.skip(200)
    assert "first" in sign()
    clock.skip(101)
    assert "second" in sign()

    broker.script(("PERMISSION_DENIED", "CALLER_NOT_GRANTED", 0))
    clock.skip(301)
    with pytest.raises(BrokerError, match="CALLER_NOT_GRANTED"):
        sign()


@pytest.mark.parametrize(
    ("signer", "change"),
    [
        (boto3_signer, {"account_id": "2"}),
        (azure_signer, {"subscription_id": "other"}),
        (azure_signer, {"last_credential": ""}),
        (async_azure_signer, {"last_credential": ""}),
    ],
)
def test_an_sdk_stops_in_place_of_changing_its_identity(broker, client, clock, signer, change):
    sign, own = signer(client), broker.identity
    sign()
    broker.identity = own | change
    for _ in range(2):
        clock.skip(301)
        with pytest.raises(BrokerError, match="IDENTITY_CHANGED") as caught:
            sign()
        assert caught.value.refused
    broker.identity = own | {"subscription_id": "S", "last_credential": "renamed"}
    assert "first" in sign()


def test_a_session_keeps_to_the_account_that_it_was_made_for(broker, client):
    sign = boto3_signer(client)
    broker.identity = {"account_id": "2"}
    with pytest.raises(BrokerError, match="IDENTITY_CHANGED"):
        sign()


def test_a_lazy_session_calls_the_broker_only_when_it_signs(broker, client):
    session = credbroker.boto3_session(AWSTarget("team-a", region="eu-north-1"), client=client, lazy=True)
    s3 = session.client("s3")
    assert (s3.meta.region_name, broker.requests) == ("eu-north-1", [])
    assert "first" in s3.generate_presigned_url("list_buckets")


def test_each_scope_has_its_own_token_and_a_challenge_replaces_it(broker, client):
    broker.script("a", "b", "c", "d")
    with credbroker.azure_credential(AzureTarget("team-a"), client=client) as credential:
        tokens = [
            credential.get_token(SCOPE),
            credential.get_token("other/.default"),
            credential.get_token(SCOPE),
            credential.get_token_info(SCOPE, options={"claims": "{}"}),
            credential.get_token(SCOPE),
        ]
    assert [token.token.removeprefix("secret-") for token in tokens] == ["a", "b", "a", "c", "c"]


def test_an_async_call_that_waits_out_an_outage_delays_no_other(broker, client):
    cached, unknown = (
        credbroker.async_azure_credential(AzureTarget(namespace), client=client) for namespace in "ab"
    )

    async def outage():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
        await cached.get_token(SCOPE)
        broker.kill()
        waiting = asyncio.create_task(unknown.get_token(SCOPE))
        await asyncio.sleep(0)
        try:
            return await asyncio.wait_for(cached.get_token(SCOPE), 20)
        finally:
            waiting.cancel()

    assert asyncio.run(outage()).token == "secret-first"


def test_the_other_clouds_target_is_an_error(client):
    with pytest.raises(TypeError):
        credbroker.boto3_session(AzureTarget("team-a"), client=client)
    with pytest.raises(TypeError):
        credbroker.azure_credential(AWSTarget("team-a"), client=client)
