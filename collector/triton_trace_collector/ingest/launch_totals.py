"""Turns a launch summary into the fact that a compile's row is folded from."""

from typing import Annotated

import msgspec

from triton_trace_collector.base.attributes import MAX_COUNT, from_json
from triton_trace_collector.model.launches import LaunchSizes, Slowdown
from triton_trace_collector.store.facts import payloads
from triton_trace_collector.store.facts.launch_times import valid_histograms
from triton_trace_collector.store.otlp import wire
from triton_trace_collector.store.records import Fact
from triton_trace_proto.launch_record import Summary

_Nanoseconds = Annotated[int, msgspec.Meta(gt=0, le=2**63 - 1)]


class _SentSlowdown(msgspec.Struct):
    number: Annotated[int, msgspec.Meta(gt=0, le=MAX_COUNT)]
    start_ns: _Nanoseconds
    end_ns: _Nanoseconds | None
    usual_ns: _Nanoseconds
    slow_ns: _Nanoseconds


def totals_fact(summary: Summary, sequence: int, process: str | None, trace_id: str) -> Fact:
    totals = payloads.Totals(
        summary.total,
        summary.benchmark_total,
        summary.final,
        valid_histograms(summary.histograms),
        trace_id,
        *_cached_largest(summary.largest or ""),
        _slowdown(summary.slowdown) if summary.slowdown else None,
        summary.mean_ns,
    )
    slot, version = payloads.totals_slot(process), sequence * 2 + summary.final
    return Fact("compile", summary.compile_id, slot, version, summary.compile_id, payloads.encode(totals))


def _largest(text: str) -> tuple[str, int]:
    """Return the largest launches as checked JSON, and the size of the very largest."""
    largest = from_json(text, list[LaunchSizes]) or []
    return msgspec.json.encode(largest).decode(), min(max((launch.size for launch in largest), default=0), MAX_COUNT)


_cached_largest = wire.Memo(_largest, len).__getitem__  # all ranks send the same, window after window


def _slowdown(text: str) -> Slowdown | None:
    sent = from_json(text, _SentSlowdown)
    if sent is None:
        return None
    return Slowdown(
        number=sent.number,
        start_us=sent.start_ns // 1000,
        end_us=sent.end_ns and sent.end_ns // 1000,
        usual_us=sent.usual_ns / 1000,
        slow_us=sent.slow_ns / 1000,
    )
