"""A trace as Jaeger's HTTP API spells it in JSON."""

from collections.abc import Sequence
from typing import Any

from triton_trace_collector.jaeger.spans import Process, Span


def trace_id_text(trace_id: bytes) -> str:
    return trace_id.hex() if any(trace_id[:8]) else trace_id[8:].hex()


def trace_json(spans: Sequence[Span]) -> dict[str, Any]:
    processes: dict[Process, str] = {}
    known = {span.span_id for span in spans}
    rows = [_span(span, processes.setdefault(span.process, f"p{len(processes) + 1}"), known) for span in spans]
    return {
        "traceID": trace_id_text(spans[0].trace_id),
        "spans": rows,
        "processes": {
            key: {"serviceName": process.service, "tags": process.tags} for process, key in processes.items()
        },
        "warnings": None,
    }


def _span(span: Span, process: str, known: set[bytes]) -> dict[str, Any]:
    absent = [ref.span_id.hex() for ref in span.references if ref.is_parent and ref.span_id not in known]
    return {
        "traceID": trace_id_text(span.trace_id),
        "spanID": span.span_id.hex(),
        "operationName": span.name,
        "references": [
            {
                "refType": "CHILD_OF" if reference.is_parent else "FOLLOWS_FROM",
                "traceID": trace_id_text(reference.trace_id),
                "spanID": reference.span_id.hex(),
            }
            for reference in span.references
        ],
        "startTime": span.start_ns // 1000,
        "duration": span.duration_ns // 1000,
        "tags": span.tags,
        "logs": [{"timestamp": log.time_ns // 1000, "fields": log.fields} for log in span.logs],
        "processID": process,
        "warnings": [f"its parent span {parent} has not arrived" for parent in absent] or None,
    }
