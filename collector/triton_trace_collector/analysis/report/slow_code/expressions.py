"""Writes out and evaluates the integer expressions behind a kernel's strides, offsets and bounds."""

import ast
import operator
from collections.abc import Callable, Mapping
from functools import reduce

from triton_trace_proto.code.graph import Value
from triton_trace_proto.code.symptoms.computed import GRID_SIZE, OPERATORS, Computed, operand
from triton_trace_proto.code.symptoms.values import constant, inputs, made_by

GRID_SIZES = tuple(f"tl.num_programs({axis})" for axis in range(3))  # are treated as variables
_BINARY: dict[type[ast.AST], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.LShift: lambda a, b: a << (b & 63),
    ast.RShift: lambda a, b: a >> (b & 63),
}
_CALLS: dict[str, Callable[[int, int], int]] = {"min": min, "max": max, "tl.cdiv": lambda a, b: -(a // -b)}


def written(computed: Computed, parameters: Mapping[int | None, str | None], constants: Mapping[int, str]) -> ast.expr:
    """Return an expression of the IR as Python. `constants` has the names to show in place of some numbers."""

    def tree(value: Value) -> ast.expr:
        if (number := constant(value)) is not None:
            return ast.Name(constants[number]) if number in constants else ast.Constant(number)
        if value.parameter is not None:
            return ast.Name(parameters[value.parameter] or "")
        if value.node and made_by(value) == GRID_SIZE:
            return ast.Name(GRID_SIZES["xyz".index(value.node.operation.text[0])])
        name, (left, right) = OPERATORS[made_by(value)], map(operand, inputs(value))
        if name == "//" and (dividend := _rounded_up(left, right)):
            name, left = "tl.cdiv", dividend
        if name in _CALLS:
            return ast.Call(ast.Name(name), [tree(left), tree(right)], [])
        return ast.BinOp(tree(left), _operator(name), tree(right))

    return reduce(lambda left, right: ast.BinOp(left, ast.Mult(), right), map(tree, computed.factors))


def evaluate(expression: ast.AST, values: Mapping[str, int]) -> int | None:
    """Return an expression's value, or None if it has a name without a value, or is not of integers."""
    match expression:
        case ast.Constant(int(number)):
            return number
        case ast.Name(name):
            return values.get(name)
        case ast.BinOp(left, op, right):
            function = _BINARY.get(type(op))
        case ast.Call(callee, [left, right]):
            function = _CALLS.get(ast.unparse(callee))
        case _:
            return None
    first, second = evaluate(left, values), evaluate(right, values)
    if function is None or first is None or second is None:
        return None
    try:
        return function(first, second)
    except ZeroDivisionError:
        return None


def names_in(expression: ast.AST) -> list[str]:
    """Return the arguments in an expression, from left to right."""
    if isinstance(expression, ast.Name):
        return [] if expression.id in GRID_SIZES else [expression.id]
    parts = expression.args if isinstance(expression, ast.Call) else ast.iter_child_nodes(expression)
    return list(dict.fromkeys(name for each in parts for name in names_in(each)))


def named_factors(expression: ast.AST) -> list[str]:
    """Return the arguments that are factors of a whole expression."""
    match expression:
        case ast.BinOp(left, ast.Mult(), right):
            return named_factors(left) + named_factors(right)
        case ast.Name():
            return names_in(expression)
    return []


def _operator(symbol: str) -> ast.operator:
    parsed = ast.parse(f"a {symbol} b", mode="eval").body
    assert isinstance(parsed, ast.BinOp)
    return parsed.op


def _rounded_up(dividend: Value, divisor: Value) -> Value | None:
    """Return x if the dividend is `x + divisor - 1`, in one of the forms that tl.cdiv becomes."""

    def parts(value: Value) -> tuple[object, ...]:
        return (OPERATORS.get(made_by(value)), *map(operand, inputs(value)))

    match parts(dividend):
        case ("+", Value() as x, Value() as rest) if (number := constant(rest)) is not None:
            return x if number + 1 == constant(divisor) else None
        case ("+", Value() as x, Value() as rest):
            match parts(rest):
                case ("-", Value() as same, Value() as one) if same is divisor and constant(one) == 1:
                    return x
        case ("-", Value() as total, Value() as one) if constant(one) == 1:
            match parts(total):
                case ("+", Value() as x, Value() as same) if same is divisor:
                    return x
    return None
