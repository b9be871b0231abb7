"""The last token of each request, kept for an outage."""

from __future__ import annotations

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

from credbroker._target import Target
from credbroker._token import Token, with_refresh_at

# The broker's own rule for a token that it serves.
_LEAST_VALIDITY = 60
# When the holder of a token that stood in should ask again.
_STAND_IN_REFRESH = 10


@dataclass
class Slot:
    #: The target, less the fields that do not choose the identity.
    credential: Target
    options: Hashable
    token: Token | None = None
    #: The broker asked not to be called before this.
    rest_until: float = 0
    dropped: bool = False

    def stand_in(self) -> Token | None:
        token, now = self.token, time.time()
        if token is None or self.dropped:
            return None
        if token.expires_at is not None and token.expires_at - now < _LEAST_VALIDITY:
            return None
        return with_refresh_at(token, now + _STAND_IN_REFRESH)


class HeldTokens:
    """A call takes its slot before it asks the broker, and dropping a token discards the slot.

    So a reply that a refusal overtook lands where nobody looks.
    """

    def __init__(self, limit: int = 10_000) -> None:
        self._limit = limit
        self._lock = threading.Lock()  # Guards _slots.
        self._slots: OrderedDict[tuple[Target, Hashable], Slot] = OrderedDict()

    def slot(
        self, target: Target, options: Hashable, *, rejected: str = "", challenged: bool = False
    ) -> Slot:
        """Return the request's slot, after dropping what the request discredits."""
        new = Slot(_credential(target), options)
        if rejected:
            self._drop(lambda slot: slot.token is not None and slot.token.fingerprint == rejected)
        if challenged:
            self._drop(lambda slot: (slot.credential, slot.options) == (new.credential, options))
        if target.consistent_read:
            return new  # The caller wants today's decision, which no old token is.
        with self._lock:
            slot = self._slots.setdefault((target, options), new)
            self._slots.move_to_end((target, options))
            if len(self._slots) > self._limit:
                self._slots.popitem(last=False)[1].dropped = True
            return slot

    def drop_target(self, target: Target) -> None:
        """Drop the target's tokens, for every object and with any options."""
        credential = _credential(target)
        self._drop(lambda slot: slot.credential == credential)

    def _drop(self, matches: Callable[[Slot], bool]) -> None:
        with self._lock:
            for key in [key for key, slot in self._slots.items() if matches(slot)]:
                self._slots.pop(key).dropped = True


def _credential(target: Target) -> Target:
    return replace(target, object="", consistent_read=False)
