"""One interpreted launch, and its span."""

from __future__ import annotations

import contextlib
import inspect
import operator
from collections.abc import Iterator
from typing import Any

from triton_trace.base import clock
from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import interpreter as compat
from triton_trace.hooks.compiles import compiles_of, facts, failures, source_facts, sources, variables
from triton_trace.hooks.interpreter import kernels, places
from triton_trace.hooks.interpreter.accesses import Accesses
from triton_trace.hooks.interpreter.values import NonFiniteValues
from triton_trace.hooks.launches.arguments import describe_arguments
from triton_trace.journal import Attributes, Span
from triton_trace.recording import callers
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common, compiles, launches
from triton_trace_proto.names import interpreter as names

_IF_PROCESS_DIES: Attributes = {
    compiles.STATUS: "crashed",
    compiles.ERROR_TYPE: "ProcessDied",
    compiles.ERROR_MESSAGE: "the process died during this launch",
    compiles.ERROR_STAGE: names.STAGE,
}


@guarded
def begin(
    tracer: Tracer, executor: Any, args: tuple[Any, ...], kwargs: dict[str, Any], sent_sources: set[bytes]
) -> Launch | None:
    wanted = tracer.recording and tracer.settings.traces(executor.fn.__name__)
    if not wanted or compat.is_warmup(kwargs, executor.arg_names):
        return None
    launch = Launch(tracer, executor, sent_sources)
    launch.describe(args, kwargs)
    return launch


class Launch:
    def __init__(self, tracer: Tracer, executor: Any, sent_sources: set[bytes]) -> None:
        self.accesses = Accesses()
        self.values = NonFiniteValues()
        self._tracer, self._executor, self._sent_sources = tracer, executor, sent_sources
        self._id = ids.new_trace_id()
        self._start_ns = clock.now_ns()
        self._programs = 0
        self._functions: list[sources.Function] = []
        caller = compiles_of(tracer).caller() or callers.Caller({}, [])
        self._links = caller.links
        self._attributes: Attributes = {
            common.KIND: common.KIND_INTERPRETED,
            common.COMPILE_ID: self._id,
            common.KERNEL_NAME: executor.fn.__name__,
            compiles.FRONTEND: "interpreter",
            names.INTERPRETED: True,
            **{compiles.ENV_PREFIX + name: value for name, value in variables.present(variables.ALLOWED).items()},
            **caller.attributes,
        }

    @guarded
    def describe(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        kernel = self._executor.fn
        given = self._arguments_by_name(args, kwargs)
        self._functions = kernels.functions_of(kernel, list(given.values()))
        self._attributes |= {
            launches.ARGUMENTS: facts.as_json(describe_arguments(list(given), list(given.values()))),
            **source_facts.source_attributes(kernel, self._functions),
            **source_facts.global_attributes(kernels.with_globals(kernel)),
            **facts.argument_attributes(kernels.as_source(given, self._executor.constexprs)),
        }

    def name_tensors(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        """Names the interpreter's host copies of the tensor arguments, whose addresses the kernel will see."""
        for name, value in self._arguments_by_name(tuple(args), kwargs).items():
            self.accesses.names |= {id(tensor): label for label, tensor in _tensors(name, value)}

    def start(self, grid: tuple[Any, ...]) -> None:
        with contextlib.suppress(TypeError):  # the interpreter is about to refuse it
            self._attributes[launches.GRID] = list(map(operator.index, grid))
        self._record(_IF_PROCESS_DIES, draft=True)

    def enter_program(self, program: tuple[int, ...]) -> None:
        self._programs += 1
        self.values.program = program

    def record_access(self, kind: str, pointers: Any, mask: Any) -> None:
        if self.accesses.count(kind, pointers, mask, self.values.program):
            self._record(_IF_PROCESS_DIES, draft=True)

    @guarded
    def finish(self, error: BaseException | None) -> None:
        if error is None:
            self._record({compiles.STATUS: "ok"})
            return
        ending = {compiles.STATUS: "failed", **failures.error_attributes(error, names.STAGE)}
        if place := places.of_error(error):
            ending |= {compiles.ERROR_FILE: place.file, compiles.ERROR_LINE: place.line}
        self._record({**ending, names.PROGRAM: list(self.values.program) if self._programs else None})

    def _arguments_by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Binds the arguments to parameter names as far as possible. The interpreter itself refuses a wrong call."""
        parameters = inspect.signature(self._executor.fn).parameters
        defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
        given = defaults | kwargs | dict(zip(parameters, args, strict=False))
        for index, (name, parameter) in enumerate(parameters.items()):
            if parameter.kind is parameter.VAR_POSITIONAL:
                given = defaults | kwargs | dict(zip(parameters, args[:index], strict=False)) | {name: args[index:]}
        return {name: given[name] for name in parameters if name in given}

    def _record(self, ending: Attributes, *, draft: bool = False) -> None:
        attributes = {
            **self._attributes,
            names.PROGRAMS: self._programs,
            names.ACCESSES: facts.as_json(self.accesses.describe()),
            names.VALUES: facts.as_json(self.values.describe()),
            names.OUTSIDE: self.accesses.count_outside() or None,
            **ending,
        }
        error = ending.get(compiles.ERROR_MESSAGE)
        span = Span(
            name=f"launch {self._executor.fn.__name__}",
            trace_id=self._id,
            span_id=ids.span_id(self._id),
            parent_id=None,
            start_ns=self._start_ns,
            end_ns=clock.now_ns(),
            attributes=attributes,
            links=self._links,
            error=None if error is None else str(error),
        )
        unsent = {function.content() for function in self._functions} - self._sent_sources
        self._tracer.record_spans([span], draft=draft, attachments=list(unsent))
        self._sent_sources |= unsent


def _tensors(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, tuple):
        for index, element in enumerate(value):
            yield from _tensors(f"{name}[{index}]", element)
    elif hasattr(value, "data_ptr"):
        yield name, value
    elif hasattr(value, "block_shape") and hasattr(value, "base"):
        yield name, value.base
