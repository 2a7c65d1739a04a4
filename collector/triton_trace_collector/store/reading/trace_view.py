"""Get and search traces for Jaeger and Grafana."""

import contextlib
import glob
import heapq
import itertools
import operator
import re
import time
from collections.abc import Generator, Iterator

from msgspec.structs import replace
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, TracesData

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TooLargeError, TraceError
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.store.interfaces import Index
from triton_trace_collector.store.otlp import terms
from triton_trace_collector.store.otlp.spans import is_id, load_traces
from triton_trace_collector.store.reading import pass_spans
from triton_trace_collector.store.reading.launch_history import LaunchHistory
from triton_trace_collector.store.reading.reader import StoreReader, passes_subject
from triton_trace_collector.store.reading.search import TraceSearch, reads_as
from triton_trace_collector.store.records import TooSlowError
from triton_trace_proto import launch_record, timeline
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import launches as launch_names
from triton_trace_proto.recipe import ReplayResult

_DEFAULT_LIMIT = 100
_PAGE = 256
_TRACES_AT_ONCE = 100
_FIRST_RESULTS = 24
_GENERATED_OPERATIONS = ("replay", "outside MLIR passes")
_LONGEST_COMPILE_US = 3600 * 1_000_000
_SUMMARY_TAGS = {common.KIND, launch_names.SEQUENCE, *launch_record.KEYS.values()} - {common.KERNEL_NAME}
_HISTOGRAM = launch_names.HISTOGRAM_PREFIX
_start_ns = operator.attrgetter("start_time_unix_nano")


class TraceView:
    def __init__(self, index: Index, reader: StoreReader) -> None:
        self._index = index
        self._reader = reader

    def get(self, trace_id: str, base_url: str) -> TracesData | None:
        return next(self._load([trace_id], base_url), None) if is_id(trace_id, 32) else None

    def services(self) -> list[str]:
        return sorted({service for service, _, _ in self._index.operations()})

    def operations(self, service: str) -> list[tuple[str, int]]:
        found = {(name, kind) for owner, name, kind in self._index.operations() if owner == service}
        if any(name.startswith("pass ") for name, _ in found):
            found.update((name, Span.SPAN_KIND_INTERNAL) for name in _GENERATED_OPERATIONS)
        return sorted(found)

    def search(self, search: TraceSearch, base_url: str) -> list[TracesData]:
        """Return the matching traces, newest first."""
        limit = search.limit or _DEFAULT_LIMIT
        if not 0 < limit <= limits.SEARCH_RESULTS:
            raise TraceError(f"a search may ask for 1 to {limits.SEARCH_RESULTS} traces, not {limit}")
        if len(search.tags) > limits.SEARCH_TAGS:
            raise TooLargeError(f"a search may have {limits.SEARCH_TAGS} tags, not {len(search.tags)}")
        deadline = time.monotonic() + limits.SEARCH_SECONDS
        found: list[TracesData] = []
        for source in self._sources(search, deadline):
            with contextlib.closing(source):
                seen = {next(_scopes(trace)).spans[0].trace_id.hex() for trace in found}
                candidates = _unseen(source, seen, deadline)
                found += self._first_matches(search, candidates, limit, base_url)
        return heapq.nlargest(limit, found, key=_trace_start_ns)

    def _first_matches(
        self, search: TraceSearch, trace_ids: Iterator[str], limit: int, base_url: str
    ) -> list[TracesData]:
        found: list[TracesData] = []
        spans = 0
        while page := list(itertools.islice(trace_ids, min(limit, _TRACES_AT_ONCE))):
            for trace in filter(search.matches, self._load(page, base_url)):
                spans += sum(len(scope.spans) for scope in _scopes(trace))
                if found and spans > limits.SEARCH_SPANS:
                    raise TooLargeError(
                        f"the results hold over {limits.SEARCH_SPANS:,} spans: ask for at most {len(found)} traces"
                    )
                found.append(trace)
                if len(found) == limit:
                    return found
        return found

    def _load(self, trace_ids: list[str], base_url: str) -> Iterator[TracesData]:
        """Yield the stored ones of these traces, in order and with pass spans. It takes three queries in all."""
        traces = load_traces(self._index, trace_ids)
        rows = self._reader.rows(traces)
        subjects = {row.id: subject for row in rows.values() if (subject := passes_subject(row))}
        results = self._reader.replays(set(subjects.values()))
        for trace_id in filter(traces.__contains__, trace_ids):
            result = results.get(subjects.get(trace_id, ""))
            yield pass_spans.draw(traces[trace_id], rows.get(trace_id), result, base_url)

    def _sources(self, search: TraceSearch, deadline: float) -> Iterator[Generator[str, None, None]]:
        """Yield streams of candidate trace ids. Pass spans are in no chunk, so they are found through compile rows."""
        yield self._index.find_traces(search.chunk_query(deadline))
        yield self._with_launch_records(search, deadline)
        tags, operation = search.tags, search.operation or ""
        where = CompileFilter(job=tags.get(common.JOB), until_us=search.until_us)
        if search.since_us is not None:
            where = replace(where, since_us=search.since_us - _LONGEST_COMPILE_US)
        if re.fullmatch(r"[0-9]{1,9}", tags.get(common.RANK, "")):
            where = replace(where, rank=int(tags[common.RANK]))
        if kernel := tags.get(common.KERNEL_NAME):
            where = replace(where, kernel=glob.escape(kernel))
        newest = self._reader.newest_first
        if (status := tags.get(names.STATUS)) in ("running", "lost", "failed"):
            yield (row.id for row in newest(replace(where, status=status.replace("lost", "running"))))
        elif state := tags.get(pass_spans.PASSES_STATE):
            yield (row.id for row in newest(replace(where, passes_state=state)))
        elif kernel or operation.startswith("compile "):
            yield (row.id for row in newest(replace(where, status="running")))
        about_passes = operation.startswith("pass ") or operation in _GENERATED_OPERATIONS
        if about_passes or any(key.startswith("triton.pass.") for key in tags) or tags.get(common.KIND) == "pass":
            name = f"pass {tags[names.PASS_NAME]}" if names.PASS_NAME in tags else operation
            if not name.startswith("pass ") or any(name == known for _, known, _ in self._index.operations()):
                yield self._with_passes(search, where, deadline)

    def _with_launch_records(self, search: TraceSearch, deadline: float) -> Generator[str, None, None]:
        """Yield the traces whose launch record may hold tags that its stub does not show."""
        hidden = {
            key: value for key, value in search.tags.items() if key in _SUMMARY_TAGS or key.startswith(_HISTOGRAM)
        }
        if not hidden or hidden.get(common.KIND, common.KIND_LAUNCH_SUMMARY) != common.KIND_LAUNCH_SUMMARY:
            return
        if search.operation and not search.operation.startswith(launch_record.span_name("")):
            return
        if common.COMPILE_ID in hidden:
            row = self._reader.row(hidden[common.COMPILE_ID])
            yield from LaunchHistory(self._index, row).recorded_traces() if row else ()
            return
        shown = {key: value for key, value in search.tags.items() if key not in hidden}
        query = replace(search, tags=shown).chunk_query(deadline)
        query.terms.append(terms.operation("launches"))
        yield from self._index.find_traces(query)

    def _with_passes(self, search: TraceSearch, where: CompileFilter, deadline: float) -> Generator[str, None, None]:
        verdicts: dict[str | None, bool] = {None: False}
        rows, size = self._reader.newest_first(where), _FIRST_RESULTS
        while page := list(itertools.islice(rows, size)):
            _check_deadline(deadline)
            size = min(size * 2, _PAGE)
            page = [row for row in page if row.start_us + row.duration_ms * 1000 >= (search.since_us or 0)]
            if new := {subject for row in page if (subject := passes_subject(row)) and subject not in verdicts}:
                results = self._reader.replays(new)
                verdicts.update({one: one in results and _may_match(search, results[one]) for one in new})
            yield from (row.id for row in page if verdicts[passes_subject(row)])


def _scopes(trace: TracesData) -> Iterator[ScopeSpans]:
    return (scope for group in trace.resource_spans for scope in group.scope_spans)


def _trace_start_ns(trace: TracesData) -> int:
    return int(min(min(map(_start_ns, scope.spans[:])) for scope in _scopes(trace)))


def _unseen(trace_ids: Iterator[str], seen: set[str], deadline: float) -> Iterator[str]:
    for trace_id in trace_ids:
        _check_deadline(deadline)
        if trace_id not in seen:
            seen.add(trace_id)
            yield trace_id


def _may_match(search: TraceSearch, result: ReplayResult) -> bool:
    """Return whether a pass of this result could match. A pass span is at most as long as the pass took."""
    if search.operation in _GENERATED_OPERATIONS:
        return True
    for index, step in enumerate(result.passes):
        is_long = max(step.duration_ms, 0) * 1000 + 1 >= (search.min_duration_us or 0)
        if is_long and search.operation in (None, "", f"pass {step.name}"):
            attributes = timeline.pass_attributes(result, index)
            if all(reads_as(attributes[key], text) for key, text in search.tags.items() if key in attributes):
                return True
    return False


def _check_deadline(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise TooSlowError()
