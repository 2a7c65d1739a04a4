"""A compile's launches over time, from launch records and from summaries that came as spans of their own."""

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import LaunchWindow
from triton_trace_collector.store.facts import launch_records, payloads
from triton_trace_collector.store.facts.launch_times import known_reading
from triton_trace_collector.store.interfaces import Index


class LaunchHistory:
    def __init__(self, index: Index, row: Compile) -> None:
        self._index = index
        prefix = payloads.totals_slot("")
        totals = [fact for fact in index.facts("compile", [row.id]) if fact.slot.startswith(prefix)]
        records = index.facts("launches", [fact.slot.removeprefix(prefix) for fact in totals])
        self._recorded = list(launch_records.windows(records, row.id, row.start_us * 1000))
        rolled_up = [each.record for each in self._recorded if each.rolled_up]
        self._separate = [
            (fact.trace_id, window)
            for fact in index.facts("window", [row.id])
            if (window := msgspec.json.decode(fact.data, type=LaunchWindow))
            and not any(record.start_ns < window.end_us * 1000 <= record.end_ns for record in rolled_up)
        ]
        latest = (payloads.decode.decode(fact.data) for fact in totals)
        self._latest_traces = {each.trace_id for each in latest if isinstance(each, payloads.Totals)}

    def windows(self) -> list[LaunchWindow]:
        found = [window for _, window in self._separate]
        found += [_launch_window(each) for each in self._recorded if each.record.summaries[0].count]
        # A window is there twice if its compile was imported before the job's own record arrived.
        distinct = {(window.start_us, window.end_us, window.count): window for window in found}
        return [distinct[key] for key in sorted(distinct)]

    def recorded_traces(self) -> list[str]:
        """Return the ids of the traces whose record has the compile, newest first."""
        return [each.trace_id for each in sorted(self._recorded, key=lambda each: -each.record.start_ns)]

    def other_traces(self) -> set[str]:
        """Return the ids of the traces that hold a summary of the compile as a span."""
        return {*self._latest_traces, *(trace_id for trace_id, _ in self._separate)} - {*self.recorded_traces()}

    def recorded_spans(self) -> list[ResourceSpans]:
        """Return a summary span for each window of the records, so that a bundle has the same windows as the store."""
        envelopes = {trace_id: envelope for trace_id, envelope, _ in sorted(self._index.chunks(self.recorded_traces()))}
        groups = []
        for trace_id, record, _ in self._recorded:
            if trace_id in envelopes:  # else retention is removing it
                groups.append(ResourceSpans.FromString(envelopes[trace_id]))
                groups[-1].scope_spans[0].spans.extend(record.spans(trace_id))
        return groups


def _launch_window(window: launch_records.Window) -> LaunchWindow:
    record, (summary,) = window.record, window.record.summaries
    return LaunchWindow(
        start_us=record.start_ns // 1000,
        end_us=max(record.end_ns, record.start_ns) // 1000,
        count=summary.count,
        median_us=None if summary.median_ns is None else summary.median_ns / 1000,
        reading=known_reading(summary.reading),
    )
