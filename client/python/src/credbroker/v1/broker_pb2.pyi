from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Level(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LEVEL_UNSPECIFIED: _ClassVar[Level]
    LEVEL_RESOURCE: _ClassVar[Level]
    LEVEL_RESOURCE_GROUP: _ClassVar[Level]
    LEVEL_NAMESPACE: _ClassVar[Level]
    LEVEL_GLOBAL: _ClassVar[Level]
    LEVEL_LAST_USED: _ClassVar[Level]

class Method(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    METHOD_UNSPECIFIED: _ClassVar[Method]
    METHOD_CLIENT_SECRET: _ClassVar[Method]
    METHOD_CLIENT_CERTIFICATE: _ClassVar[Method]
    METHOD_WORKLOAD_IDENTITY: _ClassVar[Method]
    METHOD_MANAGED_IDENTITY: _ClassVar[Method]
    METHOD_STATIC_KEYS: _ClassVar[Method]
    METHOD_CONTROLLER_IDENTITY: _ClassVar[Method]
    METHOD_ASSUME_ROLE: _ClassVar[Method]
    METHOD_WEB_IDENTITY: _ClassVar[Method]

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_UNSPECIFIED: _ClassVar[Outcome]
    OUTCOME_PASSED: _ClassVar[Outcome]
    OUTCOME_SKIPPED: _ClassVar[Outcome]
    OUTCOME_WARNING: _ClassVar[Outcome]
    OUTCOME_FAILED: _ClassVar[Outcome]
LEVEL_UNSPECIFIED: Level
LEVEL_RESOURCE: Level
LEVEL_RESOURCE_GROUP: Level
LEVEL_NAMESPACE: Level
LEVEL_GLOBAL: Level
LEVEL_LAST_USED: Level
METHOD_UNSPECIFIED: Method
METHOD_CLIENT_SECRET: Method
METHOD_CLIENT_CERTIFICATE: Method
METHOD_WORKLOAD_IDENTITY: Method
METHOD_MANAGED_IDENTITY: Method
METHOD_STATIC_KEYS: Method
METHOD_CONTROLLER_IDENTITY: Method
METHOD_ASSUME_ROLE: Method
METHOD_WEB_IDENTITY: Method
OUTCOME_UNSPECIFIED: Outcome
OUTCOME_PASSED: Outcome
OUTCOME_SKIPPED: Outcome
OUTCOME_WARNING: Outcome
OUTCOME_FAILED: Outcome

class GetTokenRequest(_message.Message):
    __slots__ = ("target", "options")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    target: Target
    options: TokenOptions
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ..., options: _Optional[_Union[TokenOptions, _Mapping]] = ...) -> None: ...

class GetTokenResponse(_message.Message):
    __slots__ = ("token",)
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    token: Token
    def __init__(self, token: _Optional[_Union[Token, _Mapping]] = ...) -> None: ...

class WatchTokenRequest(_message.Message):
    __slots__ = ("target", "options")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    target: Target
    options: TokenOptions
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ..., options: _Optional[_Union[TokenOptions, _Mapping]] = ...) -> None: ...

class WatchTokenResponse(_message.Message):
    __slots__ = ("token",)
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    token: Token
    def __init__(self, token: _Optional[_Union[Token, _Mapping]] = ...) -> None: ...

class GetClientConfigRequest(_message.Message):
    __slots__ = ("target",)
    TARGET_FIELD_NUMBER: _ClassVar[int]
    target: Target
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ...) -> None: ...

class GetClientConfigResponse(_message.Message):
    __slots__ = ("identity", "azure", "aws")
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    AZURE_FIELD_NUMBER: _ClassVar[int]
    AWS_FIELD_NUMBER: _ClassVar[int]
    identity: Identity
    azure: AzureConfig
    aws: AWSConfig
    def __init__(self, identity: _Optional[_Union[Identity, _Mapping]] = ..., azure: _Optional[_Union[AzureConfig, _Mapping]] = ..., aws: _Optional[_Union[AWSConfig, _Mapping]] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ("target", "options", "as_caller", "include_trust")
    TARGET_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    AS_CALLER_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_TRUST_FIELD_NUMBER: _ClassVar[int]
    target: Target
    options: TokenOptions
    as_caller: str
    include_trust: bool
    def __init__(self, target: _Optional[_Union[Target, _Mapping]] = ..., options: _Optional[_Union[TokenOptions, _Mapping]] = ..., as_caller: _Optional[str] = ..., include_trust: bool = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ("steps", "identity", "refusal", "federation", "trust")
    STEPS_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    FEDERATION_FIELD_NUMBER: _ClassVar[int]
    TRUST_FIELD_NUMBER: _ClassVar[int]
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    identity: Identity
    refusal: Refusal
    federation: Federation
    trust: _containers.RepeatedCompositeFieldContainer[Trust]
    def __init__(self, steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., identity: _Optional[_Union[Identity, _Mapping]] = ..., refusal: _Optional[_Union[Refusal, _Mapping]] = ..., federation: _Optional[_Union[Federation, _Mapping]] = ..., trust: _Optional[_Iterable[_Union[Trust, _Mapping]]] = ...) -> None: ...

class Trust(_message.Message):
    __slots__ = ("source", "cloud_identity", "document")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CLOUD_IDENTITY_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    source: str
    cloud_identity: str
    document: str
    def __init__(self, source: _Optional[str] = ..., cloud_identity: _Optional[str] = ..., document: _Optional[str] = ...) -> None: ...

class WhoAmIRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class WhoAmIResponse(_message.Message):
    __slots__ = ("caller", "grants", "enrolled", "certificate_expires_at")
    CALLER_FIELD_NUMBER: _ClassVar[int]
    GRANTS_FIELD_NUMBER: _ClassVar[int]
    ENROLLED_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    caller: str
    grants: _containers.RepeatedScalarFieldContainer[str]
    enrolled: bool
    certificate_expires_at: _timestamp_pb2.Timestamp
    def __init__(self, caller: _Optional[str] = ..., grants: _Optional[_Iterable[str]] = ..., enrolled: bool = ..., certificate_expires_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Target(_message.Message):
    __slots__ = ("namespace", "azure", "aws", "object", "consistent_read")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    AZURE_FIELD_NUMBER: _ClassVar[int]
    AWS_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    CONSISTENT_READ_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    azure: AzureTarget
    aws: AWSTarget
    object: str
    consistent_read: bool
    def __init__(self, namespace: _Optional[str] = ..., azure: _Optional[_Union[AzureTarget, _Mapping]] = ..., aws: _Optional[_Union[AWSTarget, _Mapping]] = ..., object: _Optional[str] = ..., consistent_read: bool = ...) -> None: ...

class AzureTarget(_message.Message):
    __slots__ = ("credential_from", "owner", "subscription_id", "last_credential", "deleting")
    CREDENTIAL_FROM_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTION_ID_FIELD_NUMBER: _ClassVar[int]
    LAST_CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    DELETING_FIELD_NUMBER: _ClassVar[int]
    credential_from: str
    owner: Owner
    subscription_id: str
    last_credential: str
    deleting: bool
    def __init__(self, credential_from: _Optional[str] = ..., owner: _Optional[_Union[Owner, _Mapping]] = ..., subscription_id: _Optional[str] = ..., last_credential: _Optional[str] = ..., deleting: bool = ...) -> None: ...

class Owner(_message.Message):
    __slots__ = ("api_version", "kind", "name")
    API_VERSION_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    api_version: str
    kind: str
    name: str
    def __init__(self, api_version: _Optional[str] = ..., kind: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class AWSTarget(_message.Message):
    __slots__ = ("identity_ref", "account_id", "region")
    IDENTITY_REF_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_ID_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    identity_ref: IdentityRef
    account_id: str
    region: str
    def __init__(self, identity_ref: _Optional[_Union[IdentityRef, _Mapping]] = ..., account_id: _Optional[str] = ..., region: _Optional[str] = ...) -> None: ...

class IdentityRef(_message.Message):
    __slots__ = ("kind", "name")
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    kind: str
    name: str
    def __init__(self, kind: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class TokenOptions(_message.Message):
    __slots__ = ("azure", "min_validity", "rejected_fingerprint", "login")
    AZURE_FIELD_NUMBER: _ClassVar[int]
    MIN_VALIDITY_FIELD_NUMBER: _ClassVar[int]
    REJECTED_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    LOGIN_FIELD_NUMBER: _ClassVar[int]
    azure: AzureTokenOptions
    min_validity: _duration_pb2.Duration
    rejected_fingerprint: str
    login: LoginOptions
    def __init__(self, azure: _Optional[_Union[AzureTokenOptions, _Mapping]] = ..., min_validity: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., rejected_fingerprint: _Optional[str] = ..., login: _Optional[_Union[LoginOptions, _Mapping]] = ...) -> None: ...

class LoginOptions(_message.Message):
    __slots__ = ("registry", "cluster", "database")
    REGISTRY_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_FIELD_NUMBER: _ClassVar[int]
    DATABASE_FIELD_NUMBER: _ClassVar[int]
    registry: str
    cluster: str
    database: str
    def __init__(self, registry: _Optional[str] = ..., cluster: _Optional[str] = ..., database: _Optional[str] = ...) -> None: ...

class AzureTokenOptions(_message.Message):
    __slots__ = ("scopes", "tenant_id", "enable_cae", "claims")
    SCOPES_FIELD_NUMBER: _ClassVar[int]
    TENANT_ID_FIELD_NUMBER: _ClassVar[int]
    ENABLE_CAE_FIELD_NUMBER: _ClassVar[int]
    CLAIMS_FIELD_NUMBER: _ClassVar[int]
    scopes: _containers.RepeatedScalarFieldContainer[str]
    tenant_id: str
    enable_cae: bool
    claims: str
    def __init__(self, scopes: _Optional[_Iterable[str]] = ..., tenant_id: _Optional[str] = ..., enable_cae: bool = ..., claims: _Optional[str] = ...) -> None: ...

class Token(_message.Message):
    __slots__ = ("azure", "aws", "login", "expires_at", "refresh_at", "fingerprint", "identity")
    AZURE_FIELD_NUMBER: _ClassVar[int]
    AWS_FIELD_NUMBER: _ClassVar[int]
    LOGIN_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    REFRESH_AT_FIELD_NUMBER: _ClassVar[int]
    FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    azure: AzureToken
    aws: AWSToken
    login: LoginToken
    expires_at: _timestamp_pb2.Timestamp
    refresh_at: _timestamp_pb2.Timestamp
    fingerprint: str
    identity: Identity
    def __init__(self, azure: _Optional[_Union[AzureToken, _Mapping]] = ..., aws: _Optional[_Union[AWSToken, _Mapping]] = ..., login: _Optional[_Union[LoginToken, _Mapping]] = ..., expires_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., refresh_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., fingerprint: _Optional[str] = ..., identity: _Optional[_Union[Identity, _Mapping]] = ...) -> None: ...

class AzureToken(_message.Message):
    __slots__ = ("access_token",)
    ACCESS_TOKEN_FIELD_NUMBER: _ClassVar[int]
    access_token: str
    def __init__(self, access_token: _Optional[str] = ...) -> None: ...

class AWSToken(_message.Message):
    __slots__ = ("access_key_id", "secret_access_key", "session_token")
    ACCESS_KEY_ID_FIELD_NUMBER: _ClassVar[int]
    SECRET_ACCESS_KEY_FIELD_NUMBER: _ClassVar[int]
    SESSION_TOKEN_FIELD_NUMBER: _ClassVar[int]
    access_key_id: str
    secret_access_key: str
    session_token: str
    def __init__(self, access_key_id: _Optional[str] = ..., secret_access_key: _Optional[str] = ..., session_token: _Optional[str] = ...) -> None: ...

class LoginToken(_message.Message):
    __slots__ = ("username", "password")
    USERNAME_FIELD_NUMBER: _ClassVar[int]
    PASSWORD_FIELD_NUMBER: _ClassVar[int]
    username: str
    password: str
    def __init__(self, username: _Optional[str] = ..., password: _Optional[str] = ...) -> None: ...

class Identity(_message.Message):
    __slots__ = ("source", "level", "method", "subscription_id", "tenant_id", "client_id", "last_credential", "shared", "account_id", "arn")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SUBSCRIPTION_ID_FIELD_NUMBER: _ClassVar[int]
    TENANT_ID_FIELD_NUMBER: _ClassVar[int]
    CLIENT_ID_FIELD_NUMBER: _ClassVar[int]
    LAST_CREDENTIAL_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_ID_FIELD_NUMBER: _ClassVar[int]
    ARN_FIELD_NUMBER: _ClassVar[int]
    source: str
    level: Level
    method: Method
    subscription_id: str
    tenant_id: str
    client_id: str
    last_credential: str
    shared: bool
    account_id: str
    arn: str
    def __init__(self, source: _Optional[str] = ..., level: _Optional[_Union[Level, str]] = ..., method: _Optional[_Union[Method, str]] = ..., subscription_id: _Optional[str] = ..., tenant_id: _Optional[str] = ..., client_id: _Optional[str] = ..., last_credential: _Optional[str] = ..., shared: bool = ..., account_id: _Optional[str] = ..., arn: _Optional[str] = ...) -> None: ...

class AzureConfig(_message.Message):
    __slots__ = ("cloud", "authority_host", "arm_endpoint", "arm_audience", "additional_tenants")
    CLOUD_FIELD_NUMBER: _ClassVar[int]
    AUTHORITY_HOST_FIELD_NUMBER: _ClassVar[int]
    ARM_ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    ARM_AUDIENCE_FIELD_NUMBER: _ClassVar[int]
    ADDITIONAL_TENANTS_FIELD_NUMBER: _ClassVar[int]
    cloud: str
    authority_host: str
    arm_endpoint: str
    arm_audience: str
    additional_tenants: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, cloud: _Optional[str] = ..., authority_host: _Optional[str] = ..., arm_endpoint: _Optional[str] = ..., arm_audience: _Optional[str] = ..., additional_tenants: _Optional[_Iterable[str]] = ...) -> None: ...

class AWSConfig(_message.Message):
    __slots__ = ("region", "partition")
    REGION_FIELD_NUMBER: _ClassVar[int]
    PARTITION_FIELD_NUMBER: _ClassVar[int]
    region: str
    partition: str
    def __init__(self, region: _Optional[str] = ..., partition: _Optional[str] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("check", "object", "outcome", "detail")
    CHECK_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    check: str
    object: str
    outcome: Outcome
    detail: str
    def __init__(self, check: _Optional[str] = ..., object: _Optional[str] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., detail: _Optional[str] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("reason", "message")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Federation(_message.Message):
    __slots__ = ("issuer", "subject", "audiences")
    ISSUER_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    AUDIENCES_FIELD_NUMBER: _ClassVar[int]
    issuer: str
    subject: str
    audiences: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, issuer: _Optional[str] = ..., subject: _Optional[str] = ..., audiences: _Optional[_Iterable[str]] = ...) -> None: ...
