"""Finds cache hits whose code was built from a value that has changed since, and that Triton's key leaves out."""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from triton_trace_collector.analysis.cache.constants import FunctionCode
from triton_trace_collector.analysis.cache.problems import Problem
from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CodeLine, SourceFunction
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.reasons import Reason
from triton_trace_proto.code.mlir import Module, Operation
from triton_trace_proto.names.compiles import SOURCE_BINDINGS


class _Binding(msgspec.Struct):
    type: str = ""  # Triton's class for the function


class _Value(NamedTuple):
    """A value that a function reads, that Triton's cache key leaves out, and that may have changed."""

    function: SourceFunction
    name: str
    text: str
    built_with: str | None  # its text in the compile that made the code, if that one is on record


def stale_problems(reader: Reader, hit: Variant, builders: Sequence[Variant]) -> list[Problem]:
    """Return a problem for each changed value. `builders` are the recorded compiles that made the hit's code.

    Without a builder, only a number that must appear in the cached IR, and does not, shows a change.
    """
    builders = [each for each in builders if each.inputs.cache_entry]  # older records have no values
    if not hit.unkeyed or any(each.unkeyed == hit.unkeyed for each in builders):
        return []
    old = builders[-1].unkeyed if builders else {}
    values = [
        _Value(hit.functions[function], name, text, old.get((function, name)))
        for (function, name), text in hit.unkeyed.items()
        if old.get((function, name)) != text
    ]
    try:
        found = {problem.reason.name: problem for problem in reversed(list(_examine(reader, hit, values)))}
    except (NotFoundError, SyntaxError, ValueError, IndexError, RecursionError):  # the source or IR is not usable
        return []
    return list(found.values())


def _examine(reader: Reader, hit: Variant, values: list[_Value]) -> Iterator[Problem]:
    """Yield a problem for each place where the cached code has another value than the job has now."""
    stages = {stage.name: stage.ir for stage in reader.detail(hit.compile.id).stages}
    module = Module(reader.attachment(stages.get("source") or "").decode(errors="replace"))
    bindings = Attributes(reader.attributes(hit.compile.id)).json(SOURCE_BINDINGS, list[_Binding]) or []
    literals = {each.name: _literal(each.value or "") for each in hit.inputs.arguments}
    constexprs = {name: value for name, value in literals.items() if value is not None}
    for function, binding in zip(hit.inputs.functions, bindings, strict=False):
        own = [value for value in values if value.function is function]
        text = reader.attachment(function.digest).decode(errors="replace") if own else ""
        definitions = _definitions(module, hit, function)
        # A callee that is not in the IR was not called, unless it runs at compile time.
        if not own or not (definitions or binding.type == "ConstexprFunction"):
            continue
        parameters = _runtime_parameters(hit, function, definitions)
        code = FunctionCode(text, module, definitions, parameters, constexprs if function is hit.definition else {})
        for value in own:
            for use in code.uses(value.name):
                if was := _cached_value(code, use, value):
                    line = text.split("\n")[use.lineno - 1].strip()
                    place = CodeLine(file=function.file, line=function.line + use.lineno - 1, text=line)
                    yield _problem(hit, value, was, place)


def _definitions(module: Module, hit: Variant, function: SourceFunction) -> list[Operation]:
    """Return a Python function's copies in the IR, where a callee's symbol is `module.name__types`."""
    if function is hit.definition:
        return [module.kernel]
    symbol = re.compile(rf'(?:^|[."]){re.escape(function.name)}__')
    is_ambiguous = f"{function.name}'" in hit.functions
    return [each for name, each in module.functions.items() if symbol.search(name or "") and not is_ambiguous]


def _runtime_parameters(hit: Variant, function: SourceFunction, definitions: list[Operation]) -> set[str]:
    """Return the parameters that are known to be no constexprs. The IR has a callee's names from Triton 3.5 on."""
    if function is hit.definition:
        return {each.name for each in hit.inputs.arguments if each.type != "constexpr"}
    names = [set(re.findall(r"%(\w+): ", each.text)) for each in definitions]
    return set.intersection(*names) if names else set()


def _cached_value(code: FunctionCode, use: ast.expr, value: _Value) -> str | None:
    """Return the value that the cached code has at this use, if it can be shown to be another."""
    now = _literal(value.text)
    if value.built_with is not None:
        was, index = _literal(value.built_with), code.index_of(use)
        if index is not None and isinstance(was, list) and isinstance(now, list):
            return None if was[index : index + 1] == now[index : index + 1] else value.built_with
        return value.built_with
    if isinstance(now, (int, float)) and not isinstance(now, bool) and abs(now) < 1e38 and math.isfinite(now):
        numbers = code.numbers_instead(use, now)
        return (repr(numbers[0]) if len(numbers) == 1 else "another value") if numbers else None
    return None


def _literal(text: str) -> object:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return None


def _problem(hit: Variant, value: _Value, was: str, place: CodeLine) -> Problem:
    name = value.name
    reason = Reason(
        kind="cache",
        cause="stale",
        summary=f"the cached code was built with {was} for {name}, which is now {value.text}",
        name=name,
        before=was,
        after=value.text,
        remedy="pass_constexpr",
        advice=(
            f"Triton's cache key leaves out {name}. Pass it to the kernel as a tl.constexpr argument. "
            f"Deleting {hit.entry_folder} helps until it changes again."
        ),
    )
    return Problem("stale_cache", "error", reason, place)
