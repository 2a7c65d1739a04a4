"""OTLP and the attachment service over HTTP."""

import functools

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from triton_trace_collector.base import limits, paths
from triton_trace_collector.server.concurrency import ThreadPool
from triton_trace_collector.server.http.bodies import ENCODINGS, UnsupportedMediaError, read_body
from triton_trace_collector.server.http.replies import JSON, media_type
from triton_trace_collector.server.services import ATTACHMENT_METHODS, EXPORT, Method, Services
from triton_trace_proto import launch_record

# Threads of their own, so that writes and reads cannot starve each other. ClickHouse batches across them.
_THREADS = 16
# Until a sidecar has seen these, it sends gzip, and a span for each launch summary.
_ACCEPTED = {"accept-encoding": ", ".join(ENCODINGS), launch_record.HEADER: "1"}


def routes(services: Services) -> list[Route]:
    threads = ThreadPool(_THREADS)

    def route(path: str, method: Method, accepted: tuple[str, ...]) -> Route:
        async def endpoint(request: Request) -> Response:
            # No web page can send these types to another site, so none can write to a collector without a token.
            sent_as = media_type(request)
            if sent_as not in accepted:
                raise UnsupportedMediaError(f"the content type must be {' or '.join(accepted)}, not {sent_as[:60]!r}")
            answer = services.export_json if sent_as == JSON else functools.partial(services.answer, method)
            with services.body_quota.reserve(limits.BODY_MINIMUM_BYTES) as reserve:
                body = await read_body(request, method.max_bytes, reserve)
                reply = await threads.run(answer, body)
                return Response(reply, headers=_ACCEPTED, media_type=sent_as)

        return Route(path, endpoint, methods=["POST"])

    return [
        route(paths.SPANS, EXPORT, (paths.PROTOBUF, JSON)),
        *(route(f"/{one.service}/{one.name}", one, (paths.PROTOBUF,)) for one in ATTACHMENT_METHODS),
    ]
