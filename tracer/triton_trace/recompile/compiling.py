"""Compiles one task with tracing on, and loads the kernel against its target's limits."""

import contextlib
import faulthandler
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import triton
from triton.runtime.cache import get_override_manager

from triton_trace import nogpu, runtime
from triton_trace.hooks.compiles import compiles_of
from triton_trace.journal import records
from triton_trace.recompile import sources
from triton_trace.recording.callers import Caller
from triton_trace_proto import ids
from triton_trace_proto.names import rebuilding
from triton_trace_proto.recompile_tasks import Answer, Request, Task

_SCRATCH = os.environ.get("TRITON_CACHE_DIR")  # the command removes it, also after a crash
_GRACE_SECONDS = 3
_POINTER_RANGE = "tt.pointer_range"


def compile_again(request: Request) -> Answer:
    task = request.task
    runtime.enable()
    tracer = runtime.current()
    assert tracer is not None
    compiles = compiles_of(tracer)
    # A cache for each task, since Triton's key can be the same for two kernels that read different values.
    with (
        tempfile.TemporaryDirectory(dir=_SCRATCH) as folder,
        triton.knobs.cache.scope(),
        triton.knobs.compilation.scope(),
    ):
        triton.knobs.cache.dir = os.path.join(folder, "cache")
        try:
            target = activate(task.target)
            options, dropped = _options(task, target)
            source = _source(task, target, folder)
        except Exception as error:
            return Answer(not_rebuilt=_reason(error))
        attributes = {
            **request.attributes,
            rebuilding.RECOMPILE_OF: request.original_id,
            rebuilding.RECOMPILE_ROLE: request.role,
        }
        caller = Caller(attributes, [(request.original_id, ids.span_id(request.original_id))])
        started = time.monotonic()
        # An exception is the compile's result, which the tracer has recorded.
        with contextlib.suppress(Exception), compiles.on_behalf_of(caller), _time_limit(request.timeout):
            kernel = triton.compile(source, target=target, options=options)
            if request.role == "used" and (ref := compiles.ref_of(kernel)):
                tracer.record(records.KernelUsed(id=ref.id))
            if task.target in nogpu.TARGETS:
                kernel._init_handles()
    return Answer(dropped_options=dropped, timed_out=time.monotonic() - started >= request.timeout)


def activate(name: str) -> Any:
    """Makes the no-GPU driver stand in for a target, and returns Triton's object for it."""
    from triton_trace.nogpu import driver

    return driver.install(nogpu.parse_target(name, needs_limits=False)).get_current_target()


def default_options(target: Any) -> dict[str, Any]:
    return dict(vars(triton.compiler.make_backend(target).parse_options({})))


def _options(task: Task, target: Any) -> tuple[dict[str, Any], list[str]]:
    """Returns the options to pass on, and the names of those that mattered and that this backend does not have."""
    options = dict(task.options)
    if task.possible_defaults:
        before = default_options(
            nogpu.parse_target(task.original_target or task.target, needs_limits=False).for_triton()
        )
        options = {name: value for name, value in task.possible_defaults.items() if before.get(name, value) != value}
        options |= task.options
    known = default_options(target)
    dropped = [name for name, value in options.items() if value and name not in known]
    for path in dict(options.get("extern_libs") or {}).values():
        os.stat(path)
    return {name: value for name, value in options.items() if name in known}, dropped


def _source(task: Task, target: Any, folder: str) -> Any:
    if task.source is None:
        assert task.ir is not None
        path = Path(folder, f"kernel.{task.ir.stage}")
        path.write_text(task.ir.text, encoding="utf-8")
        return str(path)
    source = sources.build(task.source)
    if not triton.knobs.amd.use_buffer_ops:  # then a launch does not specialize on a tensor's size
        source.attrs = {path: [each for each in own if each[0] != _POINTER_RANGE] for path, own in source.attrs.items()}
    if task.source.is_launch:
        source.attrs = sources.attributes_as_launched(source, triton.compiler.make_backend(target))
    if task.ir:
        triton.knobs.compilation.override, triton.knobs.cache.override_dir = True, os.path.join(folder, "override")
        path = Path(get_override_manager(source.hash()).cache_dir, f"{source.name[:150]}.{task.ir.stage}")
        path.parent.mkdir(parents=True)
        path.write_text(task.ir.text, encoding="utf-8")
    return source


def _reason(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and not str(error.name).startswith("triton"):
        return f"it uses a class or plain function of the module {error.name}, which this environment does not have"
    if isinstance(error, FileNotFoundError):
        return f"its library {error.filename} is gone"
    return f"it cannot be defined with Triton {triton.__version__} ({type(error).__name__}: {error})".partition("\n")[0]


@contextlib.contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError in the block. If native code hangs, a watchdog thread ends the process a little later."""

    def expire(*_: object) -> None:
        raise TimeoutError(f"the compile took more than {seconds:g} s")

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        faulthandler.cancel_dump_traceback_later()
