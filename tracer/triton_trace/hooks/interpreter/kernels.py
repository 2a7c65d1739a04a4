"""An interpreted kernel and its arguments, in the shapes in which the compile hooks describe a compiled one."""

import functools
import inspect
import linecache
import sys
import textwrap
from types import SimpleNamespace
from typing import Any, NamedTuple

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import sources
from triton_trace.hooks.interpreter import places

_INJECTED = "interpreter_semantic"  # by the interpreter, as it rewrites a kernel


class InterpretedFunction(NamedTuple):
    """An interpreted function with its source text, which Triton's class of this name does not keep."""

    fn: Any
    src: str


def functions_of(kernel: Any, constants: list[object]) -> list[sources.Function]:
    """Returns the source of a plain function and of its callees, including those passed as `constants`."""
    found = {kernel: _read_source(kernel)}
    queue: list[Any] = [*sources.referenced_values(kernel), *constants]
    while queue:
        value = queue.pop(0)
        is_interpreted = type(value).__name__ == "InterpretedFunction"
        is_callee = is_interpreted or issubclass(type(value), compat.jit_callable_class())
        if is_callee and value.fn not in found and not places.is_machinery(value.fn.__globals__):
            function = _read_source(value.fn)
            if function is not None and not is_interpreted:
                function = sources.Function(function.name, function.file, function.line, function.text, value)
            found[value.fn] = function
            queue += sources.referenced_values(value.fn)
    return [function for function in found.values() if function is not None]


@functools.lru_cache(maxsize=256)
def _read_source(function: Any) -> sources.Function | None:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)[code.co_firstlineno - 1 :]
    start = next((index for index, line in enumerate(lines) if line.lstrip().startswith("def ")), None)
    if start is None:  # made by exec(), which the interpreter accepts
        return None
    text = textwrap.dedent("".join(inspect.getblock(lines[start:])))
    line = code.co_firstlineno + start
    return sources.Function(function.__name__, code.co_filename, line, text, InterpretedFunction(function, text))


def with_globals(kernel: Any) -> SimpleNamespace:
    """Returns a stand-in for a JITFunction that lists the globals which `kernel` uses."""
    named = [name for name in kernel.__code__.co_names if name in kernel.__globals__ and name != _INJECTED]
    return SimpleNamespace(used_global_vals={(name, 0): (kernel.__globals__[name], None) for name in named})


def as_source(given: dict[str, Any], constexprs: list[str]) -> SimpleNamespace:
    """Returns a stand-in for an ASTSource that holds these arguments, none of them specialized."""
    signature = {name: "constexpr" if name in constexprs else _type_of(value) for name, value in given.items()}
    flags = {"do_not_specialize": False, "do_not_specialize_on_alignment": False}
    parameters = [SimpleNamespace(name=name, is_constexpr=name in constexprs, **flags) for name in given]
    # The interpreter takes any object, and the text of a tensor or an array would be its contents.
    constants = {
        (index,): value if _is_constant(value) else f"<{type(value).__name__}>"
        for index, (name, value) in enumerate(given.items())
        if signature[name] == "constexpr"
    }
    kernel = SimpleNamespace(arg_names=list(given), params=parameters)
    return SimpleNamespace(fn=kernel, signature=signature, constants=constants)


def _is_constant(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_constant, value))
    is_tritons = type(value).__module__.startswith("triton.")
    return value is None or isinstance(value, int | float | str) or (is_tritons and not hasattr(value, "base"))


def _type_of(value: object) -> Any:
    try:
        return sys.modules["triton.runtime.jit"].mangle_type(value)
    except Exception:  # no type that the compiler knows
        return "constexpr"
