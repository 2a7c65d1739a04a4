"""Extract facts from each kind of our spans. store/facts/payloads.py lists the kinds of facts."""

import builtins
import re
import zlib
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from triton_trace_collector.base.attributes import MAX_COUNT, Attributes, FromAttribute, from_json
from triton_trace_collector.ingest.gpu_events import read_record
from triton_trace_collector.ingest.inputs import cache_events, configuration, encoded_inputs
from triton_trace_collector.ingest.launch_totals import totals_fact
from triton_trace_collector.model import labels
from triton_trace_collector.model.compiles import CodeLine
from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_collector.model.jobs import EVENT_TYPES, Event, Refusal
from triton_trace_collector.model.launches import Autotune, AutotuneConfig, LaunchWindow
from triton_trace_collector.store.facts import gpu_events, launch_records, payloads
from triton_trace_collector.store.facts.fold import awaited_by
from triton_trace_collector.store.facts.launch_times import READINGS, reading_of
from triton_trace_collector.store.otlp import wire
from triton_trace_collector.store.otlp.spans import duration_ms, is_id
from triton_trace_collector.store.otlp.wire import Span
from triton_trace_collector.store.records import Fact, FactKind
from triton_trace_proto import launch_record
from triton_trace_proto.launch_record import LaunchRecord, Summary
from triton_trace_proto.names import common, context, rebuilding
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import launches as launch_names
from triton_trace_proto.recipe import ReplayResult
from triton_trace_proto.recompile_tasks import Role
from triton_trace_proto.trials.records import TrialResult

_ENDED_VERSION = 1 << 47  # above the version of any progress span
_INTERRUPTIONS = (
    *("KeyboardInterrupt", "SystemExit", "MemoryError"),
    *(name for name, value in vars(builtins).items() if isinstance(value, type) and issubclass(value, OSError)),
)
_CAUGHT_BY_AUTOTUNERS = ("OutOfResources", "CompileTimeAssertionFailure", "PTXASError")
_EVENT_TYPES: dict[str, type[Event]] = {kind.SPAN_KIND: kind for kind in EVENT_TYPES}
_OUTCOME_RANK = {"gave_up": 0, "crashed": 1, "failed": 2, "ok": 3}
_TRIAL_RANK = {"waiting": 0, "skipped": 1, "gave_up": 2, "failed": 3, "ok": 4}


class Process(msgspec.Struct, frozen=True):
    """The process that sent a span, as the span's resource describes it."""

    id: Annotated[str | None, FromAttribute(common.PROCESS_ID)] = None
    job: Annotated[str | None, FromAttribute(common.JOB)] = None
    rank: Annotated[int | None, FromAttribute(common.RANK)] = None
    host: Annotated[str | None, FromAttribute(common.HOST_NAME)] = None
    pid: Annotated[int | None, FromAttribute(common.PROCESS_PID)] = None
    triton_version: Annotated[str | None, FromAttribute(common.TRITON_VERSION)] = None
    build: Annotated[str | None, FromAttribute(common.TRITON_BUILD)] = None
    imported_with: Annotated[str | None, FromAttribute(common.IMPORTED_WITH)] = None


class ChunkFacts:
    """Gathers the facts of one chunk's spans."""

    def __init__(self, trace_id: str, process: Process, heard_us: int) -> None:
        self.references: set[str] = set()  # beyond those that are attributes
        self.passes: set[str] = set()
        self.records: dict[bytes, tuple[str, LaunchRecord]] = {}  # by span id, each with its process
        self._facts: list[Fact] = []
        self._launches: list[payloads.FirstLaunch] = []
        self._tuning = payloads.TuningPart()
        self.trace_id = trace_id
        self._process = process
        self._heard_us = heard_us

    def add(self, span: Span) -> None:
        attributes = wire.attributes_of(span.attributes[:])
        read = _READERS.get(attributes.text(common.KIND) or "")
        if read is not None:
            read(self, span, attributes)

    def finish(self) -> list[Fact]:
        if self._launches:
            data = payloads.encode(payloads.FirstLaunches(self._launches))
            self._add_fact("compile", self.trace_id, f"launches/{zlib.crc32(data):x}", data)
        if self._tuning.root or self._tuning.configs:
            self._tuning.imported = self._process.imported_with is not None
            data = msgspec.json.encode(self._tuning)
            for subject in (self._process.job or "", payloads.tuning(self.trace_id)):
                self._add_fact("autotune", subject, f"{self.trace_id}/{zlib.crc32(data):x}", data)
        if self._process.imported_with:
            # If the job's own record of this compile arrives later, its facts must win over the bundle's.
            for fact in self._facts:
                fact.version //= 2
        return self._facts

    def _add_fact(self, kind: FactKind, subject: str, slot: str, data: bytes, rank: int = 0) -> None:
        """Add a fact. Within a slot, the one with the highest `rank` wins."""
        # The checksum settles which of two different facts of equal rank holds, whichever came first.
        self._facts.append(Fact(kind, subject, slot, rank << 32 | zlib.crc32(data), self.trace_id, data))

    def _read_compile(self, span: Span, known: Attributes) -> None:
        kind, process = known[common.KIND], self._process
        running, interpreted = kind == common.KIND_PROGRESS, kind == common.KIND_INTERPRETED
        status: Any = known.get(names.STATUS)
        lost, cache = running and status == "lost", known.get(names.CACHE)
        if status not in ("ok", "failed", "crashed"):
            status = "failed" if wire.has_failed(span) else "ok"
        recipe, autotune = known.text(names.RECIPE_ID), known.text(names.AUTOTUNE_ID)
        constexprs, options = configuration(span.attributes[:])
        request = known.text(context.REQUEST_TRACE_ID)
        head = payloads.Head(
            kernel=known.text(common.KERNEL_NAME) or span.name.removeprefix("compile "),
            hash=known.text(names.HASH),
            status="running" if running else status,
            cache=cache if cache in ("hit", "miss") and not interpreted else None,
            target=known.text(names.TARGET),
            job=process.job,
            rank=process.rank,
            host=process.host,
            process=process.id,
            triton_version=process.triton_version,
            build=process.build or "",
            start_us=span.start_time_unix_nano // 1000,
            duration_ms=duration_ms(span),
            frontend="interpreter" if interpreted else known.text(names.FRONTEND),
            stage=known.text(names.STAGE if running else names.ERROR_STAGE),
            recipe=recipe if is_id(recipe, 64) else None,
            code=known.text(names.CODE_FINGERPRINT),
            instructions=known.text(names.INSTRUCTIONS_FINGERPRINT),
            autotune=autotune if is_id(autotune, 32) else None,
            shared_bytes=known.count(names.SHARED_BYTES),
            passes_off=known.get(names.PASSES_MODE) == "off" or (lost and recipe is None),
            counted=known.flag(names.LAUNCHES_COUNTED) is not False,
            interpreted=interpreted,
            interrupted=known.get(names.ERROR_TYPE) in _INTERRUPTIONS or known.get(names.ERROR_STAGE) == "cache",
            heard_us=0 if lost else self._heard_us if running else None,
            imported=process.imported_with is not None,
            labels=labels.read_labels(known),
            constexprs=constexprs,
            options=options,
            request_trace_id=request if is_id(request, 32) else None,
            # A kernel from memory was only recorded late.
            after_warm=bool(known.flag(context.AFTER_WARM)) and known.get(names.CACHE_LAYER) != "memory",
        )
        if is_id(original := known.text(rebuilding.RECOMPILE_OF), 32):
            head.recompiled_from, head.recompile_role = original, known.choice(rebuilding.RECOMPILE_ROLE, Role)
            is_caught = status == "ok" or known.get(names.ERROR_TYPE) in _CAUGHT_BY_AUTOTUNERS
            head.skippable = head.recompile_role == "rejected" or (head.recompile_role == "lost" and is_caught)
        data, compile_id = payloads.encode(head), self.trace_id
        if running:
            version = _ENDED_VERSION - 1 if lost else min(int(head.duration_ms * 1000), _ENDED_VERSION - 2)
        else:
            version = _ENDED_VERSION + zlib.crc32(data)
        inputs = encoded_inputs(span.attributes[:], known, process.build)
        self._facts.append(Fact("compile", compile_id, "", version, compile_id, data))
        self._facts.append(Fact("inputs", compile_id, "", version, compile_id, inputs))
        self._facts += [Fact("user", subject, compile_id, 0, compile_id, b"") for subject in awaited_by(head)]
        slot = payloads.label_slot(head.start_us, compile_id)
        self._facts += [Fact("label", term, slot, 0, compile_id, b"") for term in labels.terms(head.labels)]
        for event in () if running else cache_events(compile_id, known):
            self._add_fact(event.STORED_AS, event.subject(process.job), compile_id, msgspec.json.encode(event))
        self._read_origin(span, known)

    def _read_load(self, span: Span, known: Attributes) -> None:
        failed = wire.has_failed(span) or known.text(names.ERROR_TYPE) is not None
        loaded = payloads.Loaded(failed, known.count(names.REGISTERS), known.count(names.SHARED_BYTES))
        self._add_fact("compile", self.trace_id, "load", payloads.encode(loaded), rank=failed)

    def _read_origin(self, span: Span, known: Attributes) -> None:
        lines, kernel_hash = known.json(names.MODEL_LINES, list[CodeLine]), known.text(names.HASH)
        if lines and kernel_hash:
            newest = span.start_time_unix_nano // 1_000_000
            subject = self._process.imported_with or kernel_hash
            self._facts.append(Fact("origin", subject, "", newest, self.trace_id, msgspec.json.encode(lines)))

    def _read_replay(self, span: Span, known: Attributes) -> None:
        text, recipe = known.text(names.REPLAY_RESULT), known.text(names.RECIPE_ID)
        result = from_json(text, ReplayResult)
        if text is None or result is None or not _is_plausible(result) or not (recipe is None or is_id(recipe, 64)):
            return
        replayed = payloads.Replayed(
            result.outcome,
            result.code_fingerprint,
            result.error.stage if result.error else None,
            result.registers,
            result.spill_store_bytes,
            len(result.warnings),
            span.end_time_unix_nano // 1000 if result.may_retry else None,
            result.proposed_trials,
        )
        data = text.encode()
        # Of the attempts that gave up, the latest counts. Among other equal outcomes, any fixed order will do.
        order = span.end_time_unix_nano // 10**9 % 2**32 if result.outcome == "gave_up" else zlib.crc32(data)
        version = _OUTCOME_RANK[result.outcome] << 32 | order
        subject = recipe or self.trace_id
        self._facts.append(Fact("result", subject, "", version, self.trace_id, data))
        kind: FactKind = "outcome" if recipe else "compile"
        self._facts.append(Fact(kind, subject, "replay", version, self.trace_id, payloads.encode(replayed)))
        self.references.update(digest for digest in [result.pack, *result.extras.values()] if is_id(digest, 64))
        self.passes.update(step.name for step in result.passes)

    def _read_trial(self, span: Span, known: Attributes) -> None:
        text, recipe = known.text(names.TRIAL_RESULT), known.text(names.RECIPE_ID)
        result = from_json(text, TrialResult)
        if text is None or result is None or not is_id(recipe, 64):
            return
        trial_id, rank = result.trial.id(recipe), _TRIAL_RANK[result.outcome]
        self._add_fact("trial", recipe, trial_id, text.encode(), rank)
        if result.outcome == "waiting":
            compile_id, build = known.text(common.COMPILE_ID) or "", known.text(common.TRITON_BUILD) or ""
            waiting = payloads.WaitingTrial(recipe, compile_id, build, result.trial)
            self._add_fact("trial", payloads.WAITING_TRIALS, trial_id, msgspec.json.encode(waiting))
            return
        self._add_fact("trial", payloads.WAITING_TRIALS, trial_id, b"", rank)
        is_final, end_us = result.outcome in ("ok", "failed"), span.end_time_unix_nano // 1000
        outcome = payloads.Replayed(result.outcome, None, None, None, None, 0, None if is_final else end_us)
        version = is_final << 32 | end_us // 10**6 % 2**32  # The next job tries again after the latest attempt.
        self._facts.append(Fact("outcome", trial_id, "replay", version, self.trace_id, payloads.encode(outcome)))

    def _read_launch(self, span: Span, known: Attributes) -> None:
        benchmark, time_ns = bool(known.flag(launch_names.BENCHMARK)), known.count(launch_names.GPU_TIME_NS)
        self._launches.append(payloads.FirstLaunch(span.span_id, benchmark, time_ns, reading_of(known)))

    def _read_launch_error(self, span: Span, known: Attributes) -> None:
        raised = payloads.Raised(known.count(launch_names.COUNT) or 1)
        self._add_fact("compile", self.trace_id, f"raised/{span.span_id.hex()}", payloads.encode(raised))

    def _read_launch_summary(self, span: Span, known: Attributes) -> None:
        compile_id = known.text(common.COMPILE_ID)
        if not is_id(compile_id, 32):
            return
        prefix = launch_names.HISTOGRAM_PREFIX
        summary = Summary(
            compile_id=compile_id,
            kernel="",
            count=0,
            total=known.count(launch_names.TOTAL) or 0,
            graph_total=0,
            benchmark_total=known.count(launch_names.BENCHMARK_TOTAL) or 0,
            final=bool(known.flag(launch_names.FINAL)),
            histograms={each: known.array(prefix + each, int) for each in READINGS if prefix + each in known},
            reading=None,
            median_ns=None,
            largest=known.text(launch_names.LARGEST),
            slowdown=known.text(launch_names.SLOWDOWN),
            mean_ns=known.count(launch_names.MEAN_NS),
        )
        self._facts.append(
            totals_fact(summary, known.count(launch_names.SEQUENCE) or 0, self._process.id, self.trace_id)
        )
        if count := known.count(launch_names.COUNT):
            median_ns, start_us = known.number(launch_names.WINDOW_MEDIAN_NS), span.start_time_unix_nano // 1000
            window = LaunchWindow(
                start_us=start_us,
                end_us=max(span.end_time_unix_nano // 1000, start_us),
                count=count,
                median_us=None if median_ns is None else median_ns / 1000,
                reading=reading_of(known),
            )
            self._add_fact("window", compile_id, self._span_slot(span), msgspec.json.encode(window))

    def _read_launch_record(self, span: Span, known: Attributes) -> None:
        text, process = known.text(launch_names.RECORD), str(self._process.id)  # as in the slot of its totals
        # A bundle has no records, and one that was edited in could speak of other compiles.
        if text and not self._process.imported_with and (record := launch_record.decode(text)):
            self.records[span.span_id] = process, record
            self._facts.append(launch_records.fact_of(process, self.trace_id, record, text))
            self._facts += [totals_fact(each, record.sequence, process, self.trace_id) for each in record.summaries]

    def _read_autotune(self, span: Span, known: Attributes) -> None:
        self._tuning.root = root = Autotune(
            id=self.trace_id,
            kernel=known.text(common.KERNEL_NAME) or span.name,
            job=self._process.job,
            rank=self._process.rank,
            process=self._process.id,
            start_us=span.start_time_unix_nano // 1000,
            duration_ms=duration_ms(span),
            labels=labels.read_labels(known),
            **known.fields_of(Autotune),
        )
        if root.winner is not None:
            self._add_fact("outcome", self.trace_id, "", payloads.encode(payloads.Tuned()))

    def _read_autotune_config(self, span: Span, known: Attributes) -> None:
        self._tuning.configs.append(AutotuneConfig(**known.fields_of(AutotuneConfig)))
        if compile_id := known.text(common.COMPILE_ID):
            self._add_fact("autotune", payloads.tuned_compile(compile_id), self.trace_id, b"")

    def _read_event(self, span: Span, known: Attributes) -> None:
        kind, process = _EVENT_TYPES[known[common.KIND]], self._process
        from_span = {
            "id": self.trace_id,
            "name": span.name,
            "time_us": span.start_time_unix_nano // 1000,
            "labels": labels.read_labels(known),
        }
        from_resource = {"job": process.job, "rank": process.rank, "process": process.id}
        event = msgspec.convert(from_span | from_resource | known.fields_of(kind), kind)
        self._add_fact(kind.STORED_AS, kind.subject(process.job), self._span_slot(span), msgspec.json.encode(event))
        if isinstance(event, Refusal):
            version, data = event.time_us // 1000, msgspec.json.encode(event)
            self._facts.append(Fact("refusing", "", process.job or "", version, self.trace_id, data))

    def _read_gpu_event(self, span: Span, known: Attributes) -> None:
        if record := read_record(known):
            process = self._process
            event = GpuEvent(
                **msgspec.structs.asdict(record),
                id=self.trace_id,
                job=process.job,
                rank=process.rank,
                host=process.host,
                process=process.id,
                pid=process.pid,
                time_us=span.start_time_unix_nano // 1000,
                imported=process.imported_with is not None,
            )
            self._facts += gpu_events.facts_of(event)

    def _span_slot(self, span: Span) -> str:
        return f"{self.trace_id}{span.span_id.hex()}"


def _is_plausible(result: ReplayResult) -> bool:
    """Return whether a replay result's numbers are small enough to be stored and summed."""
    figures = list(result.figures().values())
    figures += [figure for step in result.passes for figure in (int(step.duration_ms), step.size)]
    return all(abs(figure) <= MAX_COUNT for figure in figures)


_READERS: dict[str, Callable[[ChunkFacts, Span, Attributes], None]] = {
    common.KIND_COMPILE: ChunkFacts._read_compile,
    common.KIND_PROGRESS: ChunkFacts._read_compile,
    common.KIND_INTERPRETED: ChunkFacts._read_compile,
    common.KIND_LOAD: ChunkFacts._read_load,
    common.KIND_ORIGIN: ChunkFacts._read_origin,
    common.KIND_REPLAY: ChunkFacts._read_replay,
    common.KIND_TRIAL: ChunkFacts._read_trial,
    common.KIND_LAUNCH: ChunkFacts._read_launch,
    common.KIND_LAUNCH_ERROR: ChunkFacts._read_launch_error,
    common.KIND_LAUNCH_SUMMARY: ChunkFacts._read_launch_summary,
    common.KIND_LAUNCH_RECORD: ChunkFacts._read_launch_record,
    common.KIND_AUTOTUNE: ChunkFacts._read_autotune,
    common.KIND_AUTOTUNE_CONFIG: ChunkFacts._read_autotune_config,
    common.KIND_GPU_FAULT: ChunkFacts._read_gpu_event,
    common.KIND_GPU_HANG: ChunkFacts._read_gpu_event,
    **dict.fromkeys(_EVENT_TYPES, ChunkFacts._read_event),
}

# Finds, in a serialized span, a kind that has facts. Most spans have none, and their attributes are never decoded.
may_have_facts = re.compile(
    re.escape(common.KIND.encode()) + rb"\x12.\n.(?:" + "|".join(_READERS).encode() + rb")", re.DOTALL
).search
