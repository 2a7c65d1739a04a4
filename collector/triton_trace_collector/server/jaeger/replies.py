"""A trace as Jaeger's HTTP API spells it in JSON."""

from collections.abc import Sequence
from typing import Any

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from triton_trace_collector.server.jaeger.spans import Converter, Span

_converter = Converter(lambda tag: msgspec.Raw(msgspec.json.encode(tag)))


class _Reference(msgspec.Struct, gc=False):
    refType: str
    traceID: str
    spanID: str


class _Span(msgspec.Struct, gc=False):
    traceID: str
    spanID: str
    operationName: str
    references: list[_Reference]
    startTime: int
    duration: int
    tags: list[msgspec.Raw]
    logs: Sequence[dict[str, Any]]
    processID: str
    warnings: list[str] | None


def trace_id_text(trace_id: bytes) -> str:
    return trace_id.hex().removeprefix("0" * 16)


def trace_json(trace: TracesData) -> dict[str, Any]:
    spans = _converter.from_otlp(trace)
    processes = {process: f"p{place}" for place, process in enumerate(dict.fromkeys(s.process for s in spans), 1)}
    known, trace_id = {span.span_id for span in spans}, trace_id_text(spans[0].trace_id)
    return {
        "traceID": trace_id,
        "spans": [_span(span, trace_id, processes[span.process], known) for span in spans],
        "processes": {
            key: {"serviceName": process.service, "tags": process.tags} for process, key in processes.items()
        },
        "warnings": None,
    }


def _span(span: Span[msgspec.Raw], trace_id: str, process: str, known: set[bytes]) -> _Span:
    parent = span.parent_id
    references = [_Reference("CHILD_OF", trace_id, parent.hex())] if parent else []
    for linked_trace, linked_span in span.links:
        references.append(_Reference("FOLLOWS_FROM", trace_id_text(linked_trace), linked_span.hex()))
    return _Span(
        trace_id,
        span.span_id.hex(),
        span.name,
        references,
        span.start_ns // 1000,
        span.duration_ns // 1000,
        span.tags,
        [{"timestamp": log.time_ns // 1000, "fields": log.fields} for log in span.logs] if span.logs else (),
        process,
        [f"its parent span {parent.hex()} has not arrived"] if parent and parent not in known else None,
    )
