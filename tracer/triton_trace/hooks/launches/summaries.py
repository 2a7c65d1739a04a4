"""The `launches` trace of one window: a summary of each compile that was launched in it."""

import json
from collections.abc import Iterable
from typing import Any

from triton_trace import journal
from triton_trace.base import clock
from triton_trace.hooks.launches.stats import READINGS_BEST_FIRST, KernelStats
from triton_trace_proto import ids
from triton_trace_proto.names import common, launches


class SummaryWindow:
    def __init__(self, sequence: int = 0) -> None:
        self._sequence = sequence
        self._trace_id = ids.new_trace_id()
        self._start_ns = clock.now_ns()

    def following(self) -> "SummaryWindow":
        return SummaryWindow(self._sequence + 1)

    def spans(self, kernels: Iterable[KernelStats], *, final: bool = False) -> list[journal.Span]:
        """Returns the window's spans. A draft has the ids of the closed window, which therefore replaces it."""
        end_ns = clock.now_ns()
        root = ids.span_id(self._trace_id)
        summaries = [
            journal.Span(
                name=f"launches {stats.ref.kernel}",
                trace_id=self._trace_id,
                span_id=ids.span_id(self._trace_id, stats.ref.id),
                parent_id=root,
                start_ns=self._start_ns,
                end_ns=end_ns,
                attributes=self._summary(stats, final),
                links=[(stats.ref.id, ids.span_id(stats.ref.id))],
            )
            for stats in kernels
        ]
        if not summaries:
            return []
        window = journal.Span(
            name="launches",
            trace_id=self._trace_id,
            span_id=root,
            parent_id=None,
            start_ns=self._start_ns,
            end_ns=end_ns,
            attributes={common.KIND: common.KIND_LAUNCHES, launches.SEQUENCE: self._sequence},
        )
        return [window, *summaries]

    def _summary(self, stats: KernelStats, final: bool) -> dict[str, Any]:
        total, in_benchmarks = totals = stats.totals
        attributes: dict[str, Any] = {
            common.KIND: common.KIND_LAUNCH_SUMMARY,
            common.COMPILE_ID: stats.ref.id,
            common.KERNEL_NAME: stats.ref.kernel,
            launches.SEQUENCE: self._sequence,
            launches.COUNT: max(total - stats.reported[0], 0),
            launches.TOTAL: total,
            launches.GRAPH_TOTAL: stats.in_graphs,
            launches.BENCHMARK_TOTAL: in_benchmarks,
            launches.FINAL: stats.complete and (final or totals == stats.final_totals),
        }
        if (mean_ns := stats.mean_ns()) is not None:
            attributes[launches.MEAN_NS] = mean_ns
        if stats.largest:
            names = stats.integer_names
            largest = [
                {"grid": each[:3], "integers": dict(zip(names, each[3:], strict=False))} for each in stats.largest
            ]
            attributes[launches.LARGEST] = json.dumps(largest, separators=(",", ":"))
        if stats.slowdowns and stats.slowdowns.latest:
            attributes[launches.SLOWDOWN] = stats.slowdowns.latest.to_json()
        for reading, buckets in stats.histograms.items():
            attributes[launches.HISTOGRAM_PREFIX + reading] = [n for pair in sorted(buckets.items()) for n in pair]
        for reading in READINGS_BEST_FIRST:
            if times := stats.window_readings.get(reading):
                times.sort()  # in place, so that the next draft has little to do
                attributes[launches.READING] = reading
                attributes[launches.WINDOW_MEDIAN_NS] = times[len(times) // 2]
                break
        return attributes
