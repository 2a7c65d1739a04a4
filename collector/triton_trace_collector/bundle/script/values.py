"""Turns recorded values back into Python.

A recorded value is the repr of a user's object, which can be any text. It is parsed, never pasted: only literals and
Triton's own types come out.
"""

import ast
import keyword
import math
import re
from collections.abc import Callable
from typing import Any

_DTYPE = re.compile(r"triton\.language\.(u?int\d+|b?float\d\w*|void)")
_JIT_FUNCTION = re.compile(r"\w*(?:JIT|Interpreted)Function\(([\w.]*):(?:[\w.<>]*\.)?(\w+)\)")
_LAYOUT = re.compile(r"[A-Z]\w*Layout")
GLUON = "triton.experimental.gluon"
_WIDTH = 100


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


def rebuilt(text: str, function: Callable[[str, str], Code]) -> Code:
    """An expression for the value with this repr. `function(module, name)` gives one for a @triton.jit function."""
    functions: dict[str, Code] = {}

    def stand_in(match: re.Match[str]) -> str:
        name = f"_function_{len(functions)}"
        functions[name] = function(match[1], match[2])
        return name

    try:
        source = text if text.startswith(("'", '"')) else _JIT_FUNCTION.sub(stand_in, text)
        return Code(literal(_value(ast.parse(source, mode="eval").body, functions)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise UnrepeatableError(f"the value {text[:60]!r} cannot be written out") from None


def _value(node: ast.expr, functions: dict[str, Code]) -> Any:
    if isinstance(node, (ast.Tuple, ast.List)):
        values = [_value(element, functions) for element in node.elts]
        return tuple(values) if isinstance(node, ast.Tuple) else values
    text = ast.unparse(node)
    if text in functions:
        return functions[text]
    if text in ("inf", "-inf", "nan"):
        return float(text)
    if _DTYPE.fullmatch(text):
        return Code(text)
    if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "constexpr":
        return Code(f"triton.language.constexpr({literal(_value(node.slice, functions))})")
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and _LAYOUT.fullmatch(node.func.id):
        arguments = [literal(_value(argument, functions)) for argument in node.args]
        arguments += [f"{each.arg or '*'}={literal(_value(each.value, functions))}" for each in node.keywords]
        module = "language.amd" if node.func.id.startswith("AMD") else "language"
        return Code(f"{GLUON}.{module}.{node.func.id}({', '.join(arguments)})")
    value = ast.literal_eval(node)
    if value is Ellipsis or isinstance(value, set):
        raise ValueError(text)
    return value
