"""Replaces the IR in forwarded spans with links, and fits them to the limits of Tempo, the strictest backend."""

import threading
from collections import OrderedDict

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_collector.base import otlp_limits
from triton_trace_proto.names import compiles as names

VALUE_BYTES = 2048  # max_attribute_bytes
TRACE_BYTES = 5_000_000  # max_bytes_per_trace
REQUEST_BYTES = 2 << 20  # half of gRPC's 4 MiB, over which Tempo's parts pass spans to each other
_SPAN_BYTES = 256 << 10
# A root ends, and so arrives, last. Children leave room for it, and for the envelopes of small requests.
_CHILDREN_BYTES = TRACE_BYTES - 4 * _SPAN_BYTES
_REMEMBERED_TRACES = 50_000


class Fitter:
    def __init__(self) -> None:
        self._sent: OrderedDict[bytes, int] = OrderedDict()  # bytes, by trace
        self._lock = threading.Lock()

    def fit(self, request: ExportTraceServiceRequest, base_url: str) -> tuple[ExportTraceServiceRequest, int]:
        """Return a copy within the limits, and the number of spans left out because their trace grew too large."""
        fitted = ExportTraceServiceRequest()
        fitted.CopyFrom(request)
        for span in otlp_limits.spans_of(fitted.resource_spans):
            _replace_ir_with_link(span, base_url)
        otlp_limits.shrink(fitted.resource_spans, value_bytes=VALUE_BYTES, span_bytes=_SPAN_BYTES)
        left_out = 0
        with self._lock:
            for resource in fitted.resource_spans:
                for scope in resource.scope_spans:
                    envelope_bytes, seen = resource.resource.ByteSize() + scope.scope.ByteSize(), set()
                    unfit = []
                    for index, span in enumerate(scope.spans):
                        if self._reserve_in_trace(span, 0 if span.trace_id in seen else envelope_bytes):
                            seen.add(span.trace_id)
                        else:
                            unfit.append(index)
                    for index in reversed(unfit):
                        del scope.spans[index]
                    left_out += len(unfit)
        return fitted, left_out

    def _reserve_in_trace(self, span: Span, envelope_bytes: int) -> bool:
        total = self._sent.get(span.trace_id, 0) + span.ByteSize() + envelope_bytes + 4
        if total > (_CHILDREN_BYTES if span.parent_span_id else TRACE_BYTES - _SPAN_BYTES):
            return False
        self._sent[span.trace_id] = total
        self._sent.move_to_end(span.trace_id)
        if len(self._sent) > _REMEMBERED_TRACES:
            self._sent.popitem(last=False)
        return True


def _replace_ir_with_link(span: Span, base_url: str) -> None:
    keys = [attribute.key for attribute in span.attributes]
    if names.IR_DIGEST not in keys:
        return
    digest = span.attributes[keys.index(names.IR_DIGEST)].value.string_value
    # The job's own link names the address at which it reaches us, which a browser may not.
    for index in reversed(range(len(keys))):
        if keys[index] in (names.IR_TEXT, names.IR_URL):
            del span.attributes[index]
    span.attributes.add(key=names.IR_URL).value.string_value = f"{base_url}/ir/{digest}"
