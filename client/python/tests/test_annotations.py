import pytest

from credbroker import AWSTarget, AzureTarget, BrokerError, Token
from credbroker.v1 import broker_pb2 as pb

CREDENTIAL_FROM = "serviceoperator.azure.com/credential-from"
SUBSCRIPTION = "serviceoperator.azure.com/subscription"
LAST_CREDENTIAL = "credbroker.dev/last-credential"
ACCOUNT = "credbroker.dev/account"


def test_what_a_token_records_comes_back_in_the_next_target():
    azure = Token(pb.Token(azure={}, identity={"subscription_id": "s", "last_credential": "billing"}))
    recorded = azure.annotation_changes({})
    assert recorded == {SUBSCRIPTION: "s", LAST_CREDENTIAL: "billing"}
    assert azure.annotation_changes(recorded) == {}
    assert AzureTarget("a").with_annotations(recorded) == AzureTarget(
        "a", subscription_id="s", last_credential="billing"
    )

    aws = Token(pb.Token(aws={}, identity={"account_id": "1"}))
    assert aws.annotation_changes(None) == {ACCOUNT: "1"}
    assert AWSTarget("a").with_annotations({ACCOUNT: "1"}).account_id == "1"
    assert AWSTarget("a", account_id="2").with_annotations({ACCOUNT: "1"}).account_id == "2"


def test_the_global_credential_records_no_last_credential():
    token = Token(pb.Token(azure={}, identity={"subscription_id": "s"}))
    assert token.annotation_changes({}) == {SUBSCRIPTION: "s"}
    assert token.annotation_changes({SUBSCRIPTION: "s", LAST_CREDENTIAL: "old"}) == {LAST_CREDENTIAL: None}


def test_an_empty_credential_from_is_kept_so_that_the_broker_refuses_it():
    assert AzureTarget("a").with_annotations({CREDENTIAL_FROM: ""}).credential_from == ""
    assert AzureTarget("a").with_annotations(None).credential_from is None


@pytest.mark.parametrize(
    "key",
    [
        "serviceoperator.azure.com/credentials-from",
        "serviceoperator.azure.com/credential-form",
        "serviceoperator.azure.com/crdential-frm",
        "serviceoperator.azure.com/cradentiel-from",
        "credbroker.dev/Credential-From",
        "credential-from",
    ],
)
def test_a_misspelt_credential_from_is_refused(key):
    with pytest.raises(BrokerError, match="spell it " + CREDENTIAL_FROM) as caught:
        AzureTarget("a").with_annotations({key: "narrow"})
    assert caught.value.refused
    corrected = AzureTarget("a").with_annotations({key: "old", CREDENTIAL_FROM: "narrow"})
    assert corrected.credential_from == "narrow"


@pytest.mark.parametrize("key", ["example.com/credential-role", "example.com/credential-format", "x" * 5000])
def test_a_key_three_edits_away_is_no_misspelling(key):
    assert AzureTarget("a").with_annotations({key: "other"}).credential_from is None
