"""OTLP's JSON encoding. It is protobuf's, except that ids are hex, which protobuf would misread as base64."""

import base64
from collections.abc import Iterator
from typing import Any

import msgspec
from google.protobuf import json_format
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TooLargeError, TraceError

_ID_FIELDS = ("traceId", "spanId", "parentSpanId", "trace_id", "span_id", "parent_span_id")
_MAX_CAUSE = 300


def parse(body: bytes) -> ExportTraceServiceRequest:
    if body.count(b"{") + body.count(b"[") > limits.OBJECTS_PER_REQUEST:
        raise TooLargeError(
            f"a JSON body may hold {limits.OBJECTS_PER_REQUEST:,} objects and arrays: send less at a time"
        )
    try:
        document = msgspec.json.decode(body, type=dict[str, Any])
        for group in _children(document, "resourceSpans", "resource_spans"):
            for scope in _children(group, "scopeSpans", "scope_spans"):
                for span in _children(scope, "spans"):
                    for holder in (span, *_children(span, "links")):
                        _recode_ids(holder)
        return json_format.ParseDict(
            document, ExportTraceServiceRequest(), ignore_unknown_fields=True, max_recursion_depth=limits.JSON_NESTING
        )
    except RecursionError:
        cause = f"it nests deeper than {limits.JSON_NESTING} levels"
    # ParseDict lets the errors of Python's own conversions through for some values of the wrong type.
    except (msgspec.DecodeError, json_format.ParseError, ValueError, TypeError, OverflowError, AttributeError) as error:
        cause = " ".join(str(error).split())
        if "too deep" in cause:
            cause = f"it nests deeper than {limits.JSON_NESTING} levels"
    raise TraceError(f"the body is not OTLP JSON: {cause[:_MAX_CAUSE]}")


def _children(parent: dict[str, Any], *keys: str) -> Iterator[dict[str, Any]]:
    """Yield the objects in the arrays under any of these keys."""
    for key in keys:
        children = parent.get(key)
        if children is None:
            continue
        if not isinstance(children, list) or not all(isinstance(child, dict) for child in children):
            raise ValueError(f"{key} must be an array of objects")
        yield from children


def _recode_ids(holder: dict[str, Any]) -> None:
    for field in _ID_FIELDS:
        if (value := holder.get(field)) is not None:
            try:
                holder[field] = base64.b64encode(bytes.fromhex(value)).decode()
            except (ValueError, TypeError):
                raise ValueError(f"{field} must be hex, not {value!r:.60}") from None
