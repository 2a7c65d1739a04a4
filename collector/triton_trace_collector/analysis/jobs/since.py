"""A view of a store that hides what began before a moment, such as the earlier runs under a job's name."""

from collections.abc import Collection, Iterator
from typing import Any, cast

from msgspec.structs import replace

from triton_trace_collector.model.compiles import B, Compile
from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_collector.model.jobs import Mark
from triton_trace_collector.model.launches import Autotune
from triton_trace_collector.model.reader import CompileFilter, E, Reader


class _Since:
    def __init__(self, reader: Reader, since_us: int) -> None:
        self._reader, self._since_us = reader, since_us

    def __getattr__(self, name: str) -> Any:
        return getattr(self._reader, name)

    def for_group(self, compile_ids: Collection[str]) -> Reader:
        return since(self._reader.for_group(compile_ids), self._since_us)

    def compiles(self, where: CompileFilter) -> list[Compile]:
        return self._reader.compiles(self._narrowed(where))

    def skim(self, where: CompileFilter, kind: type[B]) -> Iterator[B]:
        return self._reader.skim(self._narrowed(where), kind)

    def autotunes(self, *, job: str | None = None, id: str | None = None) -> list[Autotune]:
        return [each for each in self._reader.autotunes(job=job, id=id) if id or each.start_us >= self._since_us]

    def events(self, kind: type[E], job: str | None) -> list[E]:
        found = self._reader.events(kind, job)
        return [each for each in found if getattr(each, "time_us", self._since_us) >= self._since_us]

    def gpu_events(self, jobs: Collection[str]) -> list[GpuEvent]:
        return [each for each in self._reader.gpu_events(jobs) if each.time_us >= self._since_us]

    def marks(self, job: str) -> list[Mark]:
        return [each for each in self._reader.marks(job) if each.time_us >= self._since_us]

    def _narrowed(self, where: CompileFilter) -> CompileFilter:
        # Only a job's own list is cut: the causes of a stale cache entry, say, lie in the past.
        return where if where.job is None else replace(where, since_us=max(where.since_us or 0, self._since_us))


def since(reader: Reader, since_us: int | None) -> Reader:
    return reader if since_us is None else cast(Reader, _Since(reader, since_us))
