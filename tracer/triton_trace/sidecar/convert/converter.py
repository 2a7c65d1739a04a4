"""Turns the journals of a spool into outbox messages.

A segment is removed once all that it told is in the outbox. After a sidecar is killed, the next one reads the remaining
segments again for what is still open, and converts only the records that the first had not committed. Span ids are
derived from the journal, so a record that is converted twice all the same is stored once.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections import OrderedDict
from typing import Protocol

from triton_trace.base import clock, guard
from triton_trace.journal import Span
from triton_trace.journal.reader import Gap, JournalReader, NewerJournalError, Record
from triton_trace.replay.task import RUNS, Task
from triton_trace.sidecar.convert.compile_spans import CompileSpans, Process, ReplayOrder
from triton_trace.sidecar.convert.compile_state import CompileState
from triton_trace.sidecar.outbox.drops import dropped_span
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace_proto import folder, ids
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recipe import Recipe

_RUNNING_AFTER_NS = 2 * 10**9
_TURN_SECONDS = 1.0  # then the next journal gets its turn, so that one busy rank hides no other's hang
_MAX_REMEMBERED_COMPILES = 50_000
_LEFTOVER_SECONDS = 3600
_MAX_HELD_SEGMENTS = 16
_MAX_UNCERTAIN = 64
_WHOLE_JOURNAL = 1 << 62  # as a position: its process has ended, and all is converted


class Replays(Protocol):
    def add(self, task: Task, recipe: Recipe, source: bytes, cubin: bytes) -> object: ...

    def promote(self, recipe_id: str, urgency: int) -> object: ...


class _Journal:
    def __init__(self, path: str, converted: int) -> None:
        self.name = os.path.basename(path)
        self.reader = JournalReader(path)
        self.process = Process()
        self.compiles: dict[str, CompileState] = {}
        self.drafts: dict[str, tuple[Process, Span, int]] = {}
        self.converted = converted  # the number of its first record that has not been given to the outlet

    @property
    def finished(self) -> bool:
        return self.converted == _WHOLE_JOURNAL

    def first_needed_segment(self) -> int:
        """What is open is in memory too. Only a restart would need its segments, so it may hold back but a few."""
        current = self.reader.segment
        open_since = [state.segment for state in self.compiles.values() if not state.uncertain]
        open_since += [segment for _, _, segment in self.drafts.values()]
        return min([current, *(segment for segment in open_since if segment >= current - _MAX_HELD_SEGMENTS)])


class Converter:
    def __init__(
        self,
        spool: folder.Spool,
        outlet: OutboxWriter,
        replays: Replays | None,
        *,
        ir_url: str | None = None,
        removing: bool = True,
    ) -> None:
        """Without `removing` it leaves the spool as it is, for a folder that is read-only."""
        self._spool = spool
        self._outlet = outlet
        self._replays = replays
        self._removing = removing
        self._spans = CompileSpans(outlet, ir_url)
        self._journals: dict[str, _Journal] = {}
        # One for each recipe and origin, not for each compile, since it holds the source and the binary.
        self._orders: dict[tuple[str, str], ReplayOrder] = {}
        self._used: list[str] = []
        self._recipe_of: OrderedDict[str, str] = OrderedDict()
        self.refused: dict[str, str] = {}  # journals of a newer format, with the line that says so

    @property
    def has_journals(self) -> bool:
        return any(name not in self.refused for name in self._names())

    @property
    def has_live_journals(self) -> bool:
        return any(not journal.finished and name not in self.refused for name, journal in self._journals.items())

    def convert(self) -> bool:
        """Takes a turn on each journal. True if that reached the end of all. Raises OSError if the outbox fails."""
        if self._journals:  # else the positions that an earlier sidecar saved have not been read yet
            self._commit()
        names = [name for name in self._names() if name not in self.refused]
        self._journals = {
            name: self._journals.get(name)
            or _Journal(os.path.join(self._spool.journals, name), self._outlet.drops.converted(name))
            for name in names
        }
        caught_up = True
        for journal in self._journals.values():
            try:
                caught_up &= journal.finished or self._turn(journal)
            except NewerJournalError as error:
                self.refused[journal.name] = str(error)
        self._commit()
        for journal in self._journals.values() if self._removing else ():
            if journal.finished:
                journal.reader.remove()
            elif journal.name not in self.refused:
                journal.reader.remove_before(journal.first_needed_segment())
        return caught_up

    def _turn(self, journal: _Journal) -> bool:
        alive, now, deadline = journal.reader.is_alive(), clock.now_ns(), time.monotonic() + _TURN_SECONDS
        for item in journal.reader.read(alive=alive):
            if isinstance(item, Gap):
                self._lost(journal, item)
                continue
            try:
                self._apply(journal, item)
            except Exception as error:
                guard.fault("sidecar.converter", error)
                self._lost(journal, Gap(item.fields.get("n", -1), 1, "it could not be converted"))
            journal.converted = max(journal.converted, item.fields.get("n", -1) + 1)
            if self._outlet.is_full:
                self._commit()
            if time.monotonic() > deadline:
                return False
        if alive:
            self._report_running(journal, now)
        else:
            self._bury(journal)
        return True

    def _apply(self, journal: _Journal, record: Record) -> None:
        fields = record.fields
        is_new = fields.get("n", journal.converted) >= journal.converted
        if fields["type"] == "process":
            journal.process = Process(fields["resource"], fields["settings"], fields["origin"])
            self._outlet.limit(journal.process.settings["max_disk"])
        elif fields["type"] == "spans":
            for content in record.blobs if is_new else ():
                self._outlet.add_content(content)
            for span in (Span(*row) for row in fields["spans"]):
                journal.drafts.pop(span.span_id, None)
                if fields["draft"]:
                    journal.drafts[span.span_id] = (journal.process, span, record.segment)
                elif is_new:
                    self._outlet.add_span(journal.process.resource, span)
        elif fields["type"] == "use":
            self._used.append(fields["id"])
        elif fields["type"] == "begin":
            journal.compiles[fields["id"]] = CompileState.begun(record)
        # A compile that is not open lost its beginning, which is counted, or was converted before a restart.
        elif state := journal.compiles.get(fields["id"]):
            state.apply(record)
            if fields["type"] == "end":
                state.last_ns = fields["t"]
                del journal.compiles[state.id]
                if is_new:
                    self._end(journal, state)

    def _end(self, journal: _Journal, state: CompileState) -> None:
        if (order := self._spans.add_ended(journal.process, state)) is not None:
            first = self._orders.setdefault((order.task.recipe_id, repr(journal.process.origin)), order)
            first.task.urgency = min(first.task.urgency, order.task.urgency)
            self._recipe_of[state.id] = order.task.recipe_id
            if len(self._recipe_of) > _MAX_REMEMBERED_COMPILES:
                self._recipe_of.popitem(last=False)

    def _lost(self, journal: _Journal, gap: Gap) -> None:
        for state in journal.compiles.values():
            state.uncertain = True
        for compile_id in list(journal.compiles)[:-_MAX_UNCERTAIN]:
            self._give_up(journal, journal.compiles.pop(compile_id))
        if not 0 <= gap.first < journal.converted:
            trace_id = ids.derived_trace_id(journal.name, "dropped", gap.first)
            self._outlet.add_span(journal.process.resource, dropped_span(trace_id, "records", gap.reason, gap.count))

    def _report_running(self, journal: _Journal, now: int) -> None:
        if journal.compiles and journal.reader.unwritten() is not None:
            return  # records are being dropped, so it may have ended
        for state in journal.compiles.values():
            if not state.uncertain:
                state.last_ns = max(state.last_ns, now)
                age = state.last_ns - state.start_ns
                moment = (state.stage, age // (names.HEARTBEAT_SECONDS * 10**9))
                if age >= _RUNNING_AFTER_NS and moment != state.reported:
                    state.reported = moment
                    _guarded_progress(self._spans, journal.process, state, moment[1])

    def _bury(self, journal: _Journal) -> None:
        for state in journal.compiles.values():
            if state.uncertain:
                self._give_up(journal, state)
            else:
                self._crashed(journal, state)
        for process, span, _ in journal.drafts.values():
            guard.guarded(self._outlet.add_span)(process.resource, span)
        journal.compiles, journal.drafts, journal.converted = {}, {}, _WHOLE_JOURNAL

    def _give_up(self, journal: _Journal, state: CompileState) -> None:
        state.attributes[names.STATUS] = "lost"
        state.last_ns += 1000  # later than its last heartbeat, which it supersedes
        _guarded_progress(self._spans, journal.process, state, -1)

    @guard.guarded
    def _crashed(self, journal: _Journal, state: CompileState) -> None:
        where = f"in stage {state.stage}" if state.stage else "before the first stage"
        state.attributes |= {
            names.STATUS: "crashed",
            names.CACHE: "miss",
            names.ERROR_TYPE: "ProcessDied",
            names.ERROR_MESSAGE: f"the process ended {where}",
            names.ERROR_STAGE: state.stage,
        }
        self._end(journal, state)

    def _commit(self) -> None:
        while self._orders and self._replays is not None:
            key, order = next(iter(self._orders.items()))
            try:
                self._replays.add(order.task, order.recipe, order.source, order.cubin)
            except OSError:
                raise
            except Exception as error:  # the store has the recipe, so `triton-trace replay` can still do it
                guard.fault("sidecar.converter.replays", error)
            del self._orders[key]
        for compile_id in self._used:
            if self._replays is not None and compile_id in self._recipe_of:
                self._replays.promote(self._recipe_of[compile_id], RUNS)
        self._orders, self._used = {}, []
        self._outlet.commit({name: journal.converted for name, journal in self._journals.items()})

    def _names(self) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self._spool.journals) if not name.startswith("."))
        except (FileNotFoundError, NotADirectoryError):
            return []


@guard.guarded
def _guarded_progress(spans: CompileSpans, process: Process, state: CompileState, heartbeat: int) -> None:
    spans.add_progress(process, state, heartbeat)


def remove_leftovers(spool: folder.Spool) -> None:
    """Half-made files of processes that were killed: their names start with a dot."""
    for parent in (spool.journals, spool.outbox):
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(parent)):
                if entry.name.startswith(".") and time.time() - entry.stat().st_mtime > _LEFTOVER_SECONDS:
                    (shutil.rmtree if entry.is_dir() else os.unlink)(entry.path)
