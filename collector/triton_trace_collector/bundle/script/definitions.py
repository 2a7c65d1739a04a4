"""Writes a kernel and its callees into one module, with the globals that they read."""

import ast
import re

from triton_trace_collector.bundle.script.functions import Binding, Functions, parameters
from triton_trace_collector.bundle.script.values import UnrepeatableError

# The script's own names.
_RESERVED = (
    *("os", "sys", "types", "repeat", "launch", "signature", "constexprs", "attributes", "source", "target"),
    *("options", "compiled", "arguments", "tensor", "device", "stand_in"),
)


class Definitions:
    """The source of a kernel, its callees and their globals. Names that clash between modules get a trailing `_`."""

    def __init__(self, functions: Functions) -> None:
        self.functions = functions
        self._meanings: dict[str, object] = {"triton": {"": ["module", "triton"]}} | dict.fromkeys(_RESERVED)
        self._imports: list[str] = []
        self._values: list[str] = []
        self._links: list[str] = []
        self.functions.names = [
            self._reserve_name(tree.name, {"": ["function", index]})[0]
            for index, tree in enumerate(self.functions.trees)
        ]
        self._bodies = [self._definition(index) for index in range(len(self.functions.trees))]
        self.kernel, self.kernel_tree = self.functions.names[0], self.functions.trees[0]

    def text(self) -> str:
        """The module's source. Callees come first, since a parameter's default value may name one."""
        sections = ["\n".join(self._imports), "\n".join(self._values), *reversed(self._bodies), "\n".join(self._links)]
        return "\n\n\n".join(filter(None, sections))

    def has_undefined_annotations(self) -> bool:
        annotations = [a.annotation for tree in self.functions.trees for a in parameters(tree)]
        annotations += [tree.returns for tree in self.functions.trees]
        used = {node.id for each in annotations if each for node in ast.walk(each) if isinstance(node, ast.Name)}
        return not used <= {*self._meanings, "int", "float", "bool", "str"}

    def _reserve_name(self, name: str, meaning: object) -> tuple[str, bool]:
        """Reserve a name for `meaning`, adding `_` until it is free. Returns the name, and whether it is new."""
        while self._meanings.get(name, meaning) != meaning:
            name += "_"
        is_new = name not in self._meanings
        self._meanings[name] = meaning
        return name, is_new

    def _definition(self, index: int) -> str:
        entry, tree = self.functions.entries[index], self.functions.trees[index]
        uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
        renamed = {root: self._define(root, meaning) for root, meaning in self.functions.globals_of(index).items()}
        if any(renamed.get(a.arg, a.arg) != a.arg for a in parameters(tree)):
            raise UnrepeatableError("two of its globals share a name")
        lines = [line.encode() for line in self.functions.texts[index].rstrip().split("\n")]
        for node in sorted(uses, key=lambda node: node.col_offset, reverse=True):
            if renamed.get(node.id, node.id) != node.id:
                line = lines[node.lineno - 1]
                lines[node.lineno - 1] = (
                    line[: node.col_offset] + renamed[node.id].encode() + line[node.end_col_offset :]
                )
        text = re.sub(r"\Adef\s+\w+", f"def {self.functions.names[index]}", b"\n".join(lines).decode())
        return f"@{entry.decorator}{'(noinline=True)' * entry.noinline}\n{text}"

    def _define(self, root: str, members: dict[str, Binding]) -> str:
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

    def _fits(self, root: str, members: dict[str, Binding]) -> bool:
        """Whether `root` can name a module with these attributes, without changing any that it already has."""
        agrees = all(self._meanings.get(f"{root}.{rest}", binding) == binding for rest, binding in members.items())
        return agrees and self._meanings.get(root, "module") == "module"

    def _bind(self, target: str, binding: Binding) -> None:
        statement = self.functions.statement(target, binding)
        self._imports += statement.imports
        if statement.assignment:
            (self._links if statement.uses_functions else self._values).append(statement.assignment)
