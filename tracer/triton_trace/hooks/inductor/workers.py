"""Traces compiles in Inductor's worker processes, and tells the parent which compile each kernel came from.

Both messages travel as pickles that turn into what Inductor sent, so neither of its sides sees anything of ours.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from triton_trace import runtime
from triton_trace.base.guard import guarded, hide_frames
from triton_trace.hooks.autotune.tuning import Tuning
from triton_trace.hooks.callers import Caller
from triton_trace.hooks.compiles import CompileRef, untraced
from triton_trace.journal import Attributes
from triton_trace.recording import identity, process
from triton_trace.recording.patches import Function
from triton_trace_proto.names import common

if TYPE_CHECKING:
    from triton_trace.hooks.inductor.tuners import Tuners
    from triton_trace.recording.tracer import Tracer

# A worker that started before this package was installed cannot import it, and then compiles untraced.
_UNPACK = f"load({__name__!r}).Job(function, loads(order)) if find('triton_trace') else function"

_pools: weakref.WeakValueDictionary[int, Pools] = weakref.WeakValueDictionary()  # by id of their tracer
_between_jobs = contextlib.ExitStack()


class _Order(NamedTuple):
    sender: int
    settings: dict[str, Any]
    resource: Attributes
    caller: Caller | None


class _Report(NamedTuple):
    sender: int
    compiles: list[CompileRef]
    tuning: Tuning | None


class Pools:
    def __init__(self, tracer: Tracer, tuners: Tuners) -> None:
        self.tracer = tracer
        self.tuners = tuners
        _pools[id(tracer)] = self

    def install(self, module: Any) -> None:
        for pool_class in (module.SubprocPool, module.TrackedProcessPoolExecutor):
            self.tracer.patches.wrap(pool_class, "submit", self._trace_submit)

    def _trace_submit(self, original: Function) -> Function:
        def submit(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*(self._with_order(args) or args), **kwargs)
            except BaseException as error:
                hide_frames(error)
                raise

        return submit

    @guarded
    def _with_order(self, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if len(args) < 2 or getattr(args[1], "__name__", None) != "_worker_compile_triton":
            return None
        import pickle

        settings = self.tracer.settings
        resource = process.changing_resource(settings, identity.share_job(os.environ))
        resource[common.COMMAND] = process.fixed_resource(settings, "")[common.COMMAND]
        order = _Order(id(self.tracer), settings._asdict(), resource, self.tracer.compiles.caller())
        scope = {"function": args[1], "order": pickle.dumps(order), "loads": pickle.loads}
        scope |= {"find": importlib.util.find_spec, "load": importlib.import_module}
        return args[0], _Parcel(eval, (_UNPACK, scope)), *args[2:]


class _Parcel:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Function, arguments: tuple[Any, ...]) -> None:
        self._recipe = function, arguments

    def __reduce__(self) -> tuple[Function, tuple[Any, ...]]:
        return self._recipe

    def __call__(self) -> None:
        raise TypeError("only for pickling; functools.partial asks for a callable")


class Job:
    """Runs in the worker."""

    def __init__(self, function: Function, order: _Order) -> None:
        self._function, self._order = function, order

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tracer = self._enable()
        try:
            with tracer.compiles.on_behalf_of(self._order.caller) if tracer else contextlib.nullcontext():
                result = self._function(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)  # the traceback's text becomes the message of the job's exception
            raise
        finally:
            _between_jobs.enter_context(untraced())  # a job that comes without an order is from after disable()
        report = self._report(tracer, result) if tracer else None
        return result if report is None else _Parcel(_receive, (result, report))

    @guarded
    def _enable(self) -> Tracer | None:
        _between_jobs.close()
        runtime.enable(**self._order.settings)
        if (tracer := runtime.current()) is not None:
            tracer.describe_process(self._order.resource)
        return tracer

    @guarded
    def _report(self, tracer: Tracer, result: Any) -> _Report:
        # The parent launches these, so this process must not end by saying that they had no launch.
        compiles, tracer.compiles.known = list(tracer.compiles.known.values()), {}
        pools = _pools.get(id(tracer))
        return _Report(self._order.sender, compiles, pools.tuners.open.pop(result[0], None) if pools else None)


def _receive(result: Any, report: _Report) -> Any:
    _adopt(result, report)
    return result


@guarded
def _adopt(result: Any, report: _Report) -> None:
    if (pools := _pools.get(report.sender)) is not None:
        for ref in report.compiles:
            pools.tracer.compiles.adopt(ref)
        if report.tuning is not None:
            pools.tuners.open[result[0]] = report.tuning
