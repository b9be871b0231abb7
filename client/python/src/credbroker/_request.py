"""The steps of a request for a token that Client and AsyncClient share."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence

from credbroker._error import BrokerError
from credbroker._fallback import FallbackCache
from credbroker._target import Target, to_message
from credbroker._token import MAX_REFRESH, Token, from_message
from credbroker.v1 import broker_pb2 as pb

_log = logging.getLogger("credbroker")

#: How many seconds to wait for the broker if there is a fallback token.
TIMEOUT_BEFORE_FALLBACK = 2.0


def login_options(registry: str | None, cluster: str | None, database: str | None) -> pb.LoginOptions | None:
    """An empty name is sent, and refused: it must not get the cloud's token in place of a login."""
    given = sum(name is not None for name in (registry, cluster, database))
    if given > 1:
        raise ValueError("give only one of registry, cluster and database")
    return pb.LoginOptions(registry=registry, cluster=cluster, database=database) if given else None


class TokenRequest:
    def __init__(
        self,
        cache: FallbackCache,
        target: Target,
        scopes: Sequence[str],
        tenant_id: str,
        enable_cae: bool,
        claims: str,
        min_validity: float,
        rejected_fingerprint: str,
        login: pb.LoginOptions | None,
    ) -> None:
        scopes = (scopes,) if isinstance(scopes, str) else tuple(scopes)
        azure = pb.AzureTokenOptions(scopes=scopes, tenant_id=tenant_id, enable_cae=enable_cae, claims=claims)
        options = pb.TokenOptions(
            azure=azure if azure.ByteSize() else None, rejected_fingerprint=rejected_fingerprint, login=login
        )
        if min_validity:
            options.min_validity.FromMicroseconds(round(min_validity * 1e6))
        self.message = pb.GetTokenRequest(target=to_message(target), options=options)
        cache_key = (
            scopes,
            tenant_id,
            enable_cae,
            min_validity,
            login.SerializeToString() if login else None,
        )
        self._entry = cache.entry(target, cache_key, rejected=rejected_fingerprint, challenged=bool(claims))

    def fallback(self) -> Token | None:
        return self._entry.fallback()

    def retry_is_deferred(self) -> bool:
        return time.time() < self._entry.retry_at

    def store(self, reply: pb.GetTokenResponse) -> Token:
        token = from_message(self.message, reply.token)
        self._entry.token, self._entry.retry_at = token, 0
        return token

    def fallback_after(self, error: BrokerError) -> Token | None:
        """Return the fallback token, unless error is a refusal or another call has been refused meanwhile."""
        if error.refused:
            raise error
        self._entry.retry_at = time.time() + min(error.retry_after or 0, MAX_REFRESH)
        token = self.fallback()
        if token:
            _log.warning(
                "the broker gave no token, using the last one (%s): %r", token.fingerprint, str(error)
            )
        return token
