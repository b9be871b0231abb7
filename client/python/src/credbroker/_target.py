"""The object that needs a credential. The fields are those of Target in broker.proto."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, replace

from credbroker._error import BrokerError
from credbroker.v1 import broker_pb2 as pb

# The annotations that the Go controller kit uses too.
CREDENTIAL_FROM = "serviceoperator.azure.com/credential-from"
SUBSCRIPTION = "serviceoperator.azure.com/subscription"
LAST_CREDENTIAL = "credbroker.dev/last-credential"
ACCOUNT = "credbroker.dev/account"


@dataclass(frozen=True)
class Owner:
    """An object in the target's namespace, from which the broker walks up to the resource group."""

    api_version: str
    kind: str
    name: str


@dataclass(frozen=True)
class AzureTarget:
    """Selects an Azure credential. ``credential_from`` is a Secret's name, or None with no annotation."""

    namespace: str
    _: KW_ONLY
    credential_from: str | None = None
    owner: Owner | None = None
    subscription_id: str = ""
    last_credential: str = ""
    deleting: bool = False
    object: str = ""
    consistent_read: bool = False

    def with_annotations(self, annotations: Mapping[str, str] | None) -> AzureTarget:
        """Return a copy whose unset fields come from the object's annotations.

        Those are credential-from, and what ``Token.annotation_changes`` recorded. A misspelt
        credential-from raises BrokerError, since ignoring it would select a broader credential.
        """
        recorded = annotations or {}
        credential_from = self.credential_from
        if credential_from is None:
            credential_from = recorded.get(CREDENTIAL_FROM)
        if credential_from is None:
            _refuse_misspelling(recorded)
        return replace(
            self,
            credential_from=credential_from,
            subscription_id=self.subscription_id or recorded.get(SUBSCRIPTION, ""),
            last_credential=self.last_credential or recorded.get(LAST_CREDENTIAL, ""),
        )


def _refuse_misspelling(keys: Iterable[str]) -> None:
    for key in keys:
        if _is_within(2, key.rpartition("/")[2].lower(), "credential-from"):
            message = f"the object has the annotation {key!r:.320}: spell it {CREDENTIAL_FROM}"
            raise BrokerError("FAILED_PRECONDITION", "CREDENTIAL_INVALID", message)


def _is_within(edits: int, a: str, b: str) -> bool:
    """The Go kit counts edits too. A ratio from difflib would refuse keys that the kit accepts."""
    if not a or not b:
        return len(a + b) <= edits
    if a[0] == b[0]:
        return _is_within(edits, a[1:], b[1:])
    return edits > 0 and any(_is_within(edits - 1, a[i:], b[j:]) for i, j in ((0, 1), (1, 0), (1, 1)))


@dataclass(frozen=True)
class AWSTarget:
    """Selects an AWS identity. ``identity`` is "KIND/NAME", or None for the controller identity."""

    namespace: str
    _: KW_ONLY
    identity: str | None = None
    account_id: str = ""
    region: str = ""
    object: str = ""
    consistent_read: bool = False

    def __post_init__(self) -> None:
        if self.identity is not None and not all(self.identity.partition("/")):
            raise ValueError(
                f"identity {self.identity!r} is not KIND/NAME, such as AWSClusterRoleIdentity/prod"
            )

    def with_annotations(self, annotations: Mapping[str, str] | None) -> AWSTarget:
        """Return a copy whose account, unless it is set, is what ``Token.annotation_changes`` recorded."""
        return replace(self, account_id=self.account_id or (annotations or {}).get(ACCOUNT, ""))


Target = AzureTarget | AWSTarget


def to_message(target: Target) -> pb.Target:
    azure = aws = None
    if isinstance(target, AzureTarget):
        azure = pb.AzureTarget(
            credential_from=target.credential_from,
            owner=asdict(target.owner) if target.owner else None,
            subscription_id=target.subscription_id,
            last_credential=target.last_credential,
            deleting=target.deleting,
        )
    else:
        kind, _, name = (target.identity or "").partition("/")
        aws = pb.AWSTarget(
            identity_ref=pb.IdentityRef(kind=kind, name=name) if target.identity else None,
            account_id=target.account_id,
            region=target.region,
        )
    return pb.Target(
        namespace=target.namespace,
        object=target.object,
        consistent_read=target.consistent_read,
        azure=azure,
        aws=aws,
    )
