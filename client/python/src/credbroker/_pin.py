from __future__ import annotations

import threading

from credbroker._error import BrokerError
from credbroker.v1 import broker_pb2 as pb


class Pin:
    """Keeps a program to its first subscription or account, and from moving to the global credential."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # Guards _last.
        self._last: pb.Identity | None = None

    def check(self, identity: pb.Identity) -> None:
        """Raise IDENTITY_CHANGED if a token of this identity must not be used."""
        with self._lock:
            last = self._last or identity
            if last.last_credential and not identity.last_credential:
                change = f"used {last.source}, and would now get the global credential"
            elif _location(last) != _location(identity):
                change = f"works in {_location(last)}, but {identity.source} is in {_location(identity)}"
            else:
                self._last = identity
                return
        fix = "restore the credential, or restart the program to accept the change"
        raise BrokerError("FAILED_PRECONDITION", "IDENTITY_CHANGED", f"this program {change}: {fix}")


def _location(identity: pb.Identity) -> str:
    if identity.subscription_id:
        return "subscription " + identity.subscription_id.lower()
    return "account " + identity.account_id
