"""Hooks Triton's interpreter, which fires no hook of its own. It has imported NumPy, so these modules may use it."""

import sys
import threading
from collections.abc import Callable
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import interpreter as compat
from triton_trace.hooks.interpreter import accesses, values
from triton_trace.hooks.interpreter.launch import Launch, begin
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer

Arguments = tuple[Any, ...]


class _Thread(threading.local):
    launch: Launch | None = None


_thread = _Thread()


def install(tracer: Tracer) -> None:
    module = sys.modules["triton.runtime.interpreter"]
    builder = module.InterpreterBuilder
    sent_sources: set[bytes] = set()
    tracer.on_fork(sent_sources.clear)

    def run_launch(call: Call) -> Steps:
        outer = _thread.launch
        launch = _thread.launch = begin(tracer, call.args[0], call.args[1:], call.kwargs, sent_sources)
        try:
            yield
        finally:
            _thread.launch = outer
        if launch is not None:
            launch.finish(call.error)

    def before(owner: Any, name: str, note: Callable[[Launch, Arguments], object]) -> None:
        if hasattr(owner, name):
            tracer.patches.wrap(owner, name, lambda original: _watched(original, before=guarded(note)))

    def after(owner: Any, name: str, note: Callable[[Launch, Arguments, Any], object]) -> None:
        if hasattr(owner, name):
            tracer.patches.wrap(owner, name, lambda original: _watched(original, after=guarded(note)))

    def access(name: str, kind: str, pointer: int, mask: int | None) -> None:
        # Before, since an access outside its tensor may kill the process.
        before(
            builder, name, lambda launch, args: launch.record_access(kind, args[pointer], args[mask] if mask else None)
        )

    def compute(owner: Any, name: str, operation: str) -> None:
        after(owner, name, lambda launch, args, result: launch.values.check_result(operation, args[1:], result))

    tracer.patches.watch(module.GridExecutor, "__call__", run_launch)
    after(module.GridExecutor, "_init_args_hst", lambda launch, _, result: launch.name_tensors(*result))
    after(module, "_implicit_cvt", lambda launch, args, result: launch.accesses.tag_argument(args[0], result))
    before(builder, "set_grid_dim", lambda launch, args: launch.start(args[1:]))
    before(builder, "set_grid_idx", lambda launch, args: launch.enter_program(args[1:]))
    for name, (kind, pointer, mask) in compat.ACCESSES.items():
        access(name, kind, pointer, mask)
    after(
        builder,
        "create_masked_load",
        lambda launch, args, result: launch.values.check_transfer("loaded", result, args[2]),
    )
    before(
        builder, "create_masked_store", lambda launch, args: launch.values.check_transfer("stored", args[2], args[3])
    )
    before(builder, "create_atomic_rmw", lambda launch, args: launch.values.check_transfer("stored", args[3], args[4]))
    for name in compat.POINTER_OPERATIONS:
        after(builder, name, lambda _, args, result: accesses.inherit_origins(args, result))
    for handle in compat.addressing_handles(module):
        after(
            handle, "materialize_pointers", lambda _, args, result: accesses.inherit_origins([args[0].base], result[0])
        )
    for name, operation in compat.ARITHMETIC.items():
        compute(builder, name, operation)
    compute(module.ReduceOps, "apply_impl", values.REDUCTION)
    compute(module.ScanOps, "apply_impl", values.SCAN)


def _watched(original: Function, before: Function | None = None, after: Function | None = None) -> Function:
    """Wraps an operation, to call `before` and `after` while a launch is being traced. Cheaper than Patches.watch."""

    def watched(*args: Any, **kwargs: Any) -> Any:
        launch = _thread.launch
        if launch is not None and before is not None:
            before(launch, args)
        result = original(*args, **kwargs)
        if launch is not None and after is not None:
            after(launch, args, result)
        return result

    return watched
