"""OTLP and the attachment service over HTTP."""

import functools

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from triton_trace_collector.base import limits, paths
from triton_trace_collector.server import services
from triton_trace_collector.server.bodies import ENCODINGS, UnsupportedError, read_body
from triton_trace_collector.server.replies import media_type
from triton_trace_collector.server.threads import Threads

_JSON = "application/json"
# Threads of their own, so that writes and reads cannot starve each other. ClickHouse batches across them.
_THREADS = 16
_OFFER = {"accept-encoding": ", ".join(ENCODINGS)}  # a sidecar sends gzip until it has seen this


def routes(served: services.Services) -> list[Route]:
    threads = Threads(_THREADS)

    def route(path: str, method: services.Method, accepted: tuple[str, ...]) -> Route:
        async def endpoint(request: Request) -> Response:
            # No web page can send these types to another site, so none can write to a collector without a token.
            sent_as = media_type(request)
            if sent_as not in accepted:
                raise UnsupportedError(f"the content type must be {' or '.join(accepted)}, not {sent_as[:60]!r}")
            answer = served.export_json if sent_as == _JSON else functools.partial(served.answer, method)
            with served.bodies.holding(limits.BODY_MINIMUM_BYTES) as add:
                body = await read_body(request, method.max_bytes, add)
                reply = await threads.run(answer, body)
                return Response(reply, headers=_OFFER, media_type=sent_as)

        return Route(path, endpoint, methods=["POST"])

    return [
        route(paths.SPANS, services.EXPORT, (paths.PROTOBUF, _JSON)),
        *(route(f"/{one.service}/{one.name}", one, (paths.PROTOBUF,)) for one in services.ATTACHMENT_METHODS),
    ]
