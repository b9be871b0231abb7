from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

from credbroker._channel import Channel, TLSFiles
from credbroker._error import BrokerError
from credbroker._fallback import FallbackCache
from credbroker._request import TIMEOUT_BEFORE_FALLBACK, TokenRequest, login_options
from credbroker._retry import Retry
from credbroker._target import Target, to_message
from credbroker._token import Token
from credbroker.v1 import broker_pb2 as pb

_T = TypeVar("_T")
_File = str | os.PathLike[str] | None
_PEM = re.compile("-----BEGIN|LS0tLS1CRUdJT")  # As it is, or in base64 as a Secret shows it.


class Client:
    """A connection to every replica of the broker at HOST:PORT or unix://PATH. It is thread-safe.

    ``ca``, ``cert`` and ``key`` are PEM files, required for HOST:PORT, and read again when they
    change. A call waits up to ``timeout`` seconds for a broker that is not up, tries again for a
    few seconds after a temporary failure, and raises a refusal at once. It connects directly,
    unless ``use_https_proxy`` makes it follow ``https_proxy`` and ``no_proxy``.
    """

    def __init__(
        self,
        broker: str,
        *,
        ca: _File = None,
        cert: _File = None,
        key: _File = None,
        server_name: str | None = None,
        timeout: float = 60,
        use_https_proxy: bool = False,
    ) -> None:
        if timeout <= 0:
            raise ValueError("timeout must be positive")
        if socket := re.fullmatch(r"unix://(.+)", broker):
            self._channel = Channel("unix://" + quote(os.path.abspath(socket[1])), None, None, False)
        elif not re.fullmatch(r"[^/\s]+:\d+", broker):
            raise ValueError(f"the broker's address {broker!r} is neither HOST:PORT nor unix://PATH")
        elif not (ca and cert and key):
            raise ValueError("ca, cert and key are all required, unless the broker is at unix://PATH")
        elif any(_PEM.search(str(path)) for path in (ca, cert, key)):
            # The error of a failed read would quote the key.
            raise ValueError("ca, cert and key are the paths of PEM files, and one is a file's content")
        else:
            files = TLSFiles(ca=Path(ca).absolute(), key=Path(key).absolute(), cert=Path(cert).absolute())
            self._channel = Channel("dns:///" + broker, files, server_name, use_https_proxy)
        self._timeout = timeout
        self._cache = FallbackCache()

    @classmethod
    def from_environment(cls) -> Client:
        """Configure a client from CREDBROKER_BROKER, _CA, _CERT, _KEY, _SERVER_NAME and _USE_HTTPS_PROXY."""
        broker, ca, cert, key, server_name = (
            os.environ.get("CREDBROKER_" + name) for name in ("BROKER", "CA", "CERT", "KEY", "SERVER_NAME")
        )
        if not broker:
            raise ValueError("set CREDBROKER_BROKER to HOST:PORT or unix://PATH, or pass a client")
        if os.environ.get("CREDBROKER_ENROLL_TOKEN_FILE") and not (cert or broker.startswith("unix:")):
            raise ValueError("this client cannot enroll: set CREDBROKER_CERT to credbroker enroll's tls.crt")
        proxy = os.environ.get("CREDBROKER_USE_HTTPS_PROXY", "").lower() in ("1", "t", "true")
        return cls(broker, ca=ca, cert=cert, key=key, server_name=server_name, use_https_proxy=proxy)

    def token(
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
        """Ask for the target's token. It is cheap enough to call on every reconcile.

        With one of ``registry`` (a host), ``cluster`` (a name) and ``database`` (USER@HOST:PORT), the token
        is a login to that, and has only ``username`` and ``password``.

        If the broker fails, or takes more than two seconds, it falls back to the last token for the
        same target and options, provided that it has a minute left. There is no fallback after a refusal,
        for a request with consistent_read or claims, or to a token whose fingerprint has been rejected.
        """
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

        def attempt(timeout: float) -> Token:
            return request.store(self._channel.call("GetToken", request.message, timeout))

        with self._cache.forget_if_refused(target):
            token = request.fallback()
            if token and not request.retry_is_deferred():
                try:
                    token = attempt(min(TIMEOUT_BEFORE_FALLBACK, self._timeout))
                except BrokerError as error:
                    token = request.fallback_after(error)
            if token:
                return token
            return self._retry(attempt)

    def client_config(self, target: Target) -> pb.GetClientConfigResponse:
        """Return the target's identity and its cloud's settings, if the credential works."""
        request = pb.GetClientConfigRequest(target=to_message(target))
        with self._cache.forget_if_refused(target):
            reply: pb.GetClientConfigResponse = self._retry(
                lambda timeout: self._channel.call("GetClientConfig", request, timeout)
            )
        return reply

    def explain(self, target: Target, *, as_caller: str = "") -> pb.ExplainResponse:
        """Return each check that ``token`` would make. A refusal is part of the reply."""
        request = pb.ExplainRequest(target=to_message(target), as_caller=as_caller)
        reply: pb.ExplainResponse = self._retry(
            lambda timeout: self._channel.call("Explain", request, timeout)
        )
        return reply

    def whoami(self) -> pb.WhoAmIResponse:
        """Return the caller's name and the grants that name it."""
        reply: pb.WhoAmIResponse = self._retry(
            lambda timeout: self._channel.call("WhoAmI", pb.WhoAmIRequest(), timeout)
        )
        return reply

    def close(self) -> None:
        """Close the connection. Calls then raise RuntimeError, also those that were retrying."""
        self._channel.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _retry(self, attempt: Callable[[float], _T]) -> _T:
        retry = Retry(self._timeout)
        while True:
            try:
                return attempt(retry.attempt_timeout())
            except BrokerError as error:
                delay = retry.delay_after(error)
            time.sleep(delay)


shared_client = functools.cache(Client.from_environment)
