"""The connection to the broker, which follows its certificate files."""

from __future__ import annotations

import asyncio
import codecs
import logging
import re
import ssl
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from credbroker._error import BrokerError, from_rpc_error
from credbroker.v1.broker_pb2_grpc import BrokerServiceStub

_log = logging.getLogger("credbroker")

_OPTIONS: list[tuple[str, str | int]] = [
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.service_config_disable_resolution", 1),
    # By default gRPC would be slow to find new replicas, and to come back after an outage.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),
    # The broker permits a ping every 10 s.
    ("grpc.keepalive_time_ms", 12_000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]


class TLSFiles(NamedTuple):
    """In the order of grpc.ssl_channel_credentials."""

    ca: Path
    key: Path
    cert: Path

    def read(self) -> list[bytes]:
        return [path.read_bytes().removeprefix(codecs.BOM_UTF8) for path in self]

    def check(self, contents: list[bytes]) -> None:
        """Raise ValueError for what gRPC would accept now and fail on at every handshake."""
        for path, content in zip(self, contents, strict=True):
            blocks = re.findall(rb"-----END [A-Z0-9 ]+-----", content)
            if not blocks or len(blocks) != content.count(b"-----BEGIN"):
                raise ValueError(f"{path} is not PEM, or is cut short")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            context.load_verify_locations(self.ca)
        except ssl.SSLError as error:
            raise ValueError(f"{self.ca} is not a CA bundle: {error}") from None
        try:
            context.load_cert_chain(self.cert, self.key, password="")
        except ssl.SSLError as error:
            raise ValueError(f"{self.key} is not the key of {self.cert}: {error}") from None


class Channel:
    """A gRPC channel, replaced whenever its files change: gRPC cannot swap a channel's certificates."""

    def __init__(self, target: str, files: TLSFiles | None, server_name: str | None, use_proxy: bool) -> None:
        self._target, self._files = target, files
        self._options = [*_OPTIONS, ("grpc.enable_http_proxy", int(use_proxy))]
        if server_name:
            self._options.append(("grpc.ssl_target_name_override", server_name))
        self._lock = threading.Lock()  # Guards the rest.
        self._closed = False
        self._seen: list[bytes] | str = []  # The files as last read, or why they could not be.
        if files is None:
            self._channel = grpc.insecure_channel(
                target, [*self._options, ("grpc.default_authority", "localhost")]
            )
        else:
            self._seen = files.read()
            self._channel = self._open(files, self._seen)

    def call(self, method: str, request: object, timeout: float) -> Any:
        """Make one attempt, and raise BrokerError if it fails."""
        with self._stub() as stub:
            return getattr(stub, method)(request, timeout=timeout)

    async def call_async(self, method: str, request: object, timeout: float) -> Any:
        """Like call. It does not use grpc.aio, whose channels belong to one event loop."""
        finished: Future[None] = Future()
        finished.set_running_or_notify_cancel()
        with self._stub() as stub:
            call = getattr(stub, method).future(request, timeout=timeout)
            call.add_done_callback(lambda _: finished.set_result(None))
            try:
                await asyncio.wrap_future(finished)
            finally:
                call.cancel()  # It does nothing to a call that has finished.
            return call.result()

    @contextmanager
    def _stub(self) -> Iterator[BrokerServiceStub]:
        with self._lock:
            if self._closed:
                raise RuntimeError("the credbroker client is closed")
            if self._files:
                self._reload(self._files)
            channel = self._channel
            stub = BrokerServiceStub(channel)  # type: ignore[no-untyped-call]
        try:
            yield stub
        except grpc.RpcError as error:
            raise from_rpc_error(error) from None
        except ValueError:
            if channel is self._channel and not self._closed:
                raise
            raise BrokerError("CANCELLED", None, "the connection was closed") from None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._channel.close()

    def _open(self, files: TLSFiles, contents: list[bytes]) -> grpc.Channel:
        files.check(contents)
        return grpc.secure_channel(self._target, grpc.ssl_channel_credentials(*contents), self._options)

    def _reload(self, files: TLSFiles) -> None:
        before = self._seen
        try:
            self._seen = contents = files.read()
            if contents == before:
                return
            old, self._channel = self._channel, self._open(files, contents)
            old.close()  # Its calls fail as cancelled, and are retried.
        except (OSError, ValueError) as error:
            if isinstance(error, OSError):
                self._seen = str(error)
            if self._seen != before:
                _log.warning("cannot reload TLS files, keeping the old ones: %s", error)
