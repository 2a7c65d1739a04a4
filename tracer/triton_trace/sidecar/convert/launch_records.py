"""Packs the launch summaries of a window into launch records."""

from collections.abc import Iterable, Iterator

from triton_trace.journal import Span
from triton_trace_proto import ids, launch_record
from triton_trace_proto.launch_record import LaunchRecord, Summary
from triton_trace_proto.names import common, launches

_MAX_SUMMARIES = 500  # in one record, since a span cannot be sent in halves


def packed(spans: Iterable[Span]) -> list[Span]:
    """Return the spans of one process, with records in the place of its summaries."""
    others: list[Span] = []
    windows: dict[str, list[Span]] = {}
    for span in spans:
        is_summary = span.attributes.get(common.KIND) == common.KIND_LAUNCH_SUMMARY
        (windows.setdefault(span.trace_id, []) if is_summary else others).append(span)
    return others + [record for summaries in windows.values() for record in _records(summaries)]


def _records(summaries: list[Span]) -> Iterator[Span]:
    # Drafts end at different times. A kernel's draft is written again whenever it changes, so all hold at the last.
    last = max(summaries, key=lambda span: span.end_ns)
    sequence = last.attributes[launches.SEQUENCE]
    assert isinstance(sequence, int)
    ordered = sorted((Summary.of(span.attributes) for span in summaries), key=lambda summary: summary.compile_id)
    for at in range(0, len(ordered), _MAX_SUMMARIES):
        record = LaunchRecord(sequence, last.start_ns, last.end_ns, ordered[at : at + _MAX_SUMMARIES])
        yield last._replace(
            name="launches",
            span_id=ids.span_id(last.trace_id, common.KIND_LAUNCH_RECORD, at),
            attributes={common.KIND: common.KIND_LAUNCH_RECORD, launches.RECORD: launch_record.encode(record)},
            links=(),
        )
