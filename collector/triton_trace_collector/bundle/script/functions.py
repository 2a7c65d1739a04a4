"""Reads a compile's recorded Python functions, and writes the code for the globals and constexprs that they use.

A bundle's script puts the functions into one module (definitions.py), and `recompile` gives each its own (modules.py).
"""

import ast
import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.base.plain_text import clean
from triton_trace_collector.bundle.script.values import GLUON, IMPORTABLE, Code, UnrepeatableError, is_name, rebuilt
from triton_trace_collector.model.compiles import SourceFunction
from triton_trace_proto.names import compiles as names

_DECORATORS = {"GluonJITFunction": f"{GLUON}.jit", "ConstexprFunction": "triton.constexpr_function"}
_TENSOR_ATTRIBUTES = ("T", "block_shape", "dtype", "numel", "type", "value")

Binding = list[Any]  # what a global name means, as source_facts.py in the tracer writes it


class Entry(msgspec.Struct):
    """What was recorded about one function: the meaning of each global name in it, and how it was defined."""

    names: dict[str, Binding]
    type: str = ""
    noinline: bool = False
    module: str | None = None
    qualname: str | None = None
    first_line: int | None = None  # of its first decorator

    @property
    def decorator(self) -> str:
        return _DECORATORS.get(self.type, "triton.jit")


class Statement(NamedTuple):
    """Python that defines a global."""

    imports: list[str]
    assignment: str | None = None
    uses_functions: bool = False  # so it must run after they are defined


class Functions:
    """The kernel, then its callees. `names` are the expressions by which the written code refers to them."""

    def __init__(
        self,
        functions: Sequence[SourceFunction],
        attributes: Attributes,
        texts: Mapping[str, bytes],
        *,
        is_trusted: bool = False,
    ) -> None:
        """Only with `is_trusted` may the code import modules other than Triton's and some of Python's own."""
        self.entries = attributes.json(names.SOURCE_BINDINGS, list[Entry]) or []
        if not functions or len(self.entries) != len(functions) or any(each.digest not in texts for each in functions):
            raise UnrepeatableError("its Python source was not recorded")
        self.texts = [_printable(texts[function.digest]) for function in functions]
        self.trees = [_function(text) for text in self.texts]
        self.names = [tree.name for tree in self.trees]
        self._is_trusted = is_trusted
        # Where the front end refused a global, any object of that kind repeats the error.
        has_failed = attributes.text(names.STATUS) == "failed"
        self._may_use_placeholders = has_failed and attributes.text(names.ERROR_STAGE) in ("options", "source")

    def value(self, text: str) -> Code:
        """Return an expression for a value, from its repr or its description."""
        return rebuilt(text, self._passed_function, self.names, is_trusted=self._is_trusted)

    def globals_of(self, index: int) -> dict[str, dict[str, Binding]]:
        """Return the globals that a function uses. Each has a module's used attributes, or "" for a plain value."""
        tree = self.trees[index]
        uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        in_annotations = {id(node) for each in parameters(tree) for node in ast.walk(each)}
        used, needed = {node.id for node in uses}, {node.id for node in uses if id(node) not in in_annotations}
        members: dict[str, dict[str, Binding]] = {}
        for dotted, binding in self.entries[index].names.items():
            root, _, rest = dotted.partition(".")
            is_unused_annotation = root not in needed and binding[:1] in (["object"], ["callable"])
            if is_name(dotted) and root in used and not is_unused_annotation:
                members.setdefault(root, {})[rest] = binding
        return members

    def statement(self, target: str, binding: Binding) -> Statement:
        """Return the import or assignment that gives the dotted name `target` its recorded value."""
        plain = target.replace(".", "_")
        renaming = f"{target} = {plain}" if plain != target else None
        match binding:
            case ["function", int(index)] if 0 <= index < len(self.names):
                return Statement([], f"{target} = {self.names[index]}", uses_functions=True)
            case ["module", str(module)] if self._may_import(module):
                return Statement([f"import {module}" + f" as {plain}" * (plain != module)], renaming)
            case ["import", str(module), str(name)] if self._may_import(module) and name.isidentifier():
                return Statement([f"from {module} import {name}" + f" as {plain}" * (plain != name)], renaming)
            case ["callable" | "object" as kind, *rest] if self._may_use_placeholders and not _is_own_copy(rest):
                return Statement([], f"{target} = {'lambda *arguments: None' if kind == 'callable' else 'object()'}")
            case ["value" | "constexpr" | "callable" | "object" as kind, *_, str(text)]:
                value = f"triton.language.constexpr({self.value(text)})" if kind == "constexpr" else self.value(text)
                return Statement([], f"{target} = {value}", uses_functions="Function(" in text)
        raise UnrepeatableError(f"the global {target!r} is an object or function whose definition was not recorded")

    def reads_fields(self) -> bool:
        """Whether a parameter may be a named tuple: an attribute is read from it that no tensor has."""
        for tree in self.trees:
            methods = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
            reads = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node not in methods)
            owners = (node.value for node in reads if node.attr not in _TENSOR_ATTRIBUTES)
            if {owner.id for owner in owners if isinstance(owner, ast.Name)} & {a.arg for a in parameters(tree)}:
                return True
        return False

    def _may_import(self, module: str) -> bool:
        return bool(IMPORTABLE.fullmatch(module)) or (self._is_trusted and is_name(module))

    def _passed_function(self, module: str, name: str) -> Code:
        if module.startswith("triton.") and is_name(f"{module}.{name}"):
            return Code(f"{module}.{name}")
        found = [own for own, tree in zip(self.names, self.trees, strict=True) if tree.name == name]
        if len(found) != 1:
            raise UnrepeatableError(f"the function {name!r} is not among the recorded ones, or not alone")
        return Code(found[0])


def _is_own_copy(description: list[Any]) -> bool:
    """Return whether a global was described in full, and not only by the module that has it."""
    return bool(description) and not str(description[0]).startswith("Imported(")


def parameters(tree: ast.FunctionDef) -> list[ast.arg]:
    return [node for node in ast.walk(tree.args) if isinstance(node, ast.arg)]


def _printable(source: bytes) -> str:
    """A function's source. One with control characters is rewritten: its strings get escapes, and its comments go."""
    text = re.sub(r"\r\n?", "\n", source.decode(errors="replace"))
    if clean(text) != text:
        with contextlib.suppress(ValueError):  # Python before 3.12 has no escapes inside an f-string's braces
            text = ast.unparse(_function(text))
    if clean(text) != text:
        raise UnrepeatableError("its source has control characters")
    return text


def _function(text: str) -> ast.FunctionDef:
    try:
        body = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        body = []
    if len(body) != 1 or not isinstance(body[0], ast.FunctionDef) or not text.startswith("def"):
        raise UnrepeatableError("its recorded source is not one function")
    return body[0]
