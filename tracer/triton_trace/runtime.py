"""Turns tracing on and off in this process."""

from __future__ import annotations

import atexit
import importlib.util
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from triton_trace import hooks
from triton_trace.base import guard, imports
from triton_trace.base.guard import guarded
from triton_trace.base.settings import PREFIX, Settings, misspelled_variables
from triton_trace.hooks.compiles import compiles_of
from triton_trace.recording import context, identity
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import endpoints, folder, quantities

if TYPE_CHECKING:
    from triton_trace.hooks.compiles.open_compile import OpenCompile

    Listener = Callable[[OpenCompile], object]


class _State:
    lock = threading.RLock()
    tracer: Tracer | None = None
    keywords: Mapping[str, object] = {}
    listeners: tuple[Listener, ...] = ()
    by_spool: dict[str, Tracer] = {}  # noqa: RUF012  # the last that recorded to each spool
    was_disabled = False  # disable() came before the import of Triton that TRITON_TRACE_ENABLE waits for
    has_run_at_exit = False


def enable(**settings: object) -> None:
    """Traces every compile and launch from now on, in this process and in those that it starts.

    Keywords override the TRITON_TRACE_ variables of the same name. Calling it again changes only the settings that
    the call names. A bad keyword raises ValueError; a bad variable gets a warning and its default.
    """
    with _State.lock:
        keywords = {**_State.keywords, **settings}
        chosen, problems = Settings.lenient(keywords)
        _State.keywords, _State.was_disabled = keywords, False
        guard.configure(chosen.dir, debugging=chosen.debug)
        _enable(chosen, problems)


def disable() -> None:
    """Stops tracing, and restores all that enable() replaced. What was recorded is still delivered."""
    with _State.lock:
        _State.keywords, _State.was_disabled, context.is_warm = {}, True, False
        if _recording_tracer() is not None:
            _replace_tracer(None)


def flush(timeout: float | str | None = None) -> bool:
    """Waits until all that was recorded, replay included, is delivered.

    False if that fails or takes over `timeout`, or if this process dropped records since the last flush.
    """
    try:
        seconds = timeout if timeout is None or isinstance(timeout, (int, float)) else quantities.seconds(str(timeout))
    except ValueError as error:
        raise ValueError(f"timeout {error}") from None
    return bool(_flush(seconds))


def mark(name: str) -> None:
    """Names this moment. `mark("warm")` ends warm-up: TRITON_TRACE_AFTER_WARM says what a later compile does."""
    _mark(name)


def add_compile_listener(listener: Listener) -> Callable[[], None]:
    """Calls `listener` with each compile that ends, even with tracing off. Returns a function that removes it."""

    def update(listeners: tuple[Listener, ...]) -> None:
        _State.listeners = listeners
        if _State.tracer is not None and (_State.tracer.recording or listeners):
            compiles_of(_State.tracer).listeners = listeners
        else:
            _replace_tracer(None)

    def remove() -> None:
        with _State.lock:
            if listener in _State.listeners:
                update(tuple(other for other in _State.listeners if other is not listener))

    with _State.lock:
        update((*_State.listeners, listener))
    return remove


def current() -> Tracer | None:
    return _State.tracer


def started_tracer() -> Tracer | None:
    """Returns the tracer that records. Under TRITON_TRACE_ENABLE it starts now, if Triton is not imported yet."""
    if _is_enabled_by_variable():
        enable_from_environment()
    return _recording_tracer()


def enable_from_environment() -> None:
    """Enables tracing for TRITON_TRACE_ENABLE, unless the job has called enable() or disable() itself."""
    if not _State.was_disabled and _recording_tracer() is None:
        enable()


@guarded
def at_exit() -> None:
    """Writes the last records and waits for their delivery, once per process."""
    if not _State.has_run_at_exit:
        _State.has_run_at_exit = True
        for tracer in list(_State.by_spool.values()):
            tracer.end()
            if tracer.has_journaled:
                tracer.output.wait_at_exit()


def _recording_tracer() -> Tracer | None:
    return _State.tracer if _State.tracer is not None and _State.tracer.recording else None


def _is_enabled_by_variable() -> bool:
    return bool(getattr(sys.modules.get("triton_trace._activate"), "ENABLED", False))


@guarded
def _enable(settings: Settings, problems: list[str]) -> None:
    tracer = _recording_tracer()
    if endpoints.otel_is_disabled() or (tracer is not None and tracer.settings == settings):
        return
    if problems := problems + misspelled_variables():
        guard.warn("; ".join(problems) + ". Tracing goes on with the default.")
    if sys.modules.get("triton") is None and importlib.util.find_spec("triton") is None:
        guard.warn("Triton is not installed, so there is nothing to trace: run `pip install triton`.")
    _replace_tracer(settings)
    guard.debug(f"tracing with {settings}")
    if "_pytest.config" in sys.modules:
        _join_pytest()


@guarded
def _join_pytest() -> None:
    """Registers our plugin with the pytest that has called enable(), as from a conftest.py or a fixture."""
    name, manager_class = "triton_trace.pytest_plugin", sys.modules["_pytest.config"].PytestPluginManager
    frame = sys._getframe().f_back
    while frame and not (frame.f_code.co_name == "_hookexec" and isinstance(frame.f_locals.get("self"), manager_class)):
        frame = frame.f_back
    if frame and not ((manager := frame.f_locals["self"]).has_plugin(name) or manager.is_blocked(name)):
        manager.register(plugin := importlib.import_module(name), name)
        plugin.join_running_test()


@guarded
def _replace_tracer(settings: Settings | None) -> None:
    """Replaces the tracer: by one that records, by one that only serves listeners, or by none."""
    previous, _State.tracer = _State.tracer, None
    if previous is not None:
        previous.close()
    if settings is None and not _State.listeners:
        return
    earlier_job = next((each.generated_job for each in _State.by_spool.values()), None)
    job = os.environ.get(identity.GENERATED_JOB) or identity.share_job({}, earlier_job)
    tracer = Tracer(settings or Settings(folder.default_folder()), recording=settings is not None, generated_job=job)
    compiles_of(tracer).listeners = _State.listeners
    _State.tracer = tracer
    if settings is not None:
        _export_settings(tracer)
        # With TRITON_TRACE_ENABLE there is a handler already, which runs later than this one would.
        if not _is_enabled_by_variable() and not _State.by_spool:
            atexit.register(at_exit)
        if earlier := _State.by_spool.get(tracer.spool.path):
            if earlier.has_journaled:
                tracer.output.has_journaled = True
            compiles_of(tracer).continue_from(compiles_of(earlier))
        _State.by_spool[tracer.spool.path] = tracer
    hooks.install(tracer)


def _export_settings(tracer: Tracer) -> None:
    """Puts the settings into the environment, so that spawned child processes trace too."""
    variables = tracer.settings.as_environment()
    for name, value in _State.keywords.items():
        if value is not None:
            tracer.patches.set_variable(PREFIX + name.upper(), variables[PREFIX + name.upper()])
    if PREFIX + "DIR" in os.environ:  # made absolute, since a child may start elsewhere
        tracer.patches.set_variable(PREFIX + "DIR", tracer.settings.dir)
    tracer.patches.set_variable(identity.GENERATED_JOB, tracer.generated_job)
    tracer.patches.set_variable(PREFIX + "ENABLE", "1")


@guarded
def _flush(timeout: float | None) -> bool:
    if _is_enabled_by_variable():  # its children may have compiled, though it never imported Triton
        enable_from_environment()
    deadline = None if timeout is None else time.monotonic() + timeout
    delivered = True
    for tracer in list(_State.by_spool.values()):
        delivered &= tracer.flush(None if deadline is None else max(deadline - time.monotonic(), 0.0))
    return delivered


@guarded
def _mark(name: str) -> None:
    tracer = started_tracer()
    if name == "warm":
        context.is_warm = True
        if tracer is None and (mode := Settings.lenient({})[0].after_warm) != "record":
            guard.warn(f"{PREFIX}AFTER_WARM={mode} does nothing, since tracing is off: set {PREFIX}ENABLE=1.")
    if tracer is not None:
        tracer.output.write_mark(str(name))


@guarded
def _after_fork() -> None:
    _State.lock, _State.has_run_at_exit = threading.RLock(), False
    guard.call(imports.reset_after_fork)
    _State.by_spool = {path: each for path, each in _State.by_spool.items() if not each.closed}
    if _State.tracer is not None:
        _State.tracer.after_fork()


os.register_at_fork(after_in_child=_after_fork)
