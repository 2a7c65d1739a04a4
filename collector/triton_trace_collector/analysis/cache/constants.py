"""Matches the places where a kernel reads a global value with the IR that Triton's front end made of them."""

import ast
import math
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from triton_trace_proto.code.mlir import Module, Operation

# These functions of triton.language turn each number that they are given into a constant, and fold nothing.
_KEEP_NUMBERS = frozenset(
    {"arange", "atomic_add", "atomic_max", "atomic_min", "clamp", "fma", "full", "maximum", "minimum", "store", "where"}
)
_RUNTIME_CALLS = frozenset({"arange", "dot", "load", "program_id", "sum", *_KEEP_NUMBERS})
_PRECISION = {"f64": 1e-6, "f32": 1e-6, "f16": 2**-10, "bf16": 2**-7}
_CONSTANT = re.compile(r"(?:dense<)?(-?\d[\w.+-]*)>? :")
_RANGE_BOUND = re.compile(r"(?:start|end) = (-?\d{1,10}) ")


class FunctionCode:
    """One Python function of a kernel, with the operations that each of its lines became."""

    def __init__(
        self,
        text: str,
        module: Module,
        definitions: list[Operation],
        runtime_names: set[str],
        constexprs: dict[str, object],
    ) -> None:
        """`definitions` are the function's copies in the IR.

        `runtime_names` are parameters that are no constexprs, and `constexprs` the values of others, where known.
        """
        self._constexprs = constexprs
        self._body = getattr(ast.parse(text).body[0], "body", [])
        self._nodes = [node for statement in self._body for node in ast.walk(statement)]
        self._parents = {child: node for node in self._nodes for child in ast.iter_child_nodes(node)}
        self._runtime_names = runtime_names | self._assigned_tensors(runtime_names)
        # Lines count from the `def`, since an entry may have been built from a copy with other decorators.
        self._operations: dict[int, list[Operation]] = defaultdict(list)
        for definition in definitions:
            for start in module.frames(definition)[:1]:
                for operation in definition.walk():
                    for place in module.frames(operation)[:1]:
                        if place.file == start.file:
                            self._operations[place.line - start.line + 1].append(operation)

    def uses(self, name: str) -> list[ast.expr]:
        """Return the reads of a dotted name, except those in code that was not compiled."""
        reads = (node for node in self._nodes if isinstance(node, (ast.Name, ast.Attribute)))
        found = [node for node in reads if ast.unparse(node) == name and not self._is_left_out(node)]
        return sorted(found, key=lambda node: node.lineno)

    def index_of(self, use: ast.expr) -> int | None:
        """Return 2 for the use `name[2]`."""
        match self._parents.get(use):
            case ast.Subscript(slice=ast.Constant(value=int(index))):
                return index
        return None

    def numbers_instead(self, use: ast.expr, value: float) -> list[float]:
        """Return the constants of the use's statement, if `value` would have to be among them and is not."""
        statement = next(node for node in self._ancestors(use) if isinstance(node, ast.stmt))
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
        is_alone = sum(isinstance(node, ast.stmt) and node.lineno in lines for node in self._nodes) == 1
        is_certain = not any(isinstance(node, (ast.IfExp, ast.BoolOp, ast.ListComp)) for node in self._ancestors(use))
        if not (is_alone and is_certain and self._becomes_constant(use)):
            return []
        constants = [each for line in lines for operation in self._operations[line] for each in _constants(operation)]
        if any(_may_equal(number, element, value) for number, element in constants):
            return []
        written = {node.value for node in ast.walk(statement) if isinstance(node, ast.Constant)}
        as_written = (
            int(each) if isinstance(value, int) and float(each).is_integer() else each for each, _ in constants
        )
        numbers = list(dict.fromkeys(as_written))
        likely = [each for each in numbers if type(each) is type(value) and abs(each) not in written]
        return likely or numbers

    def _ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self._parents:
            node = self._parents[node]
            yield node

    def _is_left_out(self, use: ast.AST) -> bool:
        """Return whether the use is in code that this variant does not compile."""
        for inner, outer in pairwise([use, *self._ancestors(use)]):
            if isinstance(outer, ast.stmt) and self._has_no_operations([outer]):
                return True
            if isinstance(outer, (ast.If, ast.IfExp)) and inner is not outer.test:
                is_first = inner is outer.body or (isinstance(outer, ast.If) and inner in outer.body)
                if self._truth(outer.test) is (not is_first):
                    return True
                if isinstance(outer, ast.If) and self._has_no_operations(outer.body if is_first else outer.orelse):
                    return True
        return False

    def _truth(self, test: ast.expr) -> bool | None:
        """Return the outcome of a test of one constexpr argument, or None for any other test."""
        match test:
            case ast.Name(id=name) if name in self._constexprs:
                return bool(self._constexprs[name])
            case ast.UnaryOp(op=ast.Not(), operand=operand) if (truth := self._truth(operand)) is not None:
                return not truth
            case ast.Compare(ast.Name(id=name), [ast.Eq()], [ast.Constant(value=value)]) if name in self._constexprs:
                return self._constexprs[name] == value
        return None

    def _has_no_operations(self, statements: list[ast.stmt]) -> bool:
        """Return whether statements that would give operations if they were compiled have none."""
        lines = range(statements[0].lineno, (statements[-1].end_lineno or 0) + 1)
        has_line_numbers = any(self._operations.values())
        return has_line_numbers and any(map(self._computes, statements)) and not any(map(self._operations.get, lines))

    def _computes(self, statement: ast.stmt) -> bool:
        """Return whether the statement would give IR operations if it were compiled."""
        match statement:
            case ast.AugAssign():
                return True
            case ast.Assign(value=value) | ast.Expr(value=value) | ast.Return(value=ast.expr() as value):
                return not isinstance(value, ast.Name) and self._is_runtime(value, self._runtime_names)
        return False

    def _becomes_constant(self, use: ast.expr) -> bool:
        """Return whether the number that is read here must appear unchanged as a constant in the IR."""
        parent = self._parents[use]
        match parent:
            case ast.BinOp(left=left, right=right) | ast.Compare(left=left, comparators=[right]):
                is_identity = isinstance(parent, ast.Compare) and isinstance(parent.ops[0], (ast.Is, ast.IsNot))
                return not is_identity and self._is_runtime(right if left is use else left, self._runtime_names)
            case ast.AugAssign(target=target):
                return self._is_runtime(target, self._runtime_names)
            case ast.Assign(targets=[ast.Name()]):
                return True
            case ast.keyword(arg="other"):
                return _language_function(self._parents[parent]) == "load"
        return _language_function(parent) in _KEEP_NUMBERS

    def _assigned_tensors(self, parameters: set[str]) -> set[str]:
        """Return the local variables to which only values that are computed on the GPU are assigned."""
        known = set(parameters)
        assignments = [node for node in self._nodes if isinstance(node, ast.Assign)]
        for node in sorted(assignments, key=lambda node: node.lineno):
            if isinstance(target := node.targets[0], ast.Name):
                (known.add if self._is_runtime(node.value, known) else known.discard)(target.id)
        return known - {ast.unparse(node.target) for node in self._nodes if isinstance(node, ast.AnnAssign)}

    def _is_runtime(self, node: ast.expr, names: set[str]) -> bool:
        """Return True only for an expression that is certainly computed on the GPU."""
        match node:
            case ast.Name(id=name):
                return name in names
            case ast.BinOp(left=left, right=right):
                return self._is_runtime(left, names) or self._is_runtime(right, names)
            case ast.UnaryOp(operand=inner) | ast.Subscript(value=inner) | ast.Call(ast.Attribute(inner, attr="to")):
                return self._is_runtime(inner, names)
        return _language_function(node) in _RUNTIME_CALLS


def _language_function(node: ast.AST) -> str | None:
    """Return `load` for a call of `tl.load` or `gl.load`, and None for any node that is no such call."""
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="tl" | "gl"), attr=name)):
            return name
    return None


def _constants(operation: Operation) -> list[tuple[float, str]]:
    """Return the numbers in an operation, each with its type. One that cannot be read is NaN."""
    if operation.name == "tt.make_range":
        return [(int(bound), "i32") for bound in _RANGE_BOUND.findall(operation.text)]
    match = _CONSTANT.match(operation.text.strip())
    if operation.name != "arith.constant" or not (match and operation.types):
        return []
    text, element = match[1], operation.types[0].element
    try:
        if text.startswith("0x") and element == "f32":
            return [(struct.unpack(">f", bytes.fromhex(text[2:]))[0], element)]
        return [(int(text) if operation.types[0].integer_bits else float(text), element)]
    except (ValueError, struct.error):
        return [(math.nan, element)]


def _may_equal(number: float, element: str, value: float) -> bool:
    """Return whether `value`, converted to the type `element`, may have become `number`."""
    if isinstance(number, int):
        return bool((int(value) - number) % 2 ** min(int(element[1:]), 64) == 0)
    if not math.isfinite(number):
        return math.isnan(number) or abs(value) > 65504  # the largest f16
    is_tiny = element != "f64" and abs(value) < (1e-4 if element == "f16" else 1e-37) > abs(number)
    return element not in _PRECISION or is_tiny or math.isclose(number, value, rel_tol=_PRECISION[element])
