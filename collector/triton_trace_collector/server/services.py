"""The OTLP trace service and the attachment service, which HTTP and gRPC serve alike."""

from collections.abc import Callable, Sized
from dataclasses import dataclass
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace_collector.base import limits, paths
from triton_trace_collector.errors import TooLargeError, TraceError
from triton_trace_collector.ingest import otlp_json
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.queries import records
from triton_trace_collector.server import memory_estimate
from triton_trace_collector.server.concurrency import Quota, WeightedSemaphore
from triton_trace_proto.v1 import attachments_pb2 as wire

_DEFAULT_LEASE_SECONDS = 300
_MAX_LEASE_SECONDS = 86400
_DEFAULT_PENDING = 100


@dataclass(frozen=True)
class Method:
    """An RPC method: its name, its type of request, and the function that answers it."""

    service: str
    name: str
    request: type[Message]
    run: Callable[[Collector, Any], Message]
    max_bytes: int = limits.SPANS_BODY_BYTES

    def parse(self, body: bytes) -> Message:
        try:
            return self.request.FromString(body)
        except DecodeError:
            name = self.request.__name__
            raise TraceError(f"the body is not a protobuf {name}, or it nests deeper than 100 levels") from None


class Services:
    """Answers encoded requests for both the HTTP and the gRPC server, within one shared limit on memory."""

    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.body_quota = Quota(limits.BODIES_BYTES)
        self._memory = WeightedSemaphore(limits.WORKING_BYTES)

    def answer(self, method: Method, body: bytes) -> bytes:
        with self._memory.acquire(memory_estimate.of_protobuf(method.request, body)):
            return method.run(self.collector, method.parse(body)).SerializeToString()

    def export_json(self, body: bytes) -> bytes:
        with self._memory.acquire(len(body) * memory_estimate.PER_JSON_BYTE):
            return json_format.MessageToJson(_export(self.collector, otlp_json.parse(body)), indent=None).encode()


def _export(collector: Collector, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
    """Store the spans of a request, unless it has too many spans or repeats too much of its resources."""
    count = repeated_bytes = 0
    for group in request.resource_spans:
        if len(group.scope_spans) > 1:
            repeated_bytes += group.resource.ByteSize() * (len(group.scope_spans) - 1)
            if repeated_bytes > limits.SPANS_BODY_BYTES:
                raise TooLargeError(
                    f"a resource is stored with each of its scopes, and these would take over "
                    f"{limits.SPANS_BODY_BYTES >> 20} MiB: send fewer scopes at a time"
                )
        # A group without spans takes as long as a span.
        for scope in group.scope_spans or [None]:
            count += len(scope.spans if scope else ()) or 1
            if count > limits.SPANS_PER_REQUEST:
                raise TooLargeError(f"a request may hold {limits.SPANS_PER_REQUEST:,} spans: send fewer at a time")
    return collector.export(request)


def _find_missing(collector: Collector, request: wire.FindMissingRequest) -> wire.FindMissingResponse:
    _check_count(request.digests, "digests")
    return wire.FindMissingResponse(digests=collector.attachments.missing(request.digests))


def _put(collector: Collector, request: wire.PutRequest) -> wire.PutResponse:
    _check_count(request.attachments, "attachments")
    return collector.put(request.attachments)


def _get(collector: Collector, request: wire.GetRequest) -> wire.GetResponse:
    return wire.GetResponse(content=collector.attachments.read(request.digest))


def _claim(collector: Collector, request: wire.ClaimRecipeRequest) -> wire.ClaimRecipeResponse:
    _check_count(request.recipe_ids, "recipes")
    if not request.worker:
        raise TraceError("a claim must name its worker")
    seconds = min(request.lease_seconds or _DEFAULT_LEASE_SECONDS, _MAX_LEASE_SECONDS)
    return collector.claim(request.recipe_ids, request.worker, seconds, request.queued_us)


def _list_pending(collector: Collector, request: wire.ListPendingRecipesRequest) -> wire.ListPendingRecipesResponse:
    pending = records.pending_recipes(collector.reader, request.limit or _DEFAULT_PENDING, request.triton_build or None)
    return wire.ListPendingRecipesResponse(recipes=[wire.PendingRecipe(**msgspec.structs.asdict(p)) for p in pending])


def _check_count(items: Sized, what: str) -> None:
    if len(items) > limits.DIGESTS_PER_REQUEST:
        raise TooLargeError(f"a request may hold {limits.DIGESTS_PER_REQUEST:,} {what}, and this has {len(items):,}")


EXPORT = Method(paths.TRACE_SERVICE, "Export", ExportTraceServiceRequest, _export)
ATTACHMENT_METHODS = [
    Method(paths.ATTACHMENT_SERVICE, "FindMissing", wire.FindMissingRequest, _find_missing),
    Method(paths.ATTACHMENT_SERVICE, "Put", wire.PutRequest, _put, limits.ATTACHMENTS_BODY_BYTES),
    Method(paths.ATTACHMENT_SERVICE, "Get", wire.GetRequest, _get),
    Method(paths.ATTACHMENT_SERVICE, "ClaimRecipe", wire.ClaimRecipeRequest, _claim),
    Method(paths.ATTACHMENT_SERVICE, "ListPendingRecipes", wire.ListPendingRecipesRequest, _list_pending),
]
