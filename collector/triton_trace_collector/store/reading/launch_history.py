"""A compile's launches over time, from launch records and from summaries that came as spans of their own."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import LaunchWindow
from triton_trace_collector.store.facts import launch_records, payloads
from triton_trace_collector.store.facts.launch_times import known_reading
from triton_trace_collector.store.interfaces import Index
from triton_trace_collector.store.records import Fact
from triton_trace_proto.launch_record import LaunchRecord
from triton_trace_proto.names import common


class _SeparateWindow(NamedTuple):
    """A window whose summary came as a span."""

    trace_id: str
    process: str | None
    window: LaunchWindow


class LaunchHistory:
    def __init__(self, index: Index, row: Compile) -> None:
        self._index = index
        prefix = payloads.totals_slot("")
        totals = [fact for fact in index.facts("compile", [row.id]) if fact.slot.startswith(prefix)]
        records = index.facts("launches", [fact.slot.removeprefix(prefix) for fact in totals])
        self._recorded = list(launch_records.windows(records, row.id, row.start_us * 1000))
        self._separate = list(self._not_rolled_up(index.facts("window", [row.id])))
        latest = (payloads.decode.decode(fact.data) for fact in totals)
        self._latest_traces = {each.trace_id for each in latest if isinstance(each, payloads.Totals)}

    def _not_rolled_up(self, facts: list[Fact]) -> Iterator[_SeparateWindow]:
        """Yield the windows of these facts, apart from those that a record of the same process has taken in."""
        rolled_up: dict[str | None, list[LaunchRecord]] = {}
        for each in self._recorded:
            if each.rolled_up:
                rolled_up.setdefault(each.process, []).append(each.record)
        chunks = self._index.chunks({fact.trace_id for fact in facts}) if facts else []
        senders = {envelope: _process_of(envelope) for envelope in {envelope for _, envelope, _ in chunks}}
        processes = {trace_id: senders[envelope] for trace_id, envelope, _ in sorted(chunks)}
        for fact in facts:
            window, process = msgspec.json.decode(fact.data, type=LaunchWindow), processes.get(fact.trace_id)
            if not any(each.start_ns < window.end_us * 1000 <= each.end_ns for each in rolled_up.get(process, [])):
                yield _SeparateWindow(fact.trace_id, process, window)

    def windows(self) -> list[LaunchWindow]:
        found = [(each.process, each.window) for each in self._separate]
        found += [(each.process, _launch_window(each)) for each in self._recorded if each.record.summaries[0].count]
        # A window is there twice if its compile was imported before the job's own record arrived.
        distinct = {(each.start_us, each.end_us, each.count, process or ""): each for process, each in found}
        return [distinct[key] for key in sorted(distinct)]

    def recorded_traces(self) -> list[str]:
        """Return the ids of the traces whose record has the compile, newest first."""
        return [each.trace_id for each in sorted(self._recorded, key=lambda each: -each.record.start_ns)]

    def other_traces(self) -> set[str]:
        """Return the ids of the traces that hold a summary of the compile as a span."""
        return {*self._latest_traces, *(each.trace_id for each in self._separate)} - {*self.recorded_traces()}

    def recorded_spans(self) -> list[ResourceSpans]:
        """Return a summary span for each window of the records, so that a bundle has the same windows as the store."""
        envelopes = {trace_id: envelope for trace_id, envelope, _ in sorted(self._index.chunks(self.recorded_traces()))}
        groups = []
        for trace_id, _, record, _ in self._recorded:
            if trace_id in envelopes:  # else retention is removing it
                groups.append(ResourceSpans.FromString(envelopes[trace_id]))
                groups[-1].scope_spans[0].spans.extend(record.spans(trace_id))
        return groups


def _process_of(envelope: bytes) -> str:
    return str(Attributes.of(ResourceSpans.FromString(envelope).resource.attributes).text(common.PROCESS_ID))


def _launch_window(window: launch_records.Window) -> LaunchWindow:
    record, (summary,) = window.record, window.record.summaries
    return LaunchWindow(
        start_us=record.start_ns // 1000,
        end_us=max(record.end_ns, record.start_ns) // 1000,
        count=summary.count,
        median_us=None if summary.median_ns is None else summary.median_ns / 1000,
        reading=known_reading(summary.reading),
    )
