"""Defines a recorded kernel and its callees again, each at its own file and line, without writing any file."""

import __future__

import functools
import linecache
from collections.abc import Callable
from typing import Any

from triton_trace_proto.recompile_tasks import FUNCTIONS, FunctionModule, Source

_DECORATOR = "_decorate"
_LETTERS = {"tt.divisibility": "D", "tt.pointer_range": "S"}


def build(source: Source) -> Any:
    """Returns the kernel's ASTSource. It raises whatever the code raises, such as an ImportError."""
    shared: dict[str, Any] = {"__name__": "recompiled", FUNCTIONS: {}}
    exec(source.preamble, shared)
    scopes = [{**shared, "__name__": module.name} for module in source.modules]
    postponed = []
    # Callees come first, since a parameter's default value may name one.
    for index, module in reversed(list(enumerate(source.modules))):
        for statement in module.statements:
            try:
                exec(statement, scopes[index])
            except KeyError:  # it names a function that is not defined yet
                postponed.append((statement, scopes[index]))
        decorator = eval(module.decorator, shared)
        if module.noinline:
            decorator = functools.partial(decorator, noinline=True)
        if source.symbol and not index:
            decorator = functools.partial(decorator, repr=lambda _: source.symbol)
        shared[FUNCTIONS][index] = _define(module, decorator, scopes[index])
    for statement, scope in postponed:
        exec(statement, scope)
    for file in {module.file for module in source.modules}:  # Triton 3.4 reads the files again as it compiles
        _provide_file([module for module in source.modules if module.file == file])
    return eval(source.expression, shared)


def attributes_as_launched(source: Any, backend: Any) -> Any:
    """Returns the source's attributes in the form that this Triton's JIT gives them, which its cache key depends on."""

    def value(kind: Any, path: tuple[int, ...], *, as_key: bool) -> Any:
        if path in source.constants:
            return source.constants[path]
        if isinstance(kind, tuple):
            return tuple(value(each, (*path, index), as_key=as_key) for index, each in enumerate(kind))
        is_specialized = as_key and path in source.attrs
        return "".join(_LETTERS[name] for name, _ in source.attrs[path]) if is_specialized else None

    if not hasattr(source.fn, "_pack_args"):  # Triton 3.4
        return source.attrs
    parameters = list(enumerate(source.signature.items()))
    bound = {name: value(kind, (index,), as_key=False) for index, (name, kind) in parameters}
    specialization = [(kind, value(kind, (index,), as_key=True)) for index, (_, kind) in parameters]
    return source.fn._pack_args(backend, {}, bound, specialization, {})[3]


def _define(module: FunctionModule, decorator: Callable[[Any], Any], scope: dict[str, Any]) -> Any:
    def decorate(function: Any) -> Any:
        function.__qualname__ = module.qualname
        return decorator(function)

    defined: dict[str, Any] = {}
    scope[_DECORATOR] = decorate
    # Annotations stay text, as the names in them need not have been recorded. Triton reads them as text too.
    code = compile(_provide_file([module]), module.file, "exec", __future__.annotations.compiler_flag)
    exec(code, scope, defined)
    return defined.popitem()[1]


def _provide_file(modules: list[FunctionModule]) -> str:
    """Makes `inspect` find these functions of one file at their lines, whatever the disk holds. Returns that text."""
    lines: dict[int, str] = {}
    for module in modules:
        line = max(module.line, 2)
        lines[min(max(module.first_line, 1), line - 1)] = f"@{_DECORATOR}\n"
        lines |= {line + offset: f"{text}\n" for offset, text in enumerate(module.text.removesuffix("\n").split("\n"))}
    content = [lines.get(number, "\n") for number in range(1, max(lines) + 1)]
    linecache.cache[modules[0].file] = (0, None, content, modules[0].file)
    return "".join(content)
