"""Passes the tracer's settings to Inductor's worker processes, and their compiles back to the parent.

Both travel as pickles that unpickle as what Inductor sent, so Inductor sees nothing of ours. _inductor_worker.py runs
the task in the worker.
"""

from __future__ import annotations

import importlib.util
import os
import weakref
from typing import Any, NamedTuple

from triton_trace.base.guard import guarded
from triton_trace.hooks.autotune.tuning import Tuning
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.inductor.tuners import Tuners
from triton_trace.journal import Attributes
from triton_trace.recording import identity, process, requests
from triton_trace.recording.callers import Caller
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer
from triton_trace_proto.names import common

# A worker that started before this package was installed cannot import it, and then compiles untraced.
_WRAP_TASK = (
    "load('triton_trace._inductor_worker').TracedCompile(function, loads(request)) "
    "if find('triton_trace') else function"
)

_pools: weakref.WeakValueDictionary[int, Pools] = weakref.WeakValueDictionary()  # by id of their tracer


class Request(NamedTuple):
    """What a worker needs to trace one task for the parent's tracer, whose id is `sender`."""

    sender: int
    settings: dict[str, Any]
    resource: Attributes
    caller: Caller | None


class _Reply(NamedTuple):
    sender: int
    compiles: list[CompileRef]
    tuning: Tuning | None
    caller: Caller | None


class Pools:
    """Hooks Inductor's process pools, to attach a Request to each compile task."""

    def __init__(self, tracer: Tracer, tuners: Tuners) -> None:
        self.tracer = tracer
        self.tuners = tuners
        _pools[id(tracer)] = self

    def install(self, module: Any) -> None:
        for pool_class in (module.SubprocPool, module.TrackedProcessPoolExecutor):
            self.tracer.patches.wrap(pool_class, "submit", self._trace_submit)

    def _trace_submit(self, original: Function) -> Function:
        def submit(*args: Any, **kwargs: Any) -> Any:
            return original(*(self._with_request(args) or args), **kwargs)

        return submit

    @guarded
    def _with_request(self, args: tuple[Any, ...]) -> tuple[Any, ...] | None:
        if len(args) < 2 or getattr(args[1], "__name__", None) != "_worker_compile_triton":
            return None
        import pickle

        settings = self.tracer.settings
        resource = process.changing_resource(settings, identity.share_job(os.environ))
        resource[common.COMMAND] = process.fixed_resource(settings, "")[common.COMMAND]
        request = Request(id(self.tracer), settings._asdict(), resource, compiles_of(self.tracer).caller())
        scope = {"function": args[1], "request": pickle.dumps(request), "loads": pickle.loads}
        scope |= {"find": importlib.util.find_spec, "load": importlib.import_module}
        return args[0], _UnpickledAsCall(eval, (_WRAP_TASK, scope)), *args[2:]


class _UnpickledAsCall:
    """An object that unpickles as the result of `function(*arguments)`."""

    def __init__(self, function: Function, arguments: tuple[Any, ...]) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Function, tuple[Any, ...]]:
        return self._reduced

    def __call__(self) -> None:
        raise TypeError("only for pickling; functools.partial asks for a callable")


@guarded
def with_reply(result: Any, tracer: Tracer, request: Request) -> _UnpickledAsCall:
    """In a worker, wraps a task's result so that unpickling it also gives the parent the task's compiles."""
    compiles, pools = compiles_of(tracer), _pools.get(id(tracer))
    # The parent launches these, so this process must not end by saying that they had no launch.
    refs, compiles.known = list(compiles.known.values()), {}
    reply = _Reply(request.sender, refs, pools.tuners.open.pop(result[0], None) if pools else None, request.caller)
    return _UnpickledAsCall(_receive, (result, reply))


def _receive(result: Any, reply: _Reply) -> Any:
    _adopt_compiles(result, reply)
    return result


@guarded
def _adopt_compiles(result: Any, reply: _Reply) -> None:
    if (pools := _pools.get(reply.sender)) is not None:
        for ref in reply.compiles:
            compiles_of(pools.tracer).adopt(ref)
            if reply.caller is not None:
                requests.add_event(reply.caller.attributes, f"compile {ref.kernel}", ref.id)
        if reply.tuning is not None:
            reply.tuning.caller = reply.caller or reply.tuning.caller
            pools.tuners.open[result[0]] = reply.tuning
