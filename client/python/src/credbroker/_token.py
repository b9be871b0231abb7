from __future__ import annotations

import time
from dataclasses import dataclass, field

from credbroker._error import BrokerError
from credbroker._target import AzureTarget, Target
from credbroker.v1 import broker_pb2 as pb

# The broker's promise about refresh_at, held to whatever its clock says.
_LONGEST_REFRESH = 300


@dataclass(frozen=True)
class Token:
    """A credential. Its repr leaves out the secrets, and the other cloud's fields are empty."""

    #: Names the token in the audit log, and in ``rejected_fingerprint``.
    fingerprint: str
    identity: pb.Identity
    #: Seconds since the epoch, or None for static keys.
    expires_at: float | None
    #: When to ask again, so that a revocation is noticed.
    refresh_at: float
    access_token: str = field(repr=False)
    access_key_id: str
    secret_access_key: str = field(repr=False)
    session_token: str = field(repr=False)


def from_message(target: Target, sent: pb.Token) -> Token:
    if not (sent.azure.access_token if isinstance(target, AzureTarget) else sent.aws.secret_access_key):
        raise BrokerError("INTERNAL", "INTERNAL", "the reply holds no token for the target's cloud")
    expires_at = sent.expires_at.seconds if sent.HasField("expires_at") else None
    return Token(
        fingerprint=sent.fingerprint,
        identity=sent.identity,
        expires_at=expires_at,
        refresh_at=min(sent.refresh_at.seconds, time.time() + _LONGEST_REFRESH, expires_at or float("inf")),
        access_token=sent.azure.access_token,
        access_key_id=sent.aws.access_key_id,
        secret_access_key=sent.aws.secret_access_key,
        session_token=sent.aws.session_token,
    )
