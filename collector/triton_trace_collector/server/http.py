"""The HTTP application. Every request passes one gate, so that no route can forget access, limits or errors."""

import asyncio
import logging
import time
from collections.abc import Sequence

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from triton_trace_collector.base import limits, paths
from triton_trace_collector.errors import NotFoundError, TraceError, UnavailableError
from triton_trace_collector.server import read_routes, rpc_routes, sign_in
from triton_trace_collector.server.access import WRITES, Access, UnauthenticatedError, bearer
from triton_trace_collector.server.admission import RETRY_AFTER_SECONDS, Admission
from triton_trace_collector.server.jaeger import http as jaeger
from triton_trace_collector.server.replies import error_reply
from triton_trace_collector.server.sending import StalledReaderError, charging, send_body
from triton_trace_collector.server.services import Services
from triton_trace_collector.server.viewer import routes as viewer

_log = logging.getLogger("triton_trace_collector")
_NOT_READS = WRITES | {paths.HEALTH, viewer.SIGN_IN_PATH}  # a caller without a token must hold no reader's place


class Application:
    def __init__(self, served: Services, access: Access, more: Sequence[Route] = ()) -> None:
        self._collector = collector = served.collector
        self._access = access
        self._reads = Admission(limits.OPEN_READS)
        self._replies = Admission(limits.REPLIES_BYTES)
        self.routes = [
            *rpc_routes.routes(served),
            *read_routes.routes(collector, served.bodies),
            *jaeger.routes(collector),
            *viewer.routes(),
            sign_in.route(access, collector.public_url),
            *more,
        ]
        self._patterns: dict[object, str] = {route.endpoint: route.path for route in self.routes}
        self._router = Router(self.routes, redirect_slashes=False, default=_no_route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 0
        request = Request(scope)
        scope["app"] = self  # with this, Starlette raises for a wrong method and leaves the answer to us

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] != "http.response.start":
                await send_body(message, send)
                return
            status = message["status"]
            if not any(name == b"x-content-type-options" for name, _ in message["headers"]):
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            if status in (429, 503):
                message["headers"] = [*message["headers"], (b"retry-after", b"%d" % RETRY_AFTER_SECONDS)]
            await send(message)

        try:
            self._check(request)
            if scope["path"] in _NOT_READS:
                await self._router(scope, receive, sending)
            else:
                with self._reads.holding(1), self._replies.holding(0) as charge:
                    await self._router(scope, receive, charging(sending, charge))
        except StalledReaderError:
            pass  # uvicorn closes a connection whose reply is left unfinished
        except (Exception, asyncio.CancelledError) as error:
            if status:
                raise
            await _failure(request, error)(scope, receive, sending)
        route = self._patterns.get(scope.get("endpoint"), "other")
        for observer in self._collector.observers:
            observer.request_answered("http", route, str(status), time.perf_counter() - began)

    def _check(self, request: Request) -> None:
        path, access = request.scope["path"], self._access
        if path == paths.HEALTH:
            return
        access.check_host(request.headers.get("host", ""))
        if len(request.scope["query_string"]) > limits.QUERY_STRING_BYTES:
            raise HTTPException(414, f"the query string is longer than {limits.QUERY_STRING_BYTES >> 10} KiB")
        request.state.user = user = access.user_of(request.scope.get("client"), request.scope.get("server"))
        access.check_owner(user)
        if access.token is not None and path != viewer.SIGN_IN_PATH and not path.startswith(viewer.ASSETS_PREFIX):
            token, cookie = bearer(request.headers.get("authorization")), request.cookies.get(access.cookie_name)
            access.check_token(path, token, cookie, user)


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    raise NotFoundError(f"this collector has nothing at {scope['path'][:100]!r}")


def _failure(request: Request, error: BaseException) -> Response:
    if isinstance(error, asyncio.CancelledError):  # uvicorn would answer 500, on which an OTLP sender drops its spans
        return error_reply(request, UnavailableError("the collector is stopping: try again"))
    if isinstance(error, UnauthenticatedError) and request.method == "GET" and viewer.wants_page(request):
        path, query = request.scope["raw_path"].decode("latin-1"), request.scope["query_string"].decode("latin-1")
        return viewer.sign_in_page(request, f"{path}?{query}" if query else path)
    if isinstance(error, TraceError):
        return error_reply(request, error)
    if isinstance(error, HTTPException):
        shown = TraceError(error.detail)
        shown.status = error.status_code
        response = error_reply(request, shown)
        response.headers.update(error.headers or {})
        return response
    _log.exception("%s %r failed", request.method, request.scope["path"])
    shown = TraceError(f"the collector failed with {type(error).__name__}; its log has the traceback")
    shown.status = 500
    return error_reply(request, shown)
