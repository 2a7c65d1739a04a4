"""What the two versions of Jaeger's storage API have in common."""

from google.protobuf.timestamp_pb2 import Timestamp
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from triton_trace_collector.base import otlp_limits
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.server.jaeger.parameters import DEFAULT_LIMIT
from triton_trace_collector.store.reading.search import TraceSearch
from triton_trace_proto.jaeger import storage_v1_pb2 as v1
from triton_trace_proto.jaeger import storage_v2_pb2 as v2

# Jaeger takes gRPC messages of up to 4 MiB, and fails the whole trace or search on a larger one.
CHUNK_BYTES = 1 << 20


class Storage:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector

    def _get(self, trace_id: bytes) -> TracesData | None:
        return self._collector.view.get(trace_id.hex().rjust(32, "0"), self._collector.base_url())

    def _search(
        self, query: v1.TraceQueryParameters | v2.TraceQueryParameters, tags: dict[str, str], limit: int
    ) -> list[TracesData]:
        search = TraceSearch(
            service=query.service_name or None,
            operation=query.operation_name or None,
            tags=tags,
            since_us=_time_us_if_set(query.start_time_min),
            until_us=_time_us_if_set(query.start_time_max),
            min_duration_us=query.duration_min.ToMicroseconds() or None,
            max_duration_us=query.duration_max.ToMicroseconds() or None,
            limit=limit if limit > 0 else DEFAULT_LIMIT,
        )
        return self._collector.view.search(search, self._collector.base_url())


def trace_id_of(trace: TracesData) -> bytes:
    return next(otlp_limits.spans_of(trace.resource_spans)).trace_id


def within_message_limit(trace: TracesData) -> TracesData:
    otlp_limits.shrink(trace.resource_spans, value_bytes=CHUNK_BYTES // 2, span_bytes=CHUNK_BYTES)
    return trace


def _time_us_if_set(time: Timestamp) -> int | None:
    return time.seconds * 10**6 + time.nanos // 1000 if time.seconds > 0 else None
