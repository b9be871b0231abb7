from __future__ import annotations

import grpc
from google.rpc import error_details_pb2
from grpc_status import rpc_status


class BrokerError(Exception):
    """The error of every call to the broker, unless the client is closed.

    Match on ``reason``, such as "NAMESPACE_NOT_ALLOWED": it is None if the broker did not answer.
    ``code`` is the name of the gRPC status code, and ``retry_after`` the seconds that the broker
    asked the caller to wait, if it did.
    """

    def __init__(self, code: str, reason: str | None, message: str, retry_after: float | None = None) -> None:
        super().__init__(code, reason, message, retry_after)  # So that it survives pickling.
        self.code = code
        self.reason = reason
        self.message = message
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"{self.reason or 'no answer from the broker'}: {self.message}"

    @property
    def refused(self) -> bool:
        """Whether the broker said no, so that tokens from before must no longer be used."""
        if self.code in ("DEADLINE_EXCEEDED", "CANCELLED", "UNKNOWN"):
            return self.reason is not None  # Without a reason these come from the client.
        return self.code not in ("UNAVAILABLE", "RESOURCE_EXHAUSTED", "INTERNAL")


def from_rpc_error(error: grpc.RpcError) -> BrokerError:
    info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
    try:
        status = rpc_status.from_call(error)
    except ValueError:  # The details are those of another error, as after a proxy has rewritten it.
        status = None
    for detail in status.details if status else ():
        detail.Unpack(info)  # Unpack ignores a detail of another type.
        detail.Unpack(retry)
    reason = info.reason if info.domain == "credbroker.dev" else None
    retry_after = max(0, retry.retry_delay.ToNanoseconds()) / 1e9
    return BrokerError(error.code().name, reason or None, error.details() or "", retry_after or None)
