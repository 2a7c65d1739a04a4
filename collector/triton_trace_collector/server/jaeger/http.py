"""Jaeger's HTTP JSON API, which Grafana's Jaeger data source calls."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.server.concurrency import ThreadPool
from triton_trace_collector.server.jaeger import catalog, parameters
from triton_trace_collector.server.jaeger.replies import trace_id_text, trace_json

_THREADS = 2  # for each route: a search holds all of its traces, and more threads would finish no sooner


class _Reply(msgspec.Struct):
    data: Sequence[Any] | None
    total: int = 0
    limit: int = 0
    offset: int = 0
    errors: list[dict[str, Any]] | None = None


def routes(collector: Collector) -> list[Route]:
    endpoints = {
        "/api/services": _services,
        "/api/services/{service:path}/operations": _operation_names,
        "/api/operations": _operations,
        "/api/traces": _search,
        "/api/traces/{trace_id}": _trace,
        "/api/dependencies": lambda collector, request: _Reply([]),
    }
    return [_route(path, collector, endpoint) for path, endpoint in endpoints.items()]


def _route(path: str, collector: Collector, endpoint: Callable[[Collector, Request], _Reply]) -> Route:
    threads = ThreadPool(_THREADS)

    def answer(request: Request) -> Response:
        try:
            status, reply = 200, endpoint(collector, request)
        except TraceError as error:
            status, reply = error.status, _Reply(None, errors=[{"code": error.status, "msg": str(error)}])
        return Response(msgspec.json.encode(reply), status, media_type="application/json")

    async def answer_on_thread(request: Request) -> Response:
        return await threads.run(answer, request)

    return Route(path, answer_on_thread, methods=["GET"])


def _listing(items: Sequence[Any]) -> _Reply:
    return _Reply(items, total=len(items))


def _services(collector: Collector, request: Request) -> _Reply:
    return _listing(catalog.services(collector.view))


def _operation_names(collector: Collector, request: Request) -> _Reply:
    return _listing(sorted({name for name, _ in catalog.operations(collector.view, request.path_params["service"])}))


def _operations(collector: Collector, request: Request) -> _Reply:
    query = request.query_params
    found = catalog.operations(collector.view, parameters.required_service(query), query.get("spanKind", ""))
    return _listing([{"name": name, "spanKind": kind} for name, kind in found])


def _trace(collector: Collector, request: Request) -> _Reply:
    reply = _traces_by_id(collector, request, [request.path_params["trace_id"]])
    if reply.errors:
        raise NotFoundError(catalog.NOT_FOUND)
    return reply


def _search(collector: Collector, request: Request) -> _Reply:
    if wanted := request.query_params.getlist("traceID"):
        return _traces_by_id(collector, request, wanted)
    search = parameters.parse_search(request.query_params)
    traces = collector.view.search(search, collector.base_url(str(request.base_url)))
    traces.reverse()  # each is freed once it is JSON
    return _Reply([msgspec.Raw(msgspec.json.encode(trace_json(traces.pop()))) for _ in range(len(traces))])


def _traces_by_id(collector: Collector, request: Request, wanted: list[str]) -> _Reply:
    base_url = collector.base_url(str(request.base_url))
    found, errors = [], []
    for trace_id in map(parameters.parse_trace_id, wanted):
        if trace := collector.view.get(trace_id, base_url):
            found.append(trace_json(trace))
        else:
            errors.append({"msg": catalog.NOT_FOUND, "traceID": trace_id_text(bytes.fromhex(trace_id))})
    return _Reply(found, errors=errors or None)
