from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Encoding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ENCODING_UNSPECIFIED: _ClassVar[Encoding]
    ENCODING_ZSTD: _ClassVar[Encoding]
    ENCODING_DELTA: _ClassVar[Encoding]
    ENCODING_PACK: _ClassVar[Encoding]
ENCODING_UNSPECIFIED: Encoding
ENCODING_ZSTD: Encoding
ENCODING_DELTA: Encoding
ENCODING_PACK: Encoding

class Attachment(_message.Message):
    __slots__ = ("digest", "encoding", "data", "base")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    BASE_FIELD_NUMBER: _ClassVar[int]
    digest: str
    encoding: Encoding
    data: bytes
    base: str
    def __init__(self, digest: _Optional[str] = ..., encoding: _Optional[_Union[Encoding, str]] = ..., data: _Optional[bytes] = ..., base: _Optional[str] = ...) -> None: ...

class FindMissingRequest(_message.Message):
    __slots__ = ("digests",)
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    digests: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, digests: _Optional[_Iterable[str]] = ...) -> None: ...

class FindMissingResponse(_message.Message):
    __slots__ = ("digests",)
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    digests: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, digests: _Optional[_Iterable[str]] = ...) -> None: ...

class PutRequest(_message.Message):
    __slots__ = ("attachments",)
    ATTACHMENTS_FIELD_NUMBER: _ClassVar[int]
    attachments: _containers.RepeatedCompositeFieldContainer[Attachment]
    def __init__(self, attachments: _Optional[_Iterable[_Union[Attachment, _Mapping]]] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ("digest", "reason")
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    digest: str
    reason: str
    def __init__(self, digest: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class PutResponse(_message.Message):
    __slots__ = ("refused",)
    REFUSED_FIELD_NUMBER: _ClassVar[int]
    refused: _containers.RepeatedCompositeFieldContainer[Refusal]
    def __init__(self, refused: _Optional[_Iterable[_Union[Refusal, _Mapping]]] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("digest",)
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    digest: str
    def __init__(self, digest: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("content",)
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    content: bytes
    def __init__(self, content: _Optional[bytes] = ...) -> None: ...

class ClaimRecipeRequest(_message.Message):
    __slots__ = ("recipe_ids", "worker", "lease_seconds", "queued_us")
    class QueuedUsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    RECIPE_IDS_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    QUEUED_US_FIELD_NUMBER: _ClassVar[int]
    recipe_ids: _containers.RepeatedScalarFieldContainer[str]
    worker: str
    lease_seconds: int
    queued_us: _containers.ScalarMap[str, int]
    def __init__(self, recipe_ids: _Optional[_Iterable[str]] = ..., worker: _Optional[str] = ..., lease_seconds: _Optional[int] = ..., queued_us: _Optional[_Mapping[str, int]] = ...) -> None: ...

class ClaimRecipeResponse(_message.Message):
    __slots__ = ("granted", "done", "proposed_trials")
    class ProposedTrialsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    DONE_FIELD_NUMBER: _ClassVar[int]
    PROPOSED_TRIALS_FIELD_NUMBER: _ClassVar[int]
    granted: str
    done: _containers.RepeatedScalarFieldContainer[str]
    proposed_trials: _containers.ScalarMap[str, str]
    def __init__(self, granted: _Optional[str] = ..., done: _Optional[_Iterable[str]] = ..., proposed_trials: _Optional[_Mapping[str, str]] = ...) -> None: ...

class ListPendingRecipesRequest(_message.Message):
    __slots__ = ("limit", "triton_build")
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    TRITON_BUILD_FIELD_NUMBER: _ClassVar[int]
    limit: int
    triton_build: str
    def __init__(self, limit: _Optional[int] = ..., triton_build: _Optional[str] = ...) -> None: ...

class PendingRecipe(_message.Message):
    __slots__ = ("recipe_id", "compile_id", "kernel", "paths", "triton_version", "triton_build", "job", "used")
    RECIPE_ID_FIELD_NUMBER: _ClassVar[int]
    COMPILE_ID_FIELD_NUMBER: _ClassVar[int]
    KERNEL_FIELD_NUMBER: _ClassVar[int]
    PATHS_FIELD_NUMBER: _ClassVar[int]
    TRITON_VERSION_FIELD_NUMBER: _ClassVar[int]
    TRITON_BUILD_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    USED_FIELD_NUMBER: _ClassVar[int]
    recipe_id: str
    compile_id: str
    kernel: str
    paths: _containers.RepeatedScalarFieldContainer[str]
    triton_version: str
    triton_build: str
    job: str
    used: bool
    def __init__(self, recipe_id: _Optional[str] = ..., compile_id: _Optional[str] = ..., kernel: _Optional[str] = ..., paths: _Optional[_Iterable[str]] = ..., triton_version: _Optional[str] = ..., triton_build: _Optional[str] = ..., job: _Optional[str] = ..., used: bool = ...) -> None: ...

class ListPendingRecipesResponse(_message.Message):
    __slots__ = ("recipes",)
    RECIPES_FIELD_NUMBER: _ClassVar[int]
    recipes: _containers.RepeatedCompositeFieldContainer[PendingRecipe]
    def __init__(self, recipes: _Optional[_Iterable[_Union[PendingRecipe, _Mapping]]] = ...) -> None: ...
