"""What a job found in Triton's cache and in the override folder when it compiled a kernel."""

import msgspec

from triton_trace_collector.model.jobs import Event, EventKind
from triton_trace_proto.cache import Damage, EntryState, OverrideState
from triton_trace_proto.names import common


class CacheEntry(msgspec.Struct, kw_only=True, gc=False):
    """The state of a compile's entry in Triton's cache, when Triton looked it up or failed on it."""

    state: EntryState
    path: str | None = None  # the file at fault, or for a moved entry the folder that it points into
    damage: Damage | None = None
    manager: str | None = None  # module:class of a cache manager other than Triton's default
    folder: str | None = None  # where that manager keeps the entry, if that is known


class Override(msgspec.Struct, kw_only=True, gc=False):
    """Whether Triton replaced a stage's output with the user's file, and if not, why."""

    state: OverrideState
    folder: str  # where Triton looks for this variant's files
    files: list[str] = []  # the kernel's files, in the order of the stages where they match one
    digest: str | None = None  # of the last of them
    is_cached: bool = False  # on a cache hit: the cached stage has the same code as that file


class CacheEvent(Event, kw_only=True):
    """Lists a compile whose use of the cache is worth examining, so that a report need not read all inputs."""

    SPAN_KIND, STORED_AS = common.KIND_COMPILE, EventKind("cache")

    compile_id: str
    hash: str | None


class OverrideEvent(CacheEvent, kw_only=True):
    """Lists a compile that put overridden code into the cache, where later jobs may find it."""

    STORED_AS = EventKind("override")
    ACROSS_JOBS = True
