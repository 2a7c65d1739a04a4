"""The routes that read: `/api/v1/<query>`, `/ir/<digest>` and `/healthz`."""

import inspect
import time
from functools import partial
from typing import Any, get_args

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from triton_trace_collector.base import limits, paths
from triton_trace_collector.errors import TooLargeError, TraceError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.queries.query import Query
from triton_trace_collector.queries.registry import QUERIES
from triton_trace_collector.server.concurrency import Quota, ThreadPool
from triton_trace_collector.server.http import unchanged
from triton_trace_collector.server.http.bodies import read_body
from triton_trace_collector.server.http.replies import json_reply
from triton_trace_collector.server.viewer import routes as viewer

_BINARY = "application/octet-stream"
_THREADS = 6  # a query on a large job holds all of its compiles, and more threads would finish no sooner
_SNIFFED_BYTES = 4096


def routes(collector: Collector, body_quota: Quota) -> list[Route]:
    threads = ThreadPool(_THREADS)

    async def ir(request: Request) -> Response:
        return await threads.run(read_ir, request)

    def read_ir(request: Request) -> Response:
        digest = request.path_params["digest"].lower()
        if viewer.wants_page(request) and collector.attachments.row(digest) is None:
            return viewer.app_page(request, 404)
        content = collector.attachments.read(digest)
        is_text = b"\0" not in content[:_SNIFFED_BYTES] and not content.startswith(b"TTPACK")
        if is_text and viewer.wants_page(request):
            return viewer.app_page(request)
        headers = {"Vary": "Accept", "Cache-Control": "private, max-age=86400"}
        if is_text:
            return PlainTextResponse(content, headers=headers)
        headers["Content-Disposition"] = f'attachment; filename="{digest[:12]}.bin"'
        return Response(content, headers=headers, media_type=_BINARY)

    async def health(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    queries = [_query_route(collector, body_quota, threads, query) for query in QUERIES.values()]
    return [Route(paths.HEALTH, health), Route("/ir/{digest}", ir), *queries]


def _query_route(collector: Collector, body_quota: Quota, threads: ThreadPool, query: Query) -> Route:
    def answer(arguments: dict[str, Any]) -> Response:
        most = limits.COMPILES_PER_REPLY
        if query.name == paths.PAGED_QUERY and (arguments.get("limit") is None or arguments["limit"] > most):
            arguments["limit"] = most + 1
        result = query.run(collector.reader, arguments)
        if query.name == paths.PAGED_QUERY and len(result) > most:
            raise TooLargeError(f"a reply may list {most:,} compiles: ask for pages, with limit and offset or until_us")
        return Response(result, media_type=_BINARY) if isinstance(result, bytes) else json_reply(result)

    def answer_if_changed(tag: str, arguments: dict[str, Any]) -> Response:
        state = (
            None
            if query.body or query.types["return"] is bytes
            else unchanged.state_of_jobs(collector.reader, arguments)
        )
        if state is not None and unchanged.is_current(tag, state):
            return Response(status_code=304, headers={"ETag": tag})
        began = time.thread_time()
        response = answer(arguments)
        if state is not None:
            response.headers["ETag"] = unchanged.make_tag(state, time.thread_time() - began)
            response.headers["Cache-Control"] = "no-store"  # or a browser would send the tag on a reload too
        return response

    async def endpoint(request: Request) -> Response:
        given = request.query_params
        arguments = {name: _parse_argument(query, name, given.getlist(name)) for name in given}
        with body_quota.reserve(0) as reserve:
            if query.body and request.method == "POST":
                arguments[query.body] = await read_body(request, limits.QUERY_BODY_BYTES, reserve)
            for name, parameter in query.signature.parameters.items():
                if name not in arguments and parameter.default is inspect.Parameter.empty:
                    missing = "a body" if name == query.body else f"the parameter {name}"
                    raise TraceError(f"{query.name} needs {missing}")
            return await threads.run(partial(answer_if_changed, request.headers.get("if-none-match", "")), arguments)

    return Route(paths.QUERIES + query.name, endpoint, methods=["GET", "POST"] if query.body else ["GET"])


def _parse_argument(query: Query, name: str, texts: list[str]) -> Any:
    known = [parameter for parameter in query.signature.parameters if parameter != query.body]
    if name not in known:
        raise TraceError(f"{query.name} has no parameter {name[:60]!r}; it takes {', '.join(known) or 'none'}")
    return query.convert(name, texts if list[str] in get_args(query.types[name]) else texts[-1])
