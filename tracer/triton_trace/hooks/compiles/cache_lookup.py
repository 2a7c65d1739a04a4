"""Follows one compile's use of Triton's cache."""

from __future__ import annotations

import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import cache_entries, unkeyed_values
from triton_trace.hooks.compiles.cache_entries import Entry
from triton_trace.hooks.compiles.open_compile import OpenCompile
from triton_trace.journal import Attributes
from triton_trace_proto.names import compiles as names

_MAX_REMEMBERED = 1024
_functions: dict[str | None, weakref.ref[Any]] = {}  # the JITFunction that last asked for each hash


class CacheLookup:
    """Gathers the attributes of the cache's part in a compile. As a context manager, it notes a failed write."""

    def __init__(self, compile: OpenCompile, source: Any) -> None:
        self._compile, self._source = compile, source
        self._manager: Any = None
        self._metadata_name = ""
        self._group: Mapping[str, str] = {}
        self._entry: Entry | None = None
        self._write_failed = False

    def __enter__(self) -> None:
        pass

    @guarded
    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            self._write_failed = True
            self._entry = cache_entries.examine_failed_write(error)

    def begin(self, manager: Any, metadata_name: str) -> None:
        self._manager, self._metadata_name = manager, metadata_name

    @guarded
    def record_group(self, group: Mapping[str, str] | None) -> None:
        """Takes the manager's answer: the entry's paths by file name."""
        if group and self._metadata_name in group:
            self._group, self._entry = group, Entry("found")
        else:
            self._entry = cache_entries.examine_miss(self._manager, self._metadata_name)

    @guarded
    def results(self, stages: Sequence[str] | None) -> Attributes:
        """Returns the attributes of a compile that succeeded. `stages` are those that ran, or None on a hit."""
        compile, source = self._compile, self._source
        if stages is None:
            self._entry = cache_entries.examine_hit(self._group, compile.ir)
        attributes = self._entry_attributes()
        if compile.functions:
            attributes |= unkeyed_values.value_attributes(compile.functions, source)
            attributes[names.SOURCE_REDEFINED] = _is_redefined(compile.hash, source.fn) or None
        option = compile.options.get("ir_override")
        if option or compat.compiler_module().knobs.compilation.override or "TRITON_OVERRIDE_DIR" in os.environ:
            from triton_trace.hooks.compiles import overrides

            attributes |= overrides.override_attributes(source, option, stages, compile.ir)
        return attributes

    @guarded
    def failure(self, error: BaseException, *, is_miss: bool) -> Attributes:
        """Returns the attributes of a compile that failed, and sets its stage to `cache` if the cache was the cause."""
        is_unanswered = self._manager is not None and self._entry is None and isinstance(error, Exception)
        if self._write_failed:
            self._compile.stage = "cache"
        elif is_unanswered or cache_entries.is_from_reading_entry(error):
            self._compile.stage = "cache"
            if is_miss:
                self._entry = cache_entries.examine_failed_write(error)
            else:
                self._entry = cache_entries.examine_failed_hit(self._manager, self._metadata_name, self._group, error)
        return self._entry_attributes()

    def _entry_attributes(self) -> Attributes:
        return cache_entries.entry_attributes(self._entry or Entry("unknown"), self._manager)


def _is_redefined(hash: str | None, function: Any) -> bool:
    """Returns whether another JITFunction of this process asked for the same hash before."""
    earlier = _functions.get(hash)
    if len(_functions) >= _MAX_REMEMBERED:
        _functions.clear()
    _functions[hash] = weakref.ref(function)
    return earlier is not None and earlier() is not function
