"""jaeger.storage.v2, through which Jaeger 2.6 and later reads."""

from collections.abc import Iterator

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from triton_trace_collector.base import otlp_limits
from triton_trace_collector.base.attributes import tag_value
from triton_trace_collector.server.jaeger import catalog, storage
from triton_trace_proto.jaeger import storage_v2_pb2 as v2


class StorageV2(storage.Storage):
    def GetServices(self, request: v2.GetServicesRequest) -> v2.GetServicesResponse:
        return v2.GetServicesResponse(services=catalog.services(self._collector.view))

    def GetOperations(self, request: v2.GetOperationsRequest) -> v2.GetOperationsResponse:
        found = catalog.operations(self._collector.view, request.service, request.span_kind)
        return v2.GetOperationsResponse(operations=[v2.Operation(name=name, span_kind=kind) for name, kind in found])

    def GetTraces(self, request: v2.GetTracesRequest) -> Iterator[TracesData]:
        for trace_id in dict.fromkeys(wanted.trace_id for wanted in request.query):
            if trace := self._get(trace_id):
                yield from _chunks(trace)

    def FindTraces(self, request: v2.FindTracesRequest) -> Iterator[TracesData]:
        for trace in self._find(request.query):
            yield from _chunks(trace)

    def FindTraceIDs(self, request: v2.FindTraceIDsRequest) -> v2.FindTraceIDsResponse:
        found = map(storage.trace_id_of, self._find(request.query))
        return v2.FindTraceIDsResponse(trace_ids=[v2.FoundTraceID(trace_id=trace_id) for trace_id in found])

    def GetDependencies(self, request: v2.GetDependenciesRequest) -> v2.GetDependenciesResponse:
        return v2.GetDependenciesResponse()

    def _find(self, query: v2.TraceQueryParameters) -> list[TracesData]:
        values = {attribute.key: tag_value(attribute.value) for attribute in query.attributes}
        tags = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in values.items()}
        return self._search(query, tags, query.search_depth)


def _chunks(trace: TracesData) -> Iterator[TracesData]:
    for part in otlp_limits.split(storage.within_message_limit(trace).resource_spans, storage.CHUNK_BYTES):
        yield TracesData(resource_spans=part)
