"""jaeger.storage.v1, through which Jaeger 1.x reads."""

import functools
from collections.abc import Iterable, Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.server.jaeger import catalog, storage
from triton_trace_collector.server.jaeger.spans import Converter, Span, Tag
from triton_trace_proto.jaeger import model_pb2 as model
from triton_trace_proto.jaeger import storage_v1_pb2 as v1

_converter = Converter(lambda tag: model.Span(tags=_key_values([tag])).SerializeToString())


class StorageV1(storage.Storage):
    def GetServices(self, request: v1.GetServicesRequest) -> v1.GetServicesResponse:
        return v1.GetServicesResponse(services=catalog.services(self._collector.view))

    def GetOperations(self, request: v1.GetOperationsRequest) -> v1.GetOperationsResponse:
        found = catalog.operations(self._collector.view, request.service, request.span_kind)
        return v1.GetOperationsResponse(operations=[v1.Operation(name=name, span_kind=kind) for name, kind in found])

    def GetTrace(self, request: v1.GetTraceRequest) -> Iterator[v1.SpansResponseChunk]:
        trace = self._get(request.trace_id)
        if trace is None:
            raise NotFoundError(catalog.NOT_FOUND)
        yield from _chunks(trace)

    def FindTraces(self, request: v1.FindTracesRequest) -> Iterator[v1.SpansResponseChunk]:
        for trace in self._find(request.query):
            yield from _chunks(trace)

    def FindTraceIDs(self, request: v1.FindTraceIDsRequest) -> v1.FindTraceIDsResponse:
        return v1.FindTraceIDsResponse(trace_ids=map(storage.trace_id_of, self._find(request.query)))

    def GetDependencies(self, request: v1.GetDependenciesRequest) -> v1.GetDependenciesResponse:
        return v1.GetDependenciesResponse()

    def Capabilities(self, request: v1.CapabilitiesRequest) -> v1.CapabilitiesResponse:
        return v1.CapabilitiesResponse()

    def _find(self, query: v1.TraceQueryParameters) -> list[TracesData]:
        return self._search(query, dict(query.tags), query.num_traces)


def span_messages(trace: TracesData) -> Iterator[model.Span]:
    process_of = functools.cache(lambda one: model.Process(service_name=one.service, tags=_key_values(one.tags)))
    return (_span_message(span, process_of(span.process)) for span in _converter.from_otlp(trace))


def _span_message(span: Span[bytes], process: model.Process) -> model.Span:
    message = model.Span(trace_id=span.trace_id, span_id=span.span_id, operation_name=span.name, process=process)
    message.MergeFromString(b"".join(span.tags))
    message.start_time.FromNanoseconds(span.start_ns)
    # Go holds a duration in a signed 64-bit number, and refuses the whole reply for one that does not fit.
    message.duration.FromNanoseconds(min(span.duration_ns, 2**63 - 1))
    if span.parent_id:
        message.references.add(trace_id=span.trace_id, span_id=span.parent_id, ref_type=model.CHILD_OF)
    for trace_id, span_id in span.links:
        message.references.add(trace_id=trace_id, span_id=span_id, ref_type=model.FOLLOWS_FROM)
    for log in span.logs:
        message.logs.add(fields=_key_values(log.fields)).timestamp.FromNanoseconds(log.time_ns)
    return message


def _chunks(trace: TracesData) -> Iterator[v1.SpansResponseChunk]:
    chunk, size = v1.SpansResponseChunk(), 0
    for span in span_messages(storage.within_message_limit(trace)):
        span_bytes = span.ByteSize()
        if size and size + span_bytes > storage.CHUNK_BYTES:
            yield chunk
            chunk, size = v1.SpansResponseChunk(), 0
        chunk.spans.append(span)
        size += span_bytes
    yield chunk


def _key_values(tags: Iterable[Tag]) -> Iterator[model.KeyValue]:
    for tag in tags:
        match tag.type:
            case "string":
                yield model.KeyValue(key=tag.key, v_str=tag.value)
            case "bool":
                yield model.KeyValue(key=tag.key, v_type=model.BOOL, v_bool=tag.value)
            case "int64":
                yield model.KeyValue(key=tag.key, v_type=model.INT64, v_int64=int(tag.value))
            case "float64":
                yield model.KeyValue(key=tag.key, v_type=model.FLOAT64, v_float64=tag.value)
            case "binary":
                yield model.KeyValue(key=tag.key, v_type=model.BINARY, v_binary=tag.value)
