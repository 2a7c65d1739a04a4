"""Turns the journals of a spool into outbox messages.

A segment is removed once all its records are in the outbox. After a sidecar is killed, the next one reads the remaining
segments again for what is still open, and converts only the records that the first had not committed. Span ids are
derived from the journal, so a record that is converted twice all the same is stored once.
"""

import contextlib
import os
import shutil
import time
from collections import OrderedDict

from triton_trace.base import clock, guard
from triton_trace.journal import Span, decoding, gpu_records, records
from triton_trace.journal.reader import Gap, JournalReader, NewerJournalError, StoredRecord
from triton_trace.replay.queue import ReplayQueue
from triton_trace.replay.task import RUNS
from triton_trace.sidecar.convert import launch_records
from triton_trace.sidecar.convert.compile_spans import CompileSpanWriter, ReplayRequest
from triton_trace.sidecar.convert.compile_state import CompileState
from triton_trace.sidecar.convert.gpu_spans import GpuSpans
from triton_trace.sidecar.convert.specializations import SpecializationWatcher
from triton_trace.sidecar.outbox.drops import dropped_span
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace_proto import folder, ids, signatures
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.trials.records import Trial

_RUNNING_AFTER_NS = 2 * 10**9
_TURN_SECONDS = 1.0  # then the next journal gets its turn, so that one busy rank hides no other's hang
_MAX_REMEMBERED_COMPILES = 50_000
_LEFTOVER_SECONDS = 3600
_MAX_HELD_SEGMENTS = 16
_MAX_COMPILES_WITH_GAPS = 64
_WHOLE_JOURNAL = 1 << 62  # as a position: its process has ended, and all is converted
# Stands in for a journal's Process record until one is read, since damage can destroy it.
_UNKNOWN_PROCESS = records.Process(
    resource={common.SERVICE_NAME: common.DEFAULT_SERVICE},
    settings=records.Limits(max_disk=0),
    origin=records.PythonOrigin(python="", triton_path="", variables={}, owner=""),
)


class _Journal:
    """One journal's reader, and the compiles and draft spans that are still open in it."""

    def __init__(self, spool: folder.Spool, name: str, converted: int) -> None:
        self.name = name
        self.reader = JournalReader(os.path.join(spool.journals, name))
        self.gpu = GpuSpans(spool.folder, name)
        self.process = _UNKNOWN_PROCESS
        self.key: bytes | None = None  # signs its spans, if this user is known to have written them
        self.compiles: dict[str, CompileState] = {}
        self.drafts: dict[str, tuple[Span, int]] = {}
        self.converted = converted  # the number of its first record that has not been given to the outbox

    @property
    def finished(self) -> bool:
        return self.converted == _WHOLE_JOURNAL

    def first_needed_segment(self) -> int:
        """Returns the oldest segment to keep, so that a restarted sidecar can find what is still open.

        What has been open for very long is only in memory, since it must not keep the journal from shrinking.
        """
        current = self.reader.segment
        open_since = [state.segment for state in self.compiles.values() if not state.has_gap]
        open_since += [segment for _, segment in self.drafts.values()]
        return min([current, *(segment for segment in open_since if segment >= current - _MAX_HELD_SEGMENTS)])


class Converter:
    def __init__(
        self,
        spool: folder.Spool,
        outbox: OutboxWriter,
        replays: ReplayQueue | None,
        *,
        ir_url: str | None = None,
        removing: bool = True,
    ) -> None:
        """With `removing` false it deletes no journal, for a folder that is read-only."""
        self._spool = spool
        self._outbox = outbox
        self._replays = replays
        self._removing = removing
        self._spans = CompileSpanWriter(outbox, ir_url)
        self._journals: dict[str, _Journal] = {}
        # One for each recipe and origin, not for each compile, since it holds the source and the binary.
        self._replay_requests: dict[tuple[str, str], ReplayRequest] = {}
        self._used_compiles: list[str] = []
        self._shared_limits: dict[str, int] = {}  # by compile that needs more shared memory than that
        self._specializations = SpecializationWatcher()
        self._trials: list[tuple[str, Trial]] = []  # each with its recipe's id
        self._recipe_of: OrderedDict[str, str] = OrderedDict()
        self.refused: dict[str, str] = {}  # journals of a newer format, with the line that says so

    @property
    def has_journals(self) -> bool:
        return bool(self._journal_names())

    @property
    def has_live_journals(self) -> bool:
        return any(not journal.finished and name not in self.refused for name, journal in self._journals.items())

    def convert(self) -> bool:
        """Converts each journal for up to a second. True if all were read to their end. May raise OSError."""
        if self._journals:  # else the positions that an earlier sidecar saved have not been read yet
            self._commit()
        self._journals = {
            name: self._journals.get(name) or _Journal(self._spool, name, self._outbox.drops.converted(name))
            for name in self._journal_names()
        }
        caught_up = True
        for journal in self._journals.values():
            try:
                caught_up &= journal.finished or self._convert_journal(journal)
            except NewerJournalError as error:
                self.refused[journal.name] = str(error)
        self._commit()
        for journal in self._journals.values() if self._removing else ():
            journal.gpu.tidy(journal.process)
            if journal.finished:
                journal.reader.remove()
            elif journal.name not in self.refused:
                journal.reader.remove_before(journal.first_needed_segment())
        return caught_up

    def _convert_journal(self, journal: _Journal) -> bool:
        """Converts a journal's new records. False if its time ran out before their end."""
        alive, now, deadline = journal.reader.is_alive(), clock.now_ns(), time.monotonic() + _TURN_SECONDS
        for item in journal.reader.read(alive=alive):
            if isinstance(item, Gap):
                self._report_gap(journal, item)
                continue
            number = -1 if item.number is None else item.number
            try:
                self._apply(journal, item)
            except Exception as error:
                guard.report_internal_error("sidecar.converter", error)
                self._report_gap(journal, Gap(number, 1, "it could not be converted"))
            journal.converted = max(journal.converted, number + 1)
            if self._outbox.is_full:
                self._commit()
            if time.monotonic() > deadline:
                return False
        if alive:
            self._report_running(journal, now)
        else:
            self._finish_dead_journal(journal)
        return True

    def _apply(self, journal: _Journal, stored: StoredRecord) -> None:
        is_new = stored.number is None or stored.number >= journal.converted
        match record := decoding.from_fields(stored.fields):
            case records.Process():
                journal.process = record
                journal.key = signatures.read_or_create_key() if journal.reader.is_original(record.stamp) else None
                self._outbox.limit(record.settings.max_disk)
            case records.Spans():
                for content in stored.blobs if is_new else ():
                    self._outbox.add_content(content)
                for span in record.spans:
                    if is_new and (limit := _exceeded_shared_limit(span)):
                        self._shared_limits[span.trace_id] = limit
                    journal.drafts.pop(span.span_id, None)
                    if record.draft:
                        journal.drafts[span.span_id] = (span, stored.segment)
                for span in launch_records.packed(record.spans) if is_new and not record.draft else ():
                    self._outbox.add_span(journal.process.resource, span, journal.key)
            case records.KernelUsed():
                self._used_compiles.append(record.id)
            case gpu_records.GpuFault() if is_new:
                self._outbox.add_span(journal.process.resource, journal.gpu.fault(journal.process, record))
            case gpu_records.GpuHang() if is_new:
                self._outbox.add_span(journal.process.resource, journal.gpu.hang(record))
            case records.CompileBegin():
                journal.compiles[record.id] = CompileState(
                    record.id, record.t, record.t, record.attributes, record.links, stored.blobs, stored.segment
                )
            # A compile that is not open lost its beginning, which is counted, or was converted before a restart.
            case records.CompileRecord() if state := journal.compiles.get(record.id):
                state.apply(record, stored.blobs)
                if isinstance(record, records.CompileEnd):
                    del journal.compiles[state.id]
                    if is_new:
                        self._write_ended(journal, state)

    def _write_ended(self, journal: _Journal, state: CompileState) -> None:
        if (request := self._spans.add_ended(journal.process, state, journal.key)) is not None:
            first = self._replay_requests.setdefault((request.task.recipe_id, repr(journal.process.origin)), request)
            first.task.urgency = min(first.task.urgency, request.task.urgency)
            self._recipe_of[state.id] = request.task.recipe_id
            if len(self._recipe_of) > _MAX_REMEMBERED_COMPILES:
                self._recipe_of.popitem(last=False)
            guard.call(self._watch_specializations, request, state)

    def _watch_specializations(self, request: ReplayRequest, state: CompileState) -> None:
        # Other front ends choose specializations themselves.
        if self._replays is not None and state.attributes.get(names.FRONTEND) in ("jit", "gluon"):
            self._trials += self._specializations.trials_for(request, str(state.attributes.get(names.ARGUMENTS, "[]")))

    def _report_gap(self, journal: _Journal, gap: Gap) -> None:
        for state in journal.compiles.values():
            state.has_gap = True
        for compile_id in list(journal.compiles)[:-_MAX_COMPILES_WITH_GAPS]:
            self._report_lost(journal, journal.compiles.pop(compile_id))
        if not 0 <= gap.first < journal.converted:
            trace_id = ids.derived_trace_id(journal.name, "dropped", gap.first)
            self._outbox.add_span(journal.process.resource, dropped_span(trace_id, "records", gap.reason, gap.count))

    def _report_running(self, journal: _Journal, now: int) -> None:
        """Writes a progress span for each slow compile that has reached a new stage or heartbeat."""
        if journal.compiles and journal.reader.unwritten() is not None:
            return  # records are being dropped, so it may have ended
        for state in journal.compiles.values():
            if not state.has_gap:
                state.last_ns = max(state.last_ns, now)
                age = state.last_ns - state.start_ns
                moment = (state.stage, age // (names.HEARTBEAT_SECONDS * 10**9))
                if age >= _RUNNING_AFTER_NS and moment != state.reported:
                    state.reported = moment
                    guard.call(self._spans.add_progress, journal.process, state, moment[1], journal.key)

    def _finish_dead_journal(self, journal: _Journal) -> None:
        """Reports the compiles that an ended process left open, and writes its draft spans."""
        for state in journal.compiles.values():
            if state.has_gap:
                self._report_lost(journal, state)
            else:
                self._report_crashed(journal, state)
        self._write_drafts(journal)
        self._report_unread_dump(journal)
        journal.compiles, journal.drafts, journal.converted = {}, {}, _WHOLE_JOURNAL

    @guard.guarded
    def _write_drafts(self, journal: _Journal) -> None:
        for span in launch_records.packed(span for span, _ in journal.drafts.values()):
            guard.call(self._outbox.add_span, journal.process.resource, span, journal.key)

    @guard.guarded
    def _report_unread_dump(self, journal: _Journal) -> None:
        if span := journal.gpu.at_exit(journal.process):
            self._outbox.add_span(journal.process.resource, span)

    def _report_lost(self, journal: _Journal, state: CompileState) -> None:
        state.attributes[names.STATUS] = "lost"
        state.last_ns += 1000  # later than its last heartbeat, which it supersedes
        guard.call(self._spans.add_progress, journal.process, state, -1, journal.key)

    @guard.guarded
    def _report_crashed(self, journal: _Journal, state: CompileState) -> None:
        where = f"in stage {state.stage}" if state.stage else "before the first stage"
        state.attributes |= {
            names.STATUS: "crashed",
            names.CACHE: "miss",
            names.ERROR_TYPE: "ProcessDied",
            names.ERROR_MESSAGE: f"the process ended {where}",
            names.ERROR_STAGE: state.stage,
        }
        self._write_ended(journal, state)

    def _commit(self) -> None:
        """Hands the replay requests to the queue, then commits the outbox with each journal's position."""
        while self._replay_requests and self._replays is not None:
            key, request = next(iter(self._replay_requests.items()))
            try:
                self._replays.add(request.task, request.recipe, request.source, request.cubin)
            except OSError:
                raise
            except Exception as error:  # the store has the recipe, so `triton-trace replay` can still do it
                guard.report_internal_error("sidecar.converter.replays", error)
            del self._replay_requests[key]
        for compile_id in self._used_compiles:
            if self._replays is not None and compile_id in self._recipe_of:
                self._replays.promote(self._recipe_of[compile_id], RUNS)
        for compile_id, limit in self._shared_limits.items():
            if self._replays is not None and compile_id in self._recipe_of:
                self._replays.propose_to_fit(self._recipe_of[compile_id], limit)
        for recipe_id, trial in self._trials:
            if self._replays is not None:
                self._replays.propose(recipe_id, [trial])
        self._replay_requests, self._used_compiles, self._shared_limits, self._trials = {}, [], {}, []
        self._outbox.commit({name: journal.converted for name, journal in self._journals.items()})

    def _journal_names(self) -> list[str]:
        return [name for name in folder.visible_files(self._spool.journals) if name not in self.refused]


def _exceeded_shared_limit(span: Span) -> int | None:
    """Return the device's limit if this is a load that failed for lack of shared memory."""
    known = span.attributes
    is_refused = known.get(common.KIND) == common.KIND_LOAD and known.get(names.RESOURCE_NAME) == "shared memory"
    return limit if is_refused and isinstance(limit := known.get(names.RESOURCE_LIMIT), int) else None


def remove_leftovers(spool: folder.Spool) -> None:
    """Deletes the old, half-written files that killed processes left in a spool. Their names start with a dot."""
    for parent in (spool.journals, spool.outbox):
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(parent)):
                if entry.name.startswith(".") and time.time() - entry.stat().st_mtime > _LEFTOVER_SECONDS:
                    (shutil.rmtree if entry.is_dir() else os.unlink)(entry.path)
