"""A launch record: the summaries of one window of one process, in a single span.

The sidecar packs the job's `launch_summary` spans into records, and our collector stores those. Everyone else gets
the summaries back from `unpacked`, with the ids and attributes that the job gave them.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, Status

from triton_trace_proto import ids
from triton_trace_proto.names import common, launches

HEADER = "triton-trace-launch-records"  # in the HTTP answers of a collector that reads them
_Count = Annotated[int, msgspec.Meta(ge=0, le=1 << 44)]
_Time = Annotated[int, msgspec.Meta(ge=0, le=(1 << 63) - 1)]


class Summary(msgspec.Struct, array_like=True, gc=False):
    """A `launch_summary` span's attributes. Records are stored, so add fields only at the end, with a default."""

    compile_id: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]
    kernel: str
    count: _Count
    total: _Count
    graph_total: _Count
    benchmark_total: _Count
    final: bool
    histograms: dict[str, list[_Count]]  # by reading
    reading: str | None
    median_ns: _Count | None
    largest: str | None
    slowdown: str | None
    mean_ns: _Count | None = None

    @classmethod
    def of(cls, attributes: Mapping[str, Any]) -> "Summary":
        prefix = launches.HISTOGRAM_PREFIX
        histograms = {key.removeprefix(prefix): pairs for key, pairs in attributes.items() if key.startswith(prefix)}
        return cls(histograms=histograms, **{field: attributes.get(key) for field, key in KEYS.items()})  # type: ignore[arg-type]

    def attributes(self) -> dict[str, Any]:
        known = {key: value for field, key in KEYS.items() if (value := getattr(self, field)) is not None}
        return known | {launches.HISTOGRAM_PREFIX + reading: pairs for reading, pairs in self.histograms.items()}


KEYS = {
    "compile_id": common.COMPILE_ID,
    "kernel": common.KERNEL_NAME,
    "count": launches.COUNT,
    "total": launches.TOTAL,
    "graph_total": launches.GRAPH_TOTAL,
    "benchmark_total": launches.BENCHMARK_TOTAL,
    "final": launches.FINAL,
    "reading": launches.READING,
    "median_ns": launches.WINDOW_MEDIAN_NS,
    "largest": launches.LARGEST,
    "slowdown": launches.SLOWDOWN,
    "mean_ns": launches.MEAN_NS,
}


class LaunchRecord(msgspec.Struct, array_like=True, gc=False):
    sequence: _Count
    start_ns: _Time
    end_ns: _Time
    summaries: list[Summary]

    def spans(self, trace_id: str) -> list[Span]:
        """Return the `launch_summary` spans that the record stands for."""
        shared: dict[str, Any] = {common.KIND: common.KIND_LAUNCH_SUMMARY, launches.SEQUENCE: self.sequence}
        root = bytes.fromhex(ids.span_id(trace_id))
        return [
            Span(
                name=span_name(each.kernel),
                trace_id=bytes.fromhex(trace_id),
                span_id=bytes.fromhex(ids.span_id(trace_id, each.compile_id)),
                parent_span_id=root,
                kind=Span.SPAN_KIND_INTERNAL,
                start_time_unix_nano=self.start_ns,
                end_time_unix_nano=self.end_ns,
                attributes=[KeyValue(key=k, value=_any_value(v)) for k, v in (shared | each.attributes()).items()],
                status=Status(),
                links=[
                    Span.Link(
                        trace_id=bytes.fromhex(each.compile_id), span_id=bytes.fromhex(ids.span_id(each.compile_id))
                    )
                ],
            )
            for each in self.summaries
        ]


_decode = msgspec.json.Decoder(LaunchRecord).decode


def span_name(kernel: str) -> str:
    return f"launches {kernel}"


def encode(record: LaunchRecord) -> str:
    return msgspec.json.encode(record).decode()


def decode(text: str | bytes) -> LaunchRecord | None:
    """Parse a record. Return None if it is malformed."""
    try:
        return _decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None


def unpacked(request: ExportTraceServiceRequest) -> ExportTraceServiceRequest:
    """Return a copy of the request with summaries in the place of records, or the request itself if it has none."""
    encoded = request.SerializeToString()
    if launches.RECORD.encode() not in encoded:
        return request
    copy = ExportTraceServiceRequest.FromString(encoded)
    for group in copy.resource_spans:
        for scope in group.scope_spans:
            replaced = ScopeSpans(spans=[each for span in scope.spans for each in _unpack(span)])
            del scope.spans[:]
            scope.spans.extend(replaced.spans)
    return copy


def _unpack(span: Span) -> list[Span]:
    text = next((pair.value.string_value for pair in span.attributes if pair.key == launches.RECORD), None)
    record = decode(text) if text else None
    return record.spans(span.trace_id.hex()) if record else [span]


def _any_value(value: str | int | list[int]) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=[AnyValue(int_value=each) for each in value]))
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value)
