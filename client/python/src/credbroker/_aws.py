from __future__ import annotations

import time

import boto3
import botocore.session
from botocore.credentials import CredentialProvider, CredentialResolver, Credentials, ReadOnlyCredentials

from credbroker._client import Client
from credbroker._pin import Pin
from credbroker._target import AWSTarget
from credbroker._token import Token


def new_session(client: Client, target: AWSTarget, lazy: bool) -> boto3.Session:
    if not isinstance(target, AWSTarget):
        raise TypeError(f"boto3_session needs an AWSTarget, not {type(target).__name__}")
    region, pin = target.region or None, Pin()
    if not lazy:
        config = client.client_config(target)
        region = config.aws.region
        pin.check(config.identity)
    provider = _Provider(_Credentials(client, target, pin))
    session = botocore.session.get_session()
    # The only provider, so that a refusal cannot fall through to ambient credentials.
    session.register_component("credential_provider", CredentialResolver([provider]))
    return boto3.Session(botocore_session=session, region_name=region)


class _Provider(CredentialProvider):  # type: ignore[misc]
    METHOD = "credbroker"

    def __init__(self, credentials: _Credentials) -> None:
        self._credentials = credentials

    def load(self) -> _Credentials:
        return self._credentials


class _Credentials(Credentials):  # type: ignore[misc]
    """Keeps a token until its refresh_at.

    botocore's RefreshableCredentials would ignore a refusal until 10 minutes before the keys expire.
    """

    method = _Provider.METHOD

    def __init__(self, client: Client, target: AWSTarget, pin: Pin) -> None:
        self._client, self._target, self._pin = client, target, pin
        self._cached: Token | None = None

    def get_frozen_credentials(self) -> ReadOnlyCredentials:
        token = self._cached
        if token is None or time.time() >= token.refresh_at:
            token = self._client.token(self._target)
            self._pin.check(token.identity)
            self._cached = token
        return ReadOnlyCredentials(
            token.access_key_id,
            token.secret_access_key,
            token.session_token or None,
            token.identity.account_id or None,
        )

    access_key = property(lambda self: self.get_frozen_credentials().access_key)
    secret_key = property(lambda self: self.get_frozen_credentials().secret_key)
    token = property(lambda self: self.get_frozen_credentials().token)
    account_id = property(lambda self: self.get_frozen_credentials().account_id)
