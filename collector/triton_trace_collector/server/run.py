"""Runs a collector until it is told to stop."""

import contextlib
import ctypes
import gc
import os
import resource
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import uvicorn

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TraceError
from triton_trace_collector.ingest.automatic_retention import AutomaticRetention
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.ingest.trace_folder import LimitChanges, TraceFolder
from triton_trace_collector.server import background_tasks, grpc_server, listening
from triton_trace_collector.server.access import Access
from triton_trace_collector.server.forward import pacing
from triton_trace_collector.server.forward.forwarder import Forwarder
from triton_trace_collector.server.http.application import Application
from triton_trace_collector.server.metrics.observer import Metrics
from triton_trace_collector.server.services import Services
from triton_trace_collector.store.settings import Policy
from triton_trace_proto import endpoints

_TAKE_IN_SECONDS = 0.5
_STOP_SECONDS = 5
_M_ARENA_MAX = -8
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
_KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's, which would otherwise reuse a connection as it closes


@dataclass(frozen=True, kw_only=True)
class Options:
    host: str = "127.0.0.1"
    port: int = 4318  # 0 for any that is free
    grpc_port: int | None = 4317
    token: str | None = field(default=None, repr=False)
    write_token: str | None = field(default=None, repr=False)
    ticket: str | None = field(default=None, repr=False)  # signs in one browser of this user
    allow_open: bool = False
    tls: listening.Tls | None = None
    public_url: str | None = None
    index: str | None = field(default=None, repr=False)
    blobs: str | None = None
    forward: str | None = field(default=None, repr=False)
    forward_live_traces: int = pacing.LIVE_TRACES
    retention: LimitChanges | None = None  # None for a reader, which applies the limits only after taking something in


@dataclass(frozen=True)
class Addresses:
    url: str
    grpc: str | None
    limits: Policy


def serve(
    folder: TraceFolder,
    options: Options,
    on_ready: Callable[[Addresses], None],
    catch_up: Callable[[], object] | None = None,
) -> None:
    """Serve this folder until SIGINT or SIGTERM. `catch_up` runs before each outbox intake."""
    address, tls = listening.resolve(options.host), options.tls
    access = _make_access(options, address)
    if tls:
        tls.check()
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(listening.listen(address, options.port, "--port"))
        if options.grpc_port:  # gRPC itself would print its own account of a port in use
            listening.listen(address, options.grpc_port, "--grpc-port").close()
        _tune_process()
        if options.forward or options.index:
            stack.enter_context(folder.exporting())
        collector = Collector(folder.open_store(options.index, options.blobs), options.public_url)
        stack.callback(collector.close)
        shown = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
        collector.bound_url = (
            f"{'https' if tls else 'http'}://{listening.host_and_port(shown, listener.getsockname()[1])}"
        )
        forwarder = (
            Forwarder(options.forward, folder.path, collector, options.forward_live_traces) if options.forward else None
        )
        metrics = Metrics(collector, forwarder)
        collector.observers += [metrics, forwarder] if forwarder else [metrics]

        if options.retention is not None:
            folder.will_hold_own_data()
        kept = stack.enter_context(background_tasks.running_retention(folder, collector.store, options.retention))

        services, grpc_address = Services(collector), None
        if options.grpc_port is not None:
            rpc, grpc_port = grpc_server.make_server(services, access, (address, options.grpc_port), tls)
            grpc_address = listening.host_and_port(shown, grpc_port)
            rpc.start()
            stack.callback(lambda: rpc.stop(_STOP_SECONDS).wait())

        after_taking_in = AutomaticRetention(folder, collector.store)

        def take_in() -> None:
            if catch_up:
                catch_up()
            if folder.take_in(collector) and options.retention is None:
                after_taking_in.run()

        stack.enter_context(background_tasks.repeating("taking in the outbox", _TAKE_IN_SECONDS, take_in))
        server = _http_server(Application(services, access, metrics.routes()), access, tls)
        # uvicorn raises a signal again once it has stopped, which would end the process before the store is closed.
        for number in (signal.SIGINT, signal.SIGTERM):
            previous = signal.signal(number, lambda *_: setattr(server, "should_exit", True))
            stack.callback(signal.signal, number, previous)
        gc.freeze()  # or each full collection walks all that was imported
        on_ready(Addresses(collector.bound_url, grpc_address, kept))
        server.run([listener])


def _make_access(options: Options, address: str) -> Access:
    if options.write_token and options.write_token == options.token:
        raise TraceError("the write token equals the full-access token, so jobs could read: choose another")
    if options.write_token and not options.token:
        raise TraceError("--write-token needs a full-access token beside it: set TRITON_TRACE_TOKEN")
    if not endpoints.is_loopback(address):
        if not (options.token or options.allow_open):
            raise TraceError(
                f"listening on {address} would let anyone on the network read your kernels and write traces: "
                "set TRITON_TRACE_TOKEN, or pass --allow-open"
            )
        return Access(options.token, options.write_token)
    names = {options.host.lower(), urlsplit(options.public_url or "").hostname}
    return Access(
        options.token,
        options.write_token,
        host_names=frozenset(filter(None, names)),
        owner=None if options.token or options.allow_open else os.geteuid(),
        tickets={options.ticket} if options.ticket else set(),
    )


def _http_server(application: Application, access: Access, tls: listening.Tls | None) -> uvicorn.Server:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        # uvicorn would put X-Forwarded-For in the place of the client's address, by which we know its user.
        proxy_headers=access.host_names is None,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_STOP_SECONDS,
        h11_max_incomplete_event_size=limits.QUERY_STRING_BYTES * 4,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
    return uvicorn.Server(config)


def _tune_process() -> None:
    """Tune the allocator, the garbage collector and the open-file limit for a server."""
    # glibc gives each thread a heap of its own, and each would stay as large as the largest request that it had.
    with contextlib.suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # A request makes thousands of objects and next to no cycles. By default, looking for those slows a report by half.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Every host keeps a connection open, and the usual soft limit is 1,024 files.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
