"""Writes a kernel and its callees into one module, with the globals that they read."""

import ast
import contextlib
import re
from typing import Any

import msgspec

from triton_trace_collector.base.plain_text import clean
from triton_trace_collector.bundle.record import Record
from triton_trace_collector.bundle.script.values import GLUON, Code, UnrepeatableError, is_name, rebuilt
from triton_trace_proto.names import compiles as names

_IMPORTABLE = re.compile(r"triton(\.\w+)*|builtins|collections|copy|functools|itertools|math|operator|typing")
_DECORATORS = {"GluonJITFunction": f"{GLUON}.jit", "ConstexprFunction": "triton.constexpr_function"}
_TENSOR_ATTRIBUTES = ("T", "block_shape", "dtype", "numel", "type", "value")
# The script's own names.
_RESERVED = (
    *("os", "sys", "types", "repeat", "launch", "signature", "constexprs", "attributes", "source", "target"),
    *("options", "compiled", "arguments", "tensor", "device"),
)


class _Entry(msgspec.Struct):
    """What was recorded about one function: the meaning of each global name in it, and how it was decorated."""

    names: dict[str, list[Any]]
    type: str = ""
    noinline: bool = False


class Definitions:
    """The source of a kernel, its callees and their globals. Names that clash between modules get a trailing `_`."""

    def __init__(self, record: Record) -> None:
        functions = record.detail.inputs.functions
        try:
            self._entries = msgspec.json.decode(record.attributes[names.SOURCE_BINDINGS], type=list[_Entry])
            self._texts = [_printable(record.attachments[function.digest]) for function in functions]
        except (KeyError, TypeError, msgspec.DecodeError):
            raise UnrepeatableError("its Python source was not recorded") from None
        if not self._texts or len(self._entries) != len(self._texts):
            raise UnrepeatableError("its Python source was not recorded")
        self._trees = [_function(text) for text in self._texts]
        # Where the front end refused a global, any object of that kind repeats the error.
        self._may_use_placeholders = record.detail.stage in ("options", "source") and record.detail.status == "failed"
        self._meanings: dict[str, object] = {"triton": {"": ["module", "triton"]}} | dict.fromkeys(_RESERVED)
        self._imports: list[str] = []
        self._values: list[str] = []
        self._links: list[str] = []
        self._names = [
            self._reserve_name(tree.name, {"": ["function", index]})[0] for index, tree in enumerate(self._trees)
        ]
        self._bodies = [self._definition(index) for index in range(len(self._trees))]
        self.kernel, self.kernel_tree = self._names[0], self._trees[0]

    def value(self, text: str) -> Code:
        return rebuilt(text, self._passed_function)

    def text(self) -> str:
        """The module's source. Callees come first, since a parameter's default value may name one."""
        sections = ["\n".join(self._imports), "\n".join(self._values), *reversed(self._bodies), "\n".join(self._links)]
        return "\n\n\n".join(filter(None, sections))

    def reads_fields(self) -> bool:
        """Whether a parameter may be a named tuple: an attribute is read from it that no tensor has."""
        for tree in self._trees:
            methods = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
            reads = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and node not in methods)
            owners = (node.value for node in reads if node.attr not in _TENSOR_ATTRIBUTES)
            if {owner.id for owner in owners if isinstance(owner, ast.Name)} & {a.arg for a in _parameters(tree)}:
                return True
        return False

    def has_undefined_annotations(self) -> bool:
        annotations = [a.annotation for tree in self._trees for a in _parameters(tree)]
        annotations += [tree.returns for tree in self._trees]
        used = {node.id for each in annotations if each for node in ast.walk(each) if isinstance(node, ast.Name)}
        return not used <= {*self._meanings, "int", "float", "bool", "str"}

    def _passed_function(self, module: str, name: str) -> Code:
        if module.startswith("triton.") and is_name(f"{module}.{name}"):
            return Code(f"{module}.{name}")
        found = [own for own, tree in zip(self._names, self._trees, strict=True) if tree.name == name]
        if len(found) != 1:
            raise UnrepeatableError(f"the function {name!r} is not among the recorded ones, or not alone")
        return Code(found[0])

    def _reserve_name(self, name: str, meaning: object) -> tuple[str, bool]:
        """Reserve a name for `meaning`, adding `_` until it is free. Returns the name, and whether it is new."""
        while self._meanings.get(name, meaning) != meaning:
            name += "_"
        is_new = name not in self._meanings
        self._meanings[name] = meaning
        return name, is_new

    def _definition(self, index: int) -> str:
        entry, tree = self._entries[index], self._trees[index]
        uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        in_annotations = {id(n) for a in _parameters(tree) for n in ast.walk(a)}
        needed = {node.id for node in uses if id(node) not in in_annotations}
        members: dict[str, dict[str, list[Any]]] = {}
        for dotted, binding in entry.names.items():
            root, _, rest = dotted.partition(".")
            is_unused_annotation = root not in needed and binding[:1] in (["object"], ["callable"])
            if is_name(dotted) and any(node.id == root for node in uses) and not is_unused_annotation:
                members.setdefault(root, {})[rest] = binding
        renamed = {root: self._define(root, meaning) for root, meaning in members.items()}
        if any(renamed.get(a.arg, a.arg) != a.arg for a in _parameters(tree)):
            raise UnrepeatableError("two of its globals share a name")
        lines = [line.encode() for line in self._texts[index].rstrip().split("\n")]
        for node in sorted(uses, key=lambda node: node.col_offset, reverse=True):
            if renamed.get(node.id, node.id) != node.id:
                line = lines[node.lineno - 1]
                lines[node.lineno - 1] = (
                    line[: node.col_offset] + renamed[node.id].encode() + line[node.end_col_offset :]
                )
        text = re.sub(r"\Adef\s+\w+", f"def {self._names[index]}", b"\n".join(lines).decode())
        return f"@{_DECORATORS.get(entry.type, 'triton.jit')}{'(noinline=True)' * entry.noinline}\n{text}"

    def _define(self, root: str, members: dict[str, list[Any]]) -> str:
        """Define a global, and return its name. `members` has a module's used attributes, or "" for a plain value."""
        is_module = "" not in members
        if is_module:
            # Two functions may read different attributes of one module, so it is shared unless they disagree.
            while not self._fits(root, members):
                root += "_"
            name, fresh = root, {rest: b for rest, b in members.items() if f"{root}.{rest}" not in self._meanings}
        else:
            name, is_new = self._reserve_name(root, {"": members[""]})
            fresh = {"": members[""]} if is_new else {}
        for rest, binding in fresh.items():
            target = f"{name}.{rest}" if rest else name
            for dot in re.finditer(r"\.", target):
                if (module := target[: dot.start()]) not in self._meanings:
                    self._meanings[module] = "module"
                    self._imports += ["import types"] * ("import types" not in self._imports)
                    self._values.append(f"{module} = types.ModuleType({module!r})")
            self._meanings.setdefault(target, binding)
            self._bind(target, binding)
        return name

    def _fits(self, root: str, members: dict[str, list[Any]]) -> bool:
        """Whether `root` can name a module with these attributes, without changing any that it already has."""
        agrees = all(self._meanings.get(f"{root}.{rest}", binding) == binding for rest, binding in members.items())
        return agrees and self._meanings.get(root, "module") == "module"

    def _bind(self, target: str, binding: list[Any]) -> None:
        """Add the import or assignment that gives `target` its recorded value."""
        plain = target.replace(".", "_")
        match binding:
            case ["function", int(index)] if 0 <= index < len(self._names):
                self._links.append(f"{target} = {self._names[index]}")
            case ["module", str(module)] if _IMPORTABLE.fullmatch(module):
                self._imports.append(f"import {module}" + f" as {plain}" * (plain != module))
            case ["import", str(module), str(name)] if _IMPORTABLE.fullmatch(module) and name.isidentifier():
                self._imports.append(f"from {module} import {name}" + f" as {plain}" * (plain != name))
            case ["value" | "constexpr" as kind, str(text)]:
                value = self.value(text)
                where = self._links if "Function(" in text else self._values
                where.append(f"{target} = " + (value if kind == "value" else f"triton.language.constexpr({value})"))
            case ["callable" | "object" as kind] if self._may_use_placeholders:
                self._values.append(f"{target} = {'lambda *arguments: None' if kind == 'callable' else 'object()'}")
            case _:
                raise UnrepeatableError(f"the global {target!r} cannot be written out")
        if binding[0] in ("module", "import") and plain != target:
            self._values.append(f"{target} = {plain}")


def _parameters(tree: ast.FunctionDef) -> list[ast.arg]:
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
