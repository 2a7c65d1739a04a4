"""Write the cast that cures an overflow into the user's own source line."""

import ast
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow import Cast
from triton_trace_proto.code.mlir import Module, Operation

_OPERATORS = {"arith.addi": ast.Add, "arith.subi": ast.Sub, "arith.muli": ast.Mult, "arith.shli": ast.LShift}
_ALWAYS_TENSORS = ("program_id", "num_programs", "arange")
_MAX_SOURCE_CHARACTERS = 200_000


class Source(NamedTuple):
    first_line: int
    text: str  # of one function, from its `def`


class Edit(NamedTuple):
    """A line of source to show to the user, with its casts written in."""

    line: int
    text: str
    is_new: bool = False  # it goes before that line, not in its place


class _Change(NamedTuple):
    """A replacement of some bytes within one source line."""

    line: int  # in the function's text, from 1
    start: int  # in bytes, as Python counts columns
    end: int
    text: str


def edits(module: Module, casts: list[Cast], source: Source) -> dict[Cast, list[Edit]]:
    """Return the source lines that make each cast in one function. One whose expression is not found has none."""
    text = textwrap.dedent(source.text)
    try:
        tree = ast.parse(text if len(text) <= _MAX_SOURCE_CHARACTERS else "")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    function = _Function(module, tree, text.encode().splitlines(), source.first_line)
    changes = {cast: function.changes(cast.operation) for cast in casts if cast.loop is None}
    every = {change for each in changes.values() for change in each}
    return {
        cast: function.before_loop(cast.operation, cast.loop)
        if cast.loop
        else [function.edited(line, every) for line in sorted({change.line for change in changes[cast]})]
        for cast in casts
    }


class _Function:
    """Finds the Python expressions behind IR operations in one function, and rewrites them."""

    def __init__(self, module: Module, tree: ast.Module, lines: list[bytes], first_line: int) -> None:
        self._module, self._lines, self._before = module, lines, first_line - 1
        self._nodes = list(ast.walk(tree))

    def changes(self, operation: Operation) -> list[_Change]:
        """Return the replacements that make this operation compute in 64 bits."""
        if operation.name == "arith.trunci":
            casts = [each for each in self._on_line(operation) if isinstance(each, ast.Attribute)]
            narrow = [each for each in casts if each.attr in ("int32", "uint32")]
            return self._replace(narrow[0], "tl.int64") if len(narrow) == 1 else []
        found = self._arithmetic(operation)
        if found is None:
            return []
        # The compiler computes equal expressions once, and names only the first.
        equal = [each for each in self._nodes if type(each) is type(found) and self._text(each) == self._text(found)]
        return [change for each in equal for change in self._widen(_operand(each))]

    def before_loop(self, operation: Operation, loop: Operation) -> list[Edit]:
        """Return a new line that casts a carried value before its loop. Triton refuses such a cast inside it."""
        statements = [each for each in self._on_line(operation) if isinstance(each, ast.Assign | ast.AugAssign)]
        targets = [each.target if isinstance(each, ast.AugAssign) else each.targets[0] for each in statements]
        if len(targets) != 1 or not isinstance(target := targets[0], ast.Name):
            return []
        # An outer loop carries the value too, unless it starts again there.
        loops = [each for each in self._nodes if isinstance(each, ast.For | ast.While) and _holds(each, target)]
        stores = [
            each
            for each in self._nodes
            if isinstance(each, ast.Name) and each.id == target.id and isinstance(each.ctx, ast.Store)
        ]
        start = max((each.lineno for each in stores if loops and each.lineno < loops[-1].lineno), default=0)
        line = next((each.lineno for each in loops if each.lineno > start), None)
        return [Edit(line + self._before, f"{target.id} = tl.cast({target.id}, tl.int64)", is_new=True)] if line else []

    def edited(self, line: int, changes: set[_Change]) -> Edit:
        """Return one line with its replacements applied."""
        text, end = self._lines[line - 1], len(self._lines[line - 1])
        for change in sorted((each for each in changes if each.line == line), reverse=True):
            if change.end <= end:
                text, end = text[: change.start] + change.text.encode() + text[change.end :], change.start
        return Edit(line + self._before, text.decode().strip())

    def _line(self, operation: Operation) -> int | None:
        place = self._module.place(operation)
        return place.line - self._before if place else None

    def _on_line(self, operation: Operation) -> Iterator[ast.AST]:
        line = self._line(operation)
        return (each for each in self._nodes if getattr(each, "lineno", 0) == line)

    def _arithmetic(self, operation: Operation) -> ast.BinOp | ast.AugAssign | None:
        """Return the Python expression that this arithmetic operation came from, if that is unambiguous.

        Up to 3.7 Triton points at the right operand, and counts from 0. Later it points at the whole expression.
        """
        line, column, operator = self._line(operation), self._module.column(operation), _OPERATORS.get(operation.name)
        nodes = [
            each for each in self._nodes if isinstance(each, ast.BinOp | ast.AugAssign) and type(each.op) is operator
        ]
        rights = {each: each.right if isinstance(each, ast.BinOp) else each.value for each in nodes}
        on_line = [each for each in nodes if line in (each.lineno, rights[each].lineno)]
        if margin := self._module.column(self._module.kernel):
            at_column = [each for each in on_line if (each.lineno, each.col_offset + margin) == (line, column)]
        else:
            at_column = [each for each in on_line if (rights[each].lineno, rights[each].col_offset) == (line, column)]
        # In `a * b * c`, one cast serves both.
        candidates = at_column or on_line
        return candidates[-1] if len({_operand(each) for each in candidates}) == 1 else None

    def _widen(self, node: ast.expr) -> list[_Change]:
        """Return the replacement that casts this expression to tl.int64.

        `.to` is shorter, but a constexpr lacks it, and so does an argument whose value is 1.
        """
        is_tensor = isinstance(node, ast.Call) and getattr(node.func, "attr", "") in _ALWAYS_TENSORS
        text = self._text(node)
        return self._replace(node, f"{text}.to(tl.int64)" if is_tensor else f"tl.cast({text}, tl.int64)")

    def _replace(self, node: ast.expr, text: str) -> list[_Change]:
        is_on_one_line = node.end_lineno == node.lineno
        return [_Change(node.lineno, node.col_offset, node.end_col_offset or 0, text)] if is_on_one_line else []

    def _text(self, node: ast.expr | ast.stmt) -> str:
        lines = self._lines[node.lineno - 1 : node.end_lineno]
        lines[-1] = lines[-1][: node.end_col_offset]
        return b"\n".join(lines)[node.col_offset :].decode()


def _operand(node: ast.BinOp | ast.AugAssign) -> ast.expr:
    """The operand to cast: the leftmost, so that all which follows it has 64 bits."""
    if isinstance(node, ast.AugAssign):
        return node.value
    while isinstance(node.left, ast.BinOp) and type(node.left.op) in _OPERATORS.values():
        node = node.left
    return node.right if isinstance(node.left, ast.Constant) else node.left


def _holds(outer: ast.stmt, inner: ast.expr) -> bool:
    """Return whether the expression starts within the statement's lines."""
    return outer.lineno <= inner.lineno <= (outer.end_lineno or 0)
