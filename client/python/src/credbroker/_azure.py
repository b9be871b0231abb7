from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import TypeVar

from azure.core.credentials import AccessToken, AccessTokenInfo, TokenRequestOptions

from credbroker._client import Client
from credbroker._error import BrokerError
from credbroker._pin import Pin
from credbroker._target import AzureTarget
from credbroker._token import Token

_T = TypeVar("_T")

# An SDK client that ignores refresh_on asks again this many seconds before expires_on.
_SDK_MARGIN = 300
# Recent versions of azure-core ask again up to this many seconds after refresh_on.
_SDK_JITTER = 60


class AzureCredential:
    """The TokenCredential of one target. It keeps each token until its refresh_at."""

    def __init__(self, client: Client, target: AzureTarget) -> None:
        if not isinstance(target, AzureTarget):
            raise TypeError(f"an Azure credential needs an AzureTarget, not {type(target).__name__}")
        self._client, self._target, self._pin = client, target, Pin()
        self._lock = threading.Lock()  # Guards _cached.
        self._cached: dict[Hashable, Token] = {}

    def get_token(
        self,
        *scopes: str,
        claims: str | None = None,
        tenant_id: str | None = None,
        enable_cae: bool = False,
        **_: object,
    ) -> AccessToken:
        token = self._token(scopes, tenant_id or "", enable_cae, claims or "")
        return AccessToken(token.access_token, _expires_on(token))

    def get_token_info(self, *scopes: str, options: TokenRequestOptions | None = None) -> AccessTokenInfo:
        asked = options or {}
        token = self._token(
            scopes, asked.get("tenant_id") or "", asked.get("enable_cae", False), asked.get("claims") or ""
        )
        refresh_on = int(token.refresh_at) - _SDK_JITTER
        return AccessTokenInfo(token.access_token, _expires_on(token), refresh_on=refresh_on)

    def close(self) -> None:
        """Forget the tokens. The client stays open, since others may share it."""
        with self._lock:
            self._cached.clear()

    def __enter__(self) -> AzureCredential:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _token(self, scopes: tuple[str, ...], tenant_id: str, enable_cae: bool, claims: str) -> Token:
        key = (scopes, tenant_id, enable_cae)
        with self._lock:
            self._cached = {k: token for k, token in self._cached.items() if time.time() < token.refresh_at}
            if claims:
                self._cached.pop(key, None)
            if key in self._cached:
                return self._cached[key]
        try:
            token = self._client.token(
                self._target, scopes=scopes, tenant_id=tenant_id, enable_cae=enable_cae, claims=claims
            )
            self._pin.check(token.identity)
        except BrokerError as error:
            if error.refused:
                self.close()
            raise
        with self._lock:
            self._cached[key] = token
        return token


class AsyncAzureCredential:
    """The AsyncTokenCredential of one target. It waits for the broker in a thread of its own."""

    def __init__(self, credential: AzureCredential) -> None:
        self._credential = credential

    async def get_token(
        self,
        *scopes: str,
        claims: str | None = None,
        tenant_id: str | None = None,
        enable_cae: bool = False,
        **_: object,
    ) -> AccessToken:
        return await _in_own_thread(
            lambda: self._credential.get_token(
                *scopes, claims=claims, tenant_id=tenant_id, enable_cae=enable_cae
            )
        )

    async def get_token_info(
        self, *scopes: str, options: TokenRequestOptions | None = None
    ) -> AccessTokenInfo:
        return await _in_own_thread(lambda: self._credential.get_token_info(*scopes, options=options))

    async def close(self) -> None:
        self._credential.close()

    async def __aenter__(self) -> AsyncAzureCredential:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _in_own_thread(call: Callable[[], _T]) -> _T:
    """Like asyncio.to_thread, but without the loop's few shared threads.

    Calls that wait out an outage would take them all, and so hold up the targets that have a token,
    the loop's DNS lookups and its shutdown.
    """
    outcome: Future[_T] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=run, name="credbroker", daemon=True).start()
    return await asyncio.wrap_future(outcome)


def _expires_on(token: Token) -> int:
    return int(min(token.expires_at or token.refresh_at, token.refresh_at + _SDK_MARGIN))
