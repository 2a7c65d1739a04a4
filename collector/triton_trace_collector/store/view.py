"""Traces as Jaeger and Grafana see them."""

import contextlib
import functools
import glob
import heapq
import re
import time
from collections.abc import Generator, Iterator

from msgspec.structs import replace
from opentelemetry.proto.trace.v1.trace_pb2 import Span, TracesData

from triton_trace_collector import limits, paging
from triton_trace_collector.errors import TooLargeError, TraceError
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.reader import CompileFilter
from triton_trace_collector.store import drawing
from triton_trace_collector.store.interfaces import Index
from triton_trace_collector.store.reading import StoreReader, passes_subject
from triton_trace_collector.store.search import TraceSearch, reads_as
from triton_trace_collector.store.spans import each_span
from triton_trace_proto import timeline
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

_DEFAULT_LIMIT = 100
_PAGE = 256
_DRAWN_OPERATIONS = ("replay", "outside MLIR passes")
_LONGEST_COMPILE_US = 3600 * 1_000_000


class TraceView:
    def __init__(self, index: Index, reader: StoreReader) -> None:
        self._index = index
        self._reader = reader

    def get(self, trace_id: str, base_url: str) -> TracesData | None:
        trace = self._reader.trace(trace_id)
        if not trace.resource_spans:
            return None
        row = self._reader.row(trace_id)
        return drawing.draw(trace, row, self._reader.replay_for(row) if row else None, base_url)

    def services(self) -> list[str]:
        return sorted({service for service, _, _ in self._index.operations()})

    def operations(self, service: str) -> list[tuple[str, int]]:
        found = {(name, kind) for owner, name, kind in self._index.operations() if owner == service}
        if any(name.startswith("pass ") for name, _ in found):
            found.update((name, Span.SPAN_KIND_INTERNAL) for name in _DRAWN_OPERATIONS)
        return sorted(found)

    def search(self, search: TraceSearch, base_url: str) -> list[TracesData]:
        """Newest first."""
        limit = search.limit or _DEFAULT_LIMIT
        if not 0 < limit <= limits.SEARCH_RESULTS:
            raise TraceError(f"a search may ask for 1 to {limits.SEARCH_RESULTS} traces, not {limit}")
        if len(search.tags) > limits.SEARCH_TAGS:
            raise TooLargeError(f"a search may have {limits.SEARCH_TAGS} tags, not {len(search.tags)}")
        deadline = time.monotonic() + limits.SEARCH_SECONDS
        found: list[TracesData] = []
        seen = set()
        for source in self._sources(search, deadline):
            wanted = len(found) + limit
            with contextlib.closing(source):
                for trace_id in source:
                    _check(deadline)
                    if trace_id not in seen:
                        seen.add(trace_id)
                        if (trace := self.get(trace_id, base_url)) and search.matches(trace):
                            found.append(trace)
                        if len(found) == wanted:
                            break
        return heapq.nlargest(limit, found, key=_start)

    def _sources(self, search: TraceSearch, deadline: float) -> Iterator[Generator[str, None, None]]:
        """Ids of traces that may match. What reading draws is in no chunk, so the compiles' rows lead to it."""
        yield self._index.find_traces(search.chunk_query())
        tags, operation = search.tags, search.operation or ""
        where = CompileFilter(job=tags.get(common.JOB), until_us=search.until_us)
        if search.since_us is not None:
            where = replace(where, since_us=search.since_us - _LONGEST_COMPILE_US)
        if re.fullmatch(r"[0-9]{1,9}", tags.get(common.RANK, "")):
            where = replace(where, rank=int(tags[common.RANK]))
        if kernel := tags.get(common.KERNEL_NAME):
            where = replace(where, kernel=glob.escape(kernel))
        if (status := tags.get(names.STATUS)) in ("running", "lost", "failed"):
            yield (row.id for row in self._newest(replace(where, status=status.replace("lost", "running"))))
        elif state := tags.get(drawing.PASSES_STATE):
            yield (row.id for row in self._newest(replace(where, passes_state=state)))
        elif kernel or operation.startswith("compile "):
            yield (row.id for row in self._newest(replace(where, status="running")))
        about_passes = operation.startswith("pass ") or operation in _DRAWN_OPERATIONS
        if about_passes or any(key.startswith("triton.pass.") for key in tags) or tags.get(common.KIND) == "pass":
            name = f"pass {tags[names.PASS_NAME]}" if names.PASS_NAME in tags else operation
            if not name.startswith("pass ") or any(name == known for _, known, _ in self._index.operations()):
                yield self._with_passes(search, where, deadline)

    def _with_passes(self, search: TraceSearch, where: CompileFilter, deadline: float) -> Generator[str, None, None]:
        @functools.cache
        def may_match(subject: str) -> bool:
            result = self._reader.replays([subject]).get(subject)
            if result is None or search.operation in _DRAWN_OPERATIONS:
                return result is not None
            # Drawn with no limit on time, each pass is as long as it can be under any compile.
            return any(
                search.operation in (None, "", span.name)
                and (span.end_ns - span.start_ns) // 1000 >= (search.min_duration_us or 0)
                and all(
                    reads_as(span.attributes[key], text) for key, text in search.tags.items() if key in span.attributes
                )
                and names.PASS_NAME in span.attributes
                for span in timeline.place_passes(subject, (0, 1 << 62), {}, result)
            )

        for row in self._newest(where):
            _check(deadline)
            in_time = row.start_us + row.duration_ms * 1000 >= (search.since_us or 0)
            if in_time and (subject := passes_subject(row)) and may_match(subject):
                yield row.id

    def _newest(self, where: CompileFilter) -> Iterator[Compile]:
        def fetch(until_us: int | None, limit: int) -> list[Compile]:
            return self._index.compiles(replace(where, until_us=until_us, limit=limit))

        return paging.newest_first(fetch, where.until_us, _PAGE)


def _start(trace: TracesData) -> int:
    return min(span.start_time_unix_nano for _, _, span in each_span(trace))


def _check(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TraceError(f"the search took over {limits.SEARCH_SECONDS} s: narrow its time range, or name an operation")
