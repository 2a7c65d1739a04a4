"""The HTTP application. It checks access, applies limits and reports errors for every route."""

import asyncio
import logging
import time
from collections.abc import Sequence

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router
from starlette.types import Message, Receive, Scope, Send

from triton_trace_collector.base import limits, paths
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.server.access import WRITE_PATHS, Access, UnauthenticatedError, bearer_token
from triton_trace_collector.server.concurrency import RETRY_AFTER_SECONDS, Quota
from triton_trace_collector.server.http import read_routes, rpc_routes, sign_in
from triton_trace_collector.server.http.replies import StalledReaderError, error_reply, send_body, with_quota
from triton_trace_collector.server.jaeger import http as jaeger
from triton_trace_collector.server.services import Services
from triton_trace_collector.server.viewer import routes as viewer

_log = logging.getLogger("triton_trace_collector")
_SIGN_IN_PATHS = {viewer.SIGN_IN_PATH, sign_in.SIGN_OUT_PATH}
_NON_READ_PATHS = WRITE_PATHS | {paths.HEALTH, *_SIGN_IN_PATHS}  # these do not count against OPEN_READS


class Application:
    def __init__(self, services: Services, access: Access, extra_routes: Sequence[Route] = ()) -> None:
        self._collector = collector = services.collector
        self._access = access
        self._reads = Quota(limits.OPEN_READS)
        self._replies = Quota(limits.REPLIES_BYTES)
        self.routes = [
            *rpc_routes.routes(services),
            *read_routes.routes(collector, services.body_quota),
            *jaeger.routes(collector),
            *viewer.routes(),
            *sign_in.routes(access, collector.public_url),
            *extra_routes,
        ]
        self._patterns: dict[object, str] = {route.endpoint: route.path for route in self.routes}
        self._router = Router(self.routes, redirect_slashes=False, default=_no_route)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, status = time.perf_counter(), 0
        request = Request(scope)
        scope["app"] = self  # with this, Starlette raises for a wrong method and leaves the answer to us

        async def send_reply(message: Message) -> None:
            nonlocal status
            if message["type"] != "http.response.start":
                await send_body(message, send)
                return
            status = message["status"]
            headers = MutableHeaders(scope=message)
            headers["X-Content-Type-Options"] = "nosniff"
            if status == 401:
                headers["WWW-Authenticate"] = "Bearer"
            if status in (429, 503):
                headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
            await send(message)

        try:
            self._check_allowed(request)
            if scope["path"] in _NON_READ_PATHS:
                await self._router(scope, receive, send_reply)
            else:
                with self._reads.reserve(1), self._replies.reserve(0) as reserve:
                    await self._router(scope, receive, with_quota(send_reply, reserve))
        except StalledReaderError:
            pass  # uvicorn closes a connection whose reply is left unfinished
        except (Exception, asyncio.CancelledError) as error:
            if status:
                raise
            await _reply_to_exception(request, error)(scope, receive, send_reply)
        route = self._patterns.get(scope.get("endpoint"), "other")
        for observer in self._collector.observers:
            observer.request_answered("http", route, status, time.perf_counter() - began)

    def _check_allowed(self, request: Request) -> None:
        path, access = request.scope["path"], self._access
        if path == paths.HEALTH:
            return
        access.check_host(request.headers.get("host", ""))
        if len(request.scope["query_string"]) > limits.QUERY_STRING_BYTES:
            raise HTTPException(414, f"the query string is longer than {limits.QUERY_STRING_BYTES >> 10} KiB")
        request.state.user = user = access.user_of(request.scope.get("client"), request.scope.get("server"))
        request.state.signed_in = access.token is not None and access.cookie_name in request.cookies
        access.check_owner(user)
        if access.token is not None and path not in _SIGN_IN_PATHS and not path.startswith(viewer.ASSETS_PREFIX):
            token, cookie = bearer_token(request.headers.get("authorization")), request.cookies.get(access.cookie_name)
            access.check_token(path, token, cookie, user)


async def _no_route(scope: Scope, receive: Receive, send: Send) -> None:
    raise NotFoundError(f"this collector has nothing at {scope['path'][:100]!r}")


def _reply_to_exception(request: Request, error: BaseException) -> Response:
    if isinstance(error, asyncio.CancelledError):  # uvicorn would answer 500, on which an OTLP sender drops its spans
        return error_reply(request, 503, "the collector is stopping: try again")
    if isinstance(error, UnauthenticatedError) and request.method == "GET" and viewer.wants_page(request):
        path, query = request.scope["raw_path"].decode("latin-1"), request.scope["query_string"].decode("latin-1")
        return viewer.sign_in_page(request, f"{path}?{query}" if query else path)
    if isinstance(error, TraceError):
        return error_reply(request, error.status, str(error))
    if isinstance(error, HTTPException):
        response = error_reply(request, error.status_code, error.detail)
        response.headers.update(error.headers or {})
        return response
    _log.exception("%s %r failed", request.method, request.scope["path"])
    return error_reply(request, 500, f"the collector failed with {type(error).__name__}; its log has the traceback")
