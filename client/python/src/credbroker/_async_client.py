from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from credbroker._client import Client, shared_client
from credbroker._error import BrokerError
from credbroker._request import TIMEOUT_BEFORE_FALLBACK, TokenRequest, login_options
from credbroker._retry import Retry
from credbroker._target import Target, to_message
from credbroker._token import Token
from credbroker.v1 import broker_pb2 as pb

_T = TypeVar("_T")


class AsyncClient:
    """The calls of a Client, for asyncio. A call that waits uses no thread, and can be cancelled.

    It uses the connection, the timeout and the fallback tokens of ``client``, or else of the client that
    the process shares. It has nothing of its own to close, and works in any event loop.
    """

    def __init__(self, client: Client | None = None) -> None:
        client = client or shared_client()
        self._channel, self._cache, self._timeout = client._channel, client._cache, client._timeout

    async def token(
        self,
        target: Target,
        *,
        scopes: Sequence[str] = (),
        tenant_id: str = "",
        enable_cae: bool = False,
        claims: str = "",
        min_validity: float = 0,
        rejected_fingerprint: str = "",
        registry: str | None = None,
        cluster: str | None = None,
        database: str | None = None,
    ) -> Token:
        """Ask for the target's token, as ``Client.token`` does."""
        login = login_options(registry, cluster, database)
        request = TokenRequest(
            self._cache,
            target,
            scopes,
            tenant_id,
            enable_cae,
            claims,
            min_validity,
            rejected_fingerprint,
            login,
        )

        async def attempt(timeout: float) -> Token:
            return request.store(await self._channel.call_async("GetToken", request.message, timeout))

        with self._cache.forget_if_refused(target):
            token = request.fallback()
            if token and not request.retry_is_deferred():
                try:
                    token = await attempt(min(TIMEOUT_BEFORE_FALLBACK, self._timeout))
                except BrokerError as error:
                    token = request.fallback_after(error)
            if token:
                return token
            return await self._retry(attempt)

    async def client_config(self, target: Target) -> pb.GetClientConfigResponse:
        """Return the target's identity and its cloud's settings, if the credential works."""
        request = pb.GetClientConfigRequest(target=to_message(target))
        with self._cache.forget_if_refused(target):
            return await self._retry(
                lambda timeout: self._channel.call_async("GetClientConfig", request, timeout)
            )

    async def explain(self, target: Target, *, as_caller: str = "") -> pb.ExplainResponse:
        """Return each check that ``token`` would make. A refusal is part of the reply."""
        request = pb.ExplainRequest(target=to_message(target), as_caller=as_caller)
        return await self._retry(lambda timeout: self._channel.call_async("Explain", request, timeout))

    async def whoami(self) -> pb.WhoAmIResponse:
        """Return the caller's name and the grants that name it."""
        return await self._retry(
            lambda timeout: self._channel.call_async("WhoAmI", pb.WhoAmIRequest(), timeout)
        )

    async def _retry(self, attempt: Callable[[float], Awaitable[_T]]) -> _T:
        retry = Retry(self._timeout)
        while True:
            try:
                return await attempt(retry.attempt_timeout())
            except BrokerError as error:
                delay = retry.delay_after(error)
            await asyncio.sleep(delay)
