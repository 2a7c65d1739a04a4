"""The gRPC server: OTLP, the attachment service, and Jaeger's storage services."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import unquote

import grpc

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TraceError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.server import listening
from triton_trace_collector.server.access import Access, bearer_token
from triton_trace_collector.server.jaeger import grpc as jaeger
from triton_trace_collector.server.services import ATTACHMENT_METHODS, EXPORT, Method, Services
from triton_trace_proto.otlp import peers

_log = logging.getLogger("triton_trace_collector")
_THREADS = 6  # a message is received only once its call has a thread, so this bounds their memory
_OPEN_CALLS = 2048
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.UNAVAILABLE,  # OTLP senders do not retry a plain RESOURCE_EXHAUSTED
    503: grpc.StatusCode.UNAVAILABLE,
}


def make_server(
    services: Services, access: Access, address: peers.Address, tls: listening.Tls | None
) -> tuple[grpc.Server, int]:
    """Return the server, not yet started, and the port that it has bound."""

    def answer(method: Method, body: bytes, context: grpc.ServicerContext) -> bytes:
        with services.body_quota.reserve(limits.BODY_MINIMUM_BYTES + len(body)):
            return services.answer(method, body)

    ours = [
        grpc.method_handlers_generic_handler(
            method.service, {method.name: grpc.unary_unary_rpc_method_handler(functools.partial(answer, method))}
        )
        for method in (EXPORT, *ATTACHMENT_METHODS)
    ]
    interceptor = _Interceptor(services.collector, access)
    server = grpc.server(
        ThreadPoolExecutor(_THREADS, "grpc"),
        handlers=[*ours, *jaeger.handlers(services.collector)],
        interceptors=[interceptor],
        maximum_concurrent_rpcs=_OPEN_CALLS,
        # With SO_REUSEPORT, a second collector would share a port that is in use, and take half of its calls.
        options=[("grpc.so_reuseport", 0), ("grpc.max_receive_message_length", limits.SPANS_BODY_BYTES)],
    )
    port = listening.listen_grpc(server, *address, tls)
    interceptor.address = (address[0], port)
    return server, port


class _Interceptor(grpc.ServerInterceptor):
    """Checks access, turns errors into status codes and reports timings, for every method of every service."""

    def __init__(self, collector: Collector, access: Access) -> None:
        self._collector = collector
        self._access = access
        self.address: peers.Address | None = None

    def intercept_service(
        self, continuation: Callable[[grpc.HandlerCallDetails], Any], details: grpc.HandlerCallDetails
    ) -> Any:
        handler = continuation(details)
        if handler is None:
            return None
        metadata = {key: value for key, value in details.invocation_metadata if isinstance(value, str)}
        # Jaeger 1 passes its caller's token on as `bearer.token`.
        token = bearer_token(metadata.get("authorization")) or metadata.get("bearer.token")
        try:
            self._access.check_token(details.method, token)
        except TraceError as error:
            # As a streaming handler, it answers without receiving the message.
            return grpc.stream_stream_rpc_method_handler(functools.partial(self._refuse, details.method, error))

        def unary(request: Any, context: grpc.ServicerContext) -> Any:
            with self._handling_call(details.method, context):
                self._check_owner(context)
                return handler.unary_unary(request, context)

        def streaming(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
            with self._handling_call(details.method, context):
                self._check_owner(context)
                yield from handler.unary_stream(request, context)

        if handler.response_streaming:
            return grpc.unary_stream_rpc_method_handler(
                streaming, handler.request_deserializer, handler.response_serializer
            )
        return grpc.unary_unary_rpc_method_handler(unary, handler.request_deserializer, handler.response_serializer)

    def _check_owner(self, context: grpc.ServicerContext) -> None:
        if self._access.owner is not None:
            # gRPC names the peer only to a handler: as `ipv4:127.0.0.1:port`, or percent-encoded as `ipv6:[::1]:port`.
            host, _, port = unquote(context.peer()).partition(":")[2].rpartition(":")
            client = (host.strip("[]"), int(port)) if port.isdecimal() else None
            self._access.check_owner(self._access.user_of(client, self.address))

    def _refuse(self, method: str, error: TraceError, requests: Any, context: grpc.ServicerContext) -> Any:
        with self._handling_call(method, context):
            raise error

    @contextlib.contextmanager
    def _handling_call(self, method: str, context: Any) -> Iterator[None]:
        began, status = time.perf_counter(), 200  # observers take the matching HTTP status
        try:
            yield
        except TraceError as error:
            status = error.status
            context.abort(_CODES.get(status, grpc.StatusCode.INTERNAL), str(error))
        except Exception as error:
            status = 500
            _log.exception("%s failed", method)
            context.abort(grpc.StatusCode.INTERNAL, f"the collector failed with {type(error).__name__}")
        finally:
            for observer in self._collector.observers:
                observer.request_answered("grpc", method, status, time.perf_counter() - began)
