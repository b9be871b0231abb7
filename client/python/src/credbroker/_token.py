from __future__ import annotations

import time
from collections.abc import Mapping

from credbroker._error import BrokerError
from credbroker._target import ACCOUNT, LAST_CREDENTIAL, SUBSCRIPTION
from credbroker.v1 import broker_pb2 as pb

# The broker's own limit on refresh_at. The client enforces it too, in case the two clocks differ.
MAX_REFRESH = 300


class Token:
    """A credential of one cloud, or a login. The fields of the other kinds are empty.

    It is no dataclass and has no ``__dict__``, so that repr, vars and asdict show no secret.
    """

    __slots__ = ("_message", "_refresh_at")

    def __init__(self, message: pb.Token, *, refresh_at: float | None = None) -> None:
        self._message = message
        self._refresh_at = message.refresh_at.seconds if refresh_at is None else refresh_at

    def __repr__(self) -> str:
        return f"Token(fingerprint={self.fingerprint!r}, source={self.identity.source!r})"

    @property
    def fingerprint(self) -> str:
        """Names the token in the audit log, and in ``rejected_fingerprint``."""
        return self._message.fingerprint

    @property
    def identity(self) -> pb.Identity:
        return self._message.identity

    @property
    def expires_at(self) -> float | None:
        """Seconds since the epoch, or None for static keys."""
        return self._message.expires_at.seconds if self._message.HasField("expires_at") else None

    @property
    def refresh_at(self) -> float:
        """When to ask again, so that a revocation is noticed."""
        return self._refresh_at

    @property
    def access_token(self) -> str:
        return self._message.azure.access_token

    @property
    def access_key_id(self) -> str:
        return self._message.aws.access_key_id

    @property
    def secret_access_key(self) -> str:
        return self._message.aws.secret_access_key

    @property
    def session_token(self) -> str:
        return self._message.aws.session_token

    @property
    def username(self) -> str:
        """Empty for a cluster."""
        return self._message.login.username

    @property
    def password(self) -> str:
        """For a cluster, the bearer token."""
        return self._message.login.password

    def annotation_changes(self, annotations: Mapping[str, str] | None) -> dict[str, str | None]:
        """Return what to patch into an object's annotations before using this token for it.

        They pin the object to this subscription or account, once ``with_annotations`` sends them back.
        None removes an annotation, as in a merge patch. The result is empty if nothing needs to change.
        """
        identity, current = self.identity, annotations or {}
        if identity.subscription_id:
            wanted = {SUBSCRIPTION: identity.subscription_id, LAST_CREDENTIAL: identity.last_credential}
        else:
            wanted = {ACCOUNT: identity.account_id}
        return {key: value or None for key, value in wanted.items() if current.get(key, "") != value}


def from_message(request: pb.GetTokenRequest, sent: pb.Token) -> Token:
    if request.options.HasField("login"):
        if not sent.login.password:
            raise BrokerError("INTERNAL", "INTERNAL", "the reply holds no login: upgrade the broker")
    elif not (sent.azure.access_token if request.target.HasField("azure") else sent.aws.secret_access_key):
        raise BrokerError("INTERNAL", "INTERNAL", "the reply holds no token for the target's cloud")
    latest = min(time.time() + MAX_REFRESH, sent.expires_at.seconds or float("inf"))
    return Token(sent, refresh_at=min(sent.refresh_at.seconds, latest))


def with_refresh_at(token: Token, refresh_at: float) -> Token:
    return Token(token._message, refresh_at=refresh_at)
