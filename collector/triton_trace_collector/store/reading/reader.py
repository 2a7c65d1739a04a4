"""The Reader of a store, on any engine."""

import contextlib
import functools
import glob
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, TypeVar

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, TracesData

from triton_trace_collector.base import clock, limits, units
from triton_trace_collector.base.attributes import Attributes, from_json
from triton_trace_collector.base.paging import newest_page
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import (
    B,
    CodeLine,
    Compile,
    CompileDetail,
    Inputs,
    PendingRecipe,
    TorchOrigin,
)
from triton_trace_collector.model.configuration import add_where_missing
from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_collector.model.jobs import IMPORT_SEPARATOR, Drop, Job, Mark, Refusal, SetupError
from triton_trace_collector.model.launches import Autotune, LaunchSizes, LaunchWindow
from triton_trace_collector.model.reader import CompileFilter, E, page_newest_first
from triton_trace_collector.model.trials import PendingTrial
from triton_trace_collector.store import settings
from triton_trace_collector.store.attachments import BLOB_PERIOD_US, Attachments
from triton_trace_collector.store.facts import fold, gpu_events, payloads
from triton_trace_collector.store.facts.launch_times import launch_times
from triton_trace_collector.store.interfaces import Index
from triton_trace_collector.store.otlp.spans import is_id, kind_of, load_traces
from triton_trace_collector.store.reading.details import CompileTrace, describe, missing_ir
from triton_trace_collector.store.reading.launch_history import LaunchHistory
from triton_trace_collector.store.reading.lookups import GroupLookups, Lookups
from triton_trace_collector.store.records import ChunkQuery, FactKind, TooSlowError
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recipe import ReplayResult
from triton_trace_proto.trials.records import TrialResult

T = TypeVar("T")
_SHOWN_MATCHES = 3
_NAMED_PAGE = 4


class StoreReader:
    def __init__(self, index: Index, attachments: Attachments, lookups: Lookups | None = None) -> None:
        self._index = index
        self._attachments = attachments
        self._lookups = lookups or Lookups(index)

    def for_group(self, compile_ids: Collection[str]) -> "StoreReader":
        return StoreReader(self._index, self._attachments, GroupLookups(self._index, compile_ids))

    def compiles(self, where: CompileFilter) -> list[Compile]:
        return list(_read_aged(self._index.compiles.scan, where))

    def skim(self, where: CompileFilter, kind: type[B]) -> Iterator[B]:
        return _read_aged(functools.partial(self._index.compiles.skim, kind=kind), where)

    def newest_first(self, where: CompileFilter, page_size: int = 256) -> Iterator[Compile]:
        """Yield the matching rows as they were stored, newest first, reading a page at a time."""

        def fetch(until_us: int | None, limit: int) -> list[Compile]:
            return list(self._index.compiles.scan(msgspec.structs.replace(where, until_us=until_us, limit=limit)))

        return page_newest_first(fetch, where.until_us, page_size)

    def resolve(self, reference: str) -> str:
        prefix = reference.lower()
        could_be_id = 0 < len(prefix) <= 32 and is_id(prefix, len(prefix))
        matches = self._index.compiles.by_prefix(prefix, _SHOWN_MATCHES + 1) if could_be_id else []
        if matches and len(prefix) == 32:
            return prefix
        # A name such as `add` is hex too. It means the kernel, whatever ids happen to start with.
        if named := self._newest_named(reference):
            return named.id
        if len(matches) > 1:
            shown = ", ".join(f"{units.short_id(row.id)} ({row.kernel})" for row in matches[:_SHOWN_MATCHES])
            more = " and more" if len(matches) > _SHOWN_MATCHES else ""
            raise TraceError(f"{reference!r} could be {shown}{more}: give more of the id")
        if not matches:
            raise _not_found(reference)
        return matches[0].id

    def row(self, compile_id: str) -> Compile | None:
        return self.rows([compile_id]).get(compile_id) if is_id(compile_id, 32) else None

    def rows(self, compile_ids: Collection[str]) -> dict[str, Compile]:
        return {row.id: row for row in _aged(self._lookups.rows(compile_ids).values())}

    def detail(self, compile_id: str) -> CompileDetail:
        row = self._row_or_raise(compile_id)
        results = self.replays(
            {subject for subject in (passes_subject(row), row.replay_state and row.recipe) if subject}
        )
        detail = describe(row, CompileTrace(self.trace(compile_id)), results)
        detail.missing_ir = missing_ir(detail, self._lookups.attachments)
        detail.inputs = self.inputs([compile_id]).get(compile_id) or Inputs()
        add_where_missing(self, [detail])
        if row.gpu_reading or row.launch_size:
            parts = fold.Parts(self._lookups.facts("compile", [compile_id]))
            detail.launch_times = launch_times(parts.totals, parts.first_launches.values()) if row.gpu_reading else None
            for largest in sorted({process.largest for process in parts.totals}):
                detail.largest_launches += from_json(largest, list[LaunchSizes]) or []
        origin = detail.torch or TorchOrigin()
        if row.hash and (detail.torch or row.frontend == "inductor") and not origin.model_lines:
            for fact in self._lookups.facts("origin", _origin_subjects(row)):
                origin.model_lines, detail.torch = msgspec.json.decode(fact.data, type=list[CodeLine]), origin
        return detail

    def attributes(self, compile_id: str) -> dict[str, Any]:
        return dict(CompileTrace(self.trace(self._row_or_raise(compile_id).id)).attributes)

    def trace(self, trace_id: str) -> TracesData:
        return (self._lookups.trace(trace_id) if is_id(trace_id, 32) else None) or TracesData()

    def spans(self, compile_id: str) -> TracesData:
        row, facts = self._row_or_raise(compile_id), self._index.facts
        whole = {compile_id, *(fact.slot for fact in facts("autotune", [payloads.tuned_compile(compile_id)]))}
        whole.update(filter(None, [row.autotune, row.recipe and ids.recipe_trace_id(row.recipe)]))
        history = LaunchHistory(self._index, row)
        summaries = history.other_traces()
        origins = {fact.trace_id for fact in facts("origin", _origin_subjects(row))} if row.hash else set()
        found = TracesData()
        for trace_id, trace in sorted(load_traces(self._index, whole | summaries | origins).items()):
            for group in trace.resource_spans:
                if trace_id not in whole:
                    _keep_only(group.scope_spans[0], compile_id, common.KIND_ORIGIN if trace_id in origins else None)
                if group.scope_spans[0].spans:
                    found.resource_spans.append(group)
        found.resource_spans.extend(history.recorded_spans())
        return found

    def inputs(self, compile_ids: Collection[str]) -> dict[str, Inputs]:
        decode = functools.cache(lambda data: from_json(data, Inputs) or Inputs())
        return {fact.subject: decode(fact.data) for fact in self._lookups.facts("inputs", compile_ids)}

    def replays(self, recipe_ids: Collection[str]) -> dict[str, ReplayResult]:
        facts = self._lookups.facts("result", recipe_ids)
        return {fact.subject: result for fact in facts if (result := from_json(fact.data, ReplayResult))}

    def trials(self, recipe_ids: Collection[str]) -> dict[str, list[TrialResult]]:
        found: dict[str, list[TrialResult]] = {}
        for fact in sorted(self._lookups.facts("trial", recipe_ids), key=lambda fact: fact.slot):
            if result := from_json(fact.data, TrialResult):
                found.setdefault(fact.subject, []).append(result)
        return found

    def replay_of(self, compile_id: str) -> ReplayResult | None:
        row = self.row(compile_id)
        subject = row and passes_subject(row)
        return self.replays([subject]).get(subject) if subject else None

    def pending_recipes(self, limit: int, triton_build: str | None = None) -> list[PendingRecipe]:
        rows = self._index.compiles.pending_recipes(limit, triton_build, clock.now_us())
        return list(self._as_pending(rows).values())

    def pending_trials(self, limit: int, triton_build: str | None = None) -> list[PendingTrial]:
        facts = sorted(self._index.facts("trial", [payloads.WAITING_TRIALS]), key=lambda fact: fact.slot)
        decoded = (from_json(fact.data, payloads.WaitingTrial) for fact in facts if fact.data)
        waiting = [each for each in decoded if each and triton_build in (None, each.build)]
        rows = self.rows({each.compile_id for each in waiting if is_id(each.compile_id, 32)})
        waiting = [each for each in waiting if each.compile_id in rows and rows[each.compile_id].recipe == each.recipe]
        recipes = self._as_pending([rows[each.compile_id] for each in waiting[:limit]])
        return [
            PendingTrial(
                **msgspec.structs.asdict(recipes[each.compile_id]),
                trial_id=each.trial.id(each.recipe),
                trial=msgspec.json.encode(each.trial).decode(),
            )
            for each in waiting[:limit]
        ]

    def _as_pending(self, rows: list[Compile]) -> dict[str, PendingRecipe]:
        traces = load_traces(self._index, list({row.id for row in rows}))
        return {
            row.id: PendingRecipe(
                recipe_id=row.recipe,
                compile_id=row.id,
                kernel=row.kernel,
                paths=trace.attributes.array(names.PATHS, str),
                triton_version=row.triton_version or "",
                triton_build=trace.resource().text(common.TRITON_BUILD) or "",
                job=row.job or "",
                used=bool(row.launches) or not (row.autotune or row.frontend == "inductor"),
            )
            for row in rows
            if row.recipe and (trace := CompileTrace(traces.get(row.id) or TracesData()))
        }

    def attachment(self, digest: str) -> bytes:
        return self._attachments.read(digest, self._lookups.attachments)

    def attachments(self, digests: list[str]) -> Iterator[bytes | None]:
        return self._attachments.read_each(digests)

    def compile_with(self, digest: str) -> str | None:
        held = self._attachments.row(digest)
        if held is None:
            return None
        needles = [digest.encode(), *([] if held.blob else [held.parent.encode()])]
        deadline = time.monotonic() + limits.SEARCH_SECONDS
        imported = None  # the answer only if none of the user's own compiles has the attachment
        # Spans mostly start shortly before their attachments come, so a short scan from there usually ends it.
        for until_us in (held.touched_us + BLOB_PERIOD_US, None):
            query = ChunkQuery(needles=[needles], until_us=until_us, deadline=deadline)
            with contextlib.suppress(TooSlowError), contextlib.closing(self._index.find_traces(query)) as trace_ids:
                for trace_id in trace_ids:
                    if found := self._compile_of_trace(trace_id):
                        if not (row := self.row(found)) or not row.imported:
                            return found
                        imported = imported or found
        return imported

    def jobs(self, newest: int | None = None) -> list[Job]:
        jobs = self._index.compiles.jobs(newest)
        running = Counter(row.job for row in self.compiles(CompileFilter(status="running")))
        for job in jobs:
            job.running = running[job.name]
            if job.compiles == 1 and IMPORT_SEPARATOR in job.name:  # no other job is worth the query
                job.imported = any(row.imported for row in self.compiles(CompileFilter(job=job.name)))
        return newest_page(sorted(jobs + self._jobs_without_compiles(), key=lambda job: job.start_us), newest, 0)

    def _jobs_without_compiles(self) -> list[Job]:
        errors: dict[str, list[SetupError | Refusal]] = {}
        events: list[SetupError | Refusal] = [
            *self.events(SetupError, None),
            *self._decoded_facts("refusing", [""], Refusal),
        ]
        for error in sorted(events, key=lambda error: error.time_us):
            if error.job:
                errors.setdefault(error.job, []).append(error)
        with_compiles = self._index.compiles.with_rows(errors)
        return [
            Job(name, own[0].time_us, own[-1].time_us, 0, len({error.rank for error in own} - {None}), 0, 0, 0.0)
            for name, own in errors.items()
            if name not in with_compiles
        ]

    def ranks(self, job: str) -> list[int | None]:
        return self._index.compiles.ranks(job)

    def received_ms(self, job: str) -> int | None:
        return next((fact.version for fact in self._index.facts("received", [job])), None)

    def events(self, kind: type[E], job: str | None) -> list[E]:
        if not kind.ACROSS_JOBS:
            return self._decoded_facts(kind.STORED_AS, None if job is None else [job], kind)
        found = self._decoded_facts(kind.STORED_AS, [kind.subject(job)], kind)
        return [event for event in found if job in (None, getattr(event, "job", None))]

    def gpu_events(self, jobs: Collection[str]) -> list[GpuEvent]:
        return gpu_events.merged(self._index.facts("gpu", [gpu_events.of_job(job) for job in jobs]))

    def marks(self, job: str) -> list[Mark]:
        return sorted(self.events(Mark, job), key=lambda mark: (mark.time_us, mark.process or "", mark.name))

    def autotunes(self, *, job: str | None = None, id: str | None = None) -> list[Autotune]:
        """Return the autotunings of a job, or by `id`: that of an autotuning, or of a compile that took part."""
        subjects = None if job is None else [job]
        if id is not None:
            took_part = self._index.facts("autotune", [payloads.tuned_compile(id)])
            subjects = [payloads.tuning(one) for one in {id, *(fact.slot for fact in took_part)}]
        return [one for one in fold.merge_autotunes(self._index.facts("autotune", subjects)) if job in (None, one.job)]

    def launch_windows(self, compile_id: str) -> list[LaunchWindow]:
        row = self.row(compile_id)
        return LaunchHistory(self._index, row).windows() if row else []

    def drops(self, job: str | None = None) -> list[Drop]:
        """Return what was dropped. Without a job, this includes what the store's size limit has deleted."""
        deleted = settings.DELETED_FOR_SIZE.read(self._index) if job is None else None
        if deleted is None:
            return self.tracer_drops(job)
        what, count = ("compiles", deleted.compiles) if deleted.compiles else ("traces", deleted.traces)
        reason = "the oldest were deleted to keep the store under its size limit, --max-size"
        return [*self.tracer_drops(), Drop(what=what, reason=reason, count=count)]

    def tracer_drops(self, job: str | None = None) -> list[Drop]:
        counts: Counter[tuple[str, str, str]] = Counter()
        for drop in self.events(Drop, job):
            counts[drop.job or "", drop.what, drop.reason] += drop.count
        return [
            Drop(what=what, reason=reason, count=count, job=name or None)
            for (name, what, reason), count in sorted(counts.items())
        ]

    def _newest_named(self, kernel: str) -> Compile | None:
        """Return the kernel's newest compile. An imported one is taken only if there is no other."""
        imported = None
        for row in self.newest_first(CompileFilter(kernel=glob.escape(kernel)), _NAMED_PAGE):
            if not row.imported:
                return row
            imported = imported or row
        return imported

    def _decoded_facts(self, kind: FactKind, subjects: list[str] | None, of: type[T]) -> list[T]:
        return [msgspec.json.decode(fact.data, type=of) for fact in self._index.facts(kind, subjects)]

    def _row_or_raise(self, compile_id: str) -> Compile:
        row = self.row(compile_id)
        if row is None:
            raise _not_found(compile_id)
        return row

    def _compile_of_trace(self, trace_id: str) -> str | None:
        if self.row(trace_id):
            return trace_id
        for _, _, data in self._index.chunks([trace_id]):
            for span in ScopeSpans.FromString(data).spans:
                recipe = Attributes.of(span.attributes).text(names.RECIPE_ID)
                users = sorted(fact.slot for fact in self._index.facts("user", [recipe])) if recipe else []
                if recipe and users:
                    result = self.replays([recipe]).get(recipe)
                    return result.compile_id if result and result.compile_id in users else users[0]
        return None


def passes_subject(row: Compile) -> str | None:
    """Return the id under which the compile's passes are stored: its own if inline, else its recipe's."""
    if row.passes_state in ("off", "pending"):
        return None
    return row.id if row.passes_state == "inline" else row.recipe


def _origin_subjects(row: Compile) -> list[str]:
    """Return the subjects of a compile's model lines: its hash, or its own id if it was imported."""
    return [row.id if row.imported else row.hash or ""]


def _read_aged(read: Callable[[CompileFilter], Iterator[B]], where: CompileFilter) -> Iterator[B]:
    """Read rows as they are now. A lost compile is stored as running."""
    if where.status not in ("running", "lost"):
        return _aged(read(where))
    still_open = msgspec.structs.replace(where, status="running", limit=None, offset=0)
    rows = [row for row in _aged(read(still_open)) if row.status == where.status]
    return iter(newest_page(rows, where.limit, where.offset))


def _aged(rows: Iterable[B]) -> Iterator[B]:
    """Update running compiles in place: extend their duration to now, or mark them lost after missed heartbeats."""
    now_us = clock.now_us()
    for row in rows:
        if row.heard_us is not None:
            silence_ms = max(now_us - row.heard_us, 0) / 1000
            if silence_ms > names.LOST_AFTER_SECONDS * 1000:
                row.status = "lost"
            else:
                row.duration_ms += silence_ms
        yield row


def _keep_only(scope: ScopeSpans, compile_id: str, kind: str | None) -> None:
    """Delete the spans that neither name this compile nor have this kind."""
    for place, span in reversed(list(enumerate(scope.spans))):
        about_it = any(p.key == common.COMPILE_ID and p.value.string_value == compile_id for p in span.attributes)
        if not about_it and kind_of(span) != kind:
            del scope.spans[place]


def _not_found(reference: str) -> NotFoundError:
    return NotFoundError(f"no compile has the id or kernel name {reference[:200]!r}: `triton-trace ls` lists them")
