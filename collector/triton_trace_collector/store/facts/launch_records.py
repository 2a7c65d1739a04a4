"""Stores launch records so that they are rolled up with age, without a deletion or a background task.

A record's totals and histograms are cumulative, so a later record of the same kernels covers an earlier one. Each
takes one of a few slots, and replaces the older record there. Every second record competes for the first 8 slots,
every fourth for the next 8, and so on: the latest 16 all stay, and the further back, the fewer. What stays depends
only on which records arrived, not on their order.

A trace's chunk holds a stub in the place of its record, by which searches and retention find it.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import zstandard
from msgspec.structs import replace
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_collector.store.facts.launch_times import READINGS, Readings, valid_histograms
from triton_trace_collector.store.records import Fact
from triton_trace_proto import ids, launch_record
from triton_trace_proto.launch_record import LaunchRecord, Summary

STUB_KEY = "triton.launch.stored_under"  # a stub's only attribute: the subject of its record's fact
_SLOTS_PER_LEVEL = 8


class Window(NamedTuple):
    """One compile's part of a stored record. If it is `rolled_up`, it also covers the records that this replaced."""

    trace_id: str
    process: str
    record: LaunchRecord  # with one summary
    rolled_up: bool


def fact_of(process: str, trace_id: str, record: LaunchRecord, text: str) -> Fact:
    number = record.sequence + 1
    level = (number & -number).bit_length()
    kernels = ids.derived_trace_id("".join(summary.compile_id for summary in record.summaries))[:16]
    slot = f"{kernels}/{level}/{(number >> level) % _SLOTS_PER_LEVEL}"
    return Fact("launches", process, slot, number, trace_id, zstandard.compress(text.encode(), 3))


def record_in(fact: Fact) -> LaunchRecord:
    record = launch_record.decode(zstandard.decompress(fact.data))
    assert record is not None  # it was checked when it came
    return record


def stub_of(encoded_span: bytes, process: str) -> bytes:
    stub = Span.FromString(encoded_span)
    del stub.attributes[:]
    stub.attributes.add(key=STUB_KEY).value.string_value = process
    return stub.SerializeToString()


def windows(facts: Iterable[Fact], compile_id: str, compiled_ns: int) -> Iterator[Window]:
    """Yield a compile's windows from its processes' records. Their counts add up to the processes' totals."""
    latest: dict[str, LaunchRecord] = {}
    for fact in sorted(facts, key=lambda fact: (fact.version, fact.subject, fact.slot)):
        record = record_in(fact)
        summary = next((each for each in record.summaries if each.compile_id == compile_id), None)
        if summary is None:
            continue
        previous = latest.get(fact.subject)
        latest[fact.subject] = record = replace(record, summaries=[summary])
        earlier = previous.summaries[0] if previous else None
        if rolled_up := summary.total - (earlier.total if earlier else 0) > summary.count:
            start_ns = min(previous.end_ns if previous else compiled_ns, record.start_ns)
            record = replace(record, start_ns=start_ns, summaries=[_since(earlier, summary)])
        yield Window(fact.trace_id, fact.subject, record, rolled_up)


def _since(earlier: Summary | None, summary: Summary) -> Summary:
    """Return the summary with the count and the median of all launches since the earlier one."""
    count = summary.total - (earlier.total if earlier else 0)
    before, after = valid_histograms(earlier.histograms if earlier else {}), valid_histograms(summary.histograms)
    for reading in READINGS:
        if added := _counts(after.get(reading, [])) - _counts(before.get(reading, [])):
            median_us = Readings(reading, [n for pair in added.items() for n in pair]).percentile_us(0.5)
            return replace(summary, count=count, reading=reading, median_ns=min(round(median_us * 1000), 1 << 44))
    return replace(summary, count=count, reading=None, median_ns=None)


def _counts(pairs: list[int]) -> Counter[int]:
    return Counter(dict(zip(pairs[::2], pairs[1::2], strict=True)))
