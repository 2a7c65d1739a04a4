"""Turns recorded values back into Python.

A recorded value is the repr of a user's object, which can be any text, or its description from the tracer's
stand_ins.py. It is parsed, never pasted: only literals, Triton's own types and stand-ins come out.
"""

import ast
import keyword
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

_DTYPE = re.compile(r"triton\.language\.(u?int\d+|b?float\d\w*|void)")
_STRING = r"""(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")"""
_JIT_FUNCTION = re.compile(_STRING + r"|\w*(?:JIT|Interpreted)Function\(([\w.]*):(?:[\w.<>]*\.)?(\w+)\)")
_LAYOUT = re.compile(r"[A-Z]\w*Layout")
GLUON = "triton.experimental.gluon"
IMPORTABLE = re.compile(r"triton(\.\w+)*|builtins|collections|copy|functools|itertools|math|operator|typing")
_WIDTH = 100
_LAYOUT_MODULES = {"AMD": "language.amd", "TensorMemory": "language.nvidia.blackwell", "": "language"}
_LAZY_MODULES = (*(f"{GLUON}.{name}" for name in _LAYOUT_MODULES.values()), GLUON, "triton.tools.tensor_descriptor")
_STAND_IN = '''

class stand_in:
    """Makes values that act as the job's own did, without their classes."""

    import collections, enum, functools, importlib

    @functools.cache
    def enum_class(name, base, members):
        return stand_in.enum.Enum(name, members, type={"int": int, "str": str}.get(base))

    def instance(name, text, /, **attributes):
        methods = {"__repr__": lambda _: text, "__eq__": lambda _, other: repr(other) == text, "__hash__": lambda _: 0}
        made = type(name, (), methods)()
        vars(made).update(attributes)
        return made
'''


class UnrepeatableError(Exception):
    """The script cannot be written. The message names the part that cannot be rebuilt."""


class Code(str):
    """Python source that `literal` writes as it is. Any other string is written in quotes."""

    def __repr__(self) -> str:
        return str(self)


def is_name(text: str) -> bool:
    return all(part.isidentifier() and not keyword.iskeyword(part) for part in text.split("."))


def literal(value: Any) -> str:
    """Like `repr`, but infinities and NaN come out as valid Python."""
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, tuple):
        return "(" + ", ".join(map(literal, value)) + "," * (len(value) == 1) + ")"
    return repr(value)


def assignment(name: str, items: dict[Any, Any], indent: str = "    ") -> str:
    """The statement `name = {...}`, wrapped over several lines if it is long."""
    if len(short := f"{indent}{name} = {literal(items)}") <= _WIDTH:
        return short
    lines = [""]
    for key, value in items.items():
        item = f" {literal(key)}: {literal(value)},"
        if lines[-1] and len(lines[-1] + item) > _WIDTH - len(indent):
            lines.append("")
        lines[-1] += item
    return "\n".join([f"{indent}{name} = {{", *(f"{indent}   {line}" for line in lines), f"{indent}}}"])


def needs_of(code: str) -> list[str]:
    """The imports and definitions that written code needs after `import triton`."""
    return [f"import {name}" for name in _LAZY_MODULES if f"{name}." in code] + [_STAND_IN] * ("stand_in." in code)


def rebuilt(
    text: str, function: Callable[[str, str], Code], functions: Sequence[str] = (), *, is_trusted: bool = False
) -> Code:
    """An expression for the value with this repr or description.

    `function(module, name)` gives one for a @triton.jit function's repr, and `functions` has the recorded ones.
    """
    parser = _Parser(functions, is_trusted)

    def replace_function(match: re.Match[str]) -> str:
        if match[1] is None:  # a string
            return match[0]
        name = f"_function_{len(parser.passed)}"
        parser.passed[name] = function(match[1], match[2])
        return name

    try:
        return Code(literal(parser.value(ast.parse(_JIT_FUNCTION.sub(replace_function, text), mode="eval").body)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise UnrepeatableError(f"the value {text[:60]!r} cannot be written out") from None


class _Parser:
    def __init__(self, functions: Sequence[str], is_trusted: bool) -> None:
        self.passed: dict[str, Code] = {}
        self._functions, self._is_trusted = functions, is_trusted

    def value(self, node: ast.expr) -> Any:
        if isinstance(node, (ast.Tuple, ast.List)):
            values = [self.value(element) for element in node.elts]
            return tuple(values) if isinstance(node, ast.Tuple) else values
        text = ast.unparse(node)
        if text in self.passed:
            return self.passed[text]
        if text in ("inf", "-inf", "nan"):
            return float(text)
        if _DTYPE.fullmatch(text):
            return Code(text)
        match node:
            case ast.Subscript(value=ast.Name(id="constexpr")):
                return Code(f"triton.language.constexpr({literal(self.value(node.slice))})")
            case ast.Attribute(value=ast.Call(func=ast.Name(id="Enum" | "Imported"))) if not node.attr.startswith("_"):
                return Code(f"{self.value(node.value)}.{node.attr}")
            case ast.Call(func=ast.Call(func=ast.Name(id="Tuple"))):
                return Code(f"{self.value(node.func)}({self._arguments(node)})")
            case ast.Call(func=ast.Name(id=name)):
                return Code(self._call(name, node))
        value = ast.literal_eval(node)
        if value is Ellipsis or isinstance(value, set):
            raise ValueError(text)
        return value

    def _call(self, name: str, node: ast.Call) -> str:
        if _LAYOUT.fullmatch(name):
            module = next(module for prefix, module in _LAYOUT_MODULES.items() if name.startswith(prefix))
            return f"{GLUON}.{module}.{name}({self._arguments(node)})"
        match name, [self.value(argument) for argument in node.args]:
            case "Function", [int(index)] if 0 <= index < len(self._functions):
                return self._functions[index]
            case "Imported", [str(module), str(member)] if member.isidentifier() and is_name(f"{module}.{member}"):
                if self._is_trusted or (IMPORTABLE.fullmatch(module) and module != "builtins"):
                    return f"stand_in.importlib.import_module({module!r}).{member}"
            case "Enum", [str(title), str(base), dict(members)]:
                return f"stand_in.enum_class({title!r}, {base!r}, {literal(tuple(members.items()))})"
            case "Tuple", [str(title), list(fields)]:
                return f"stand_in.collections.namedtuple({title!r}, {literal(fields)})"
            case "Object", [str(), str()]:
                return f"stand_in.instance({self._arguments(node)})"
        raise ValueError(name)

    def _arguments(self, node: ast.Call) -> str:
        keywords = (f"{each.arg or '*'}={literal(self.value(each.value))}" for each in node.keywords)
        return ", ".join([*(literal(self.value(argument)) for argument in node.args), *keywords])
