"""Edits operations of a kernel's TTIR for a trial. The replay process does that, so it uses only the standard library.

The causes of slow code are found in the TTIR, where callees are inlined and equal expressions are computed once. An
edit gives the compiler what following the advice would. The edited kernel is never run, and its results would differ.
"""

import enum
from collections.abc import Iterable
from typing import NamedTuple

from triton_trace_proto.code.mlir import Module, Operation

# An inclusive comparison's exclusive form, and which of its operands is the bound.
_EXCLUSIVE = {"le": ("lt", 1), "gt": ("ge", 1), "ge": ("gt", 0), "lt": ("le", 0)}


class Edit(str, enum.Enum):
    MULTIPLE = "multiple"  # make an integer result a multiple of 16
    EXCLUSIVE_BOUND = "exclusive_bound"  # make `i <= last` into `i < end`, where end is a multiple of 16
    FOR_LOOP = "for_loop"  # make a `while` into a `for` loop, whose number of iterations is not a constant
    TAKE_THEN = "take_then"  # keep only this branch of an `if`
    TAKE_ELSE = "take_else"
    REMOVE = "remove"  # an operation without results


class Site(NamedTuple):
    """Names the operations that one place in the user's code became. Unrolling and inlining can make several."""

    name: str
    line: int
    column: int | None
    type: str  # tells `n + 1` from `n + 1 + offsets`, which start in the same column


def site_of(module: Module, operation: Operation) -> Site | None:
    """Return an operation's site, or None if it has no line."""
    if (place := module.place(operation)) is None:
        return None
    type = operation.types[0].text if operation.types and not operation.regions else ""
    return Site(operation.name, place.line, module.column(operation), type)


def edited(ttir: str, edits: Iterable[tuple[Edit, Site]]) -> str:
    """Return the TTIR with these edits made. Raises ValueError if one does not apply."""
    module, lines = Module(ttir), dict(enumerate(ttir.split("\n"), 1))
    operations = [each for top in module.operations for each in top.walk()]
    for edit, site in edits:
        found = [each for each in operations if each.name == site.name and site_of(module, each) == site]
        if not found:
            raise ValueError(f"the TTIR has no {site.name} on line {site.line}")
        for operation in found:
            lines |= _replacements(edit, operation, lines[operation.line])
    return "\n".join(lines.values())


def _replacements(edit: Edit, operation: Operation, line: str) -> dict[int, str]:
    """Return the new text of each line that an edit changes. `line` is the operation's first."""
    at, new, location = operation.line, f"%trial.{operation.line}", operation.location
    match edit:
        case Edit.MULTIPLE:
            product = _times_16(operation.results[0], new, operation)
            return {at: f"{new} = {line.partition(' = ')[2]}\n{product}"}
        case Edit.EXCLUSIVE_BOUND:
            predicate, operands = operation.text.partition(",")[0], list(operation.operands)
            exclusive, bound = _EXCLUSIVE[predicate[1:]]
            product, operands[bound] = _times_16(new, operands[bound], operation), new
            comparison = f"arith.cmpi {predicate[0]}{exclusive}, {', '.join(operands)} : {operation.types[0].text}"
            return {at: f"{product}\n{operation.results[0]} = {comparison} {location}"}
        case Edit.FOR_LOOP:
            return _for_loop(operation, line, new)
        case Edit.TAKE_THEN | Edit.TAKE_ELSE:
            constant = f"{new} = arith.constant {'true' if edit is Edit.TAKE_THEN else 'false'} {location}"
            return {at: f"{constant}\n{line.replace(f'scf.if {operation.operands[0]}', f'scf.if {new}', 1)}"}
        case Edit.REMOVE:
            return {at: ""}


def _times_16(result: str, factor: str, beside: Operation) -> str:
    type, sixteen = beside.types[0], f"%trial.{beside.line}.sixteen"
    return (
        f"{sixteen} = arith.constant {'dense<16>' if type.shape else 16} : {type.text} {beside.location}\n"
        f"{result} = arith.muli {factor}, {sixteen} : {type.text} {beside.location}"
    )


def _for_loop(loop: Operation, header: str, new: str) -> dict[int, str]:
    """Replace a `while` loop's test by a counter. The loop carries the values that the test passes to its body."""
    (test,), (body,) = loop.regions
    condition, last = test.operations[-1], body.operations[-1]
    carried = [each.name for each in test.arguments]
    order = [carried.index(name) for name in condition.operands[1:]]
    types = ", ".join(each.text for each in condition.types)
    initial = ", ".join(f"{each.name} = {loop.operands[at]}" for each, at in zip(body.arguments, order, strict=True))
    return dict.fromkeys(range(loop.line, body.operations[0].line), "") | {
        loop.line: (
            f"{new}.start = arith.constant 0 : i32 {loop.location}\n"
            f"{new}.step = arith.constant 1 : i32 {loop.location}\n"
            f"{new}.end = tt.get_num_programs x : i32 {loop.location}\n"
            f"{header.partition('scf.while')[0]}scf.for {new} = {new}.start to {new}.end step {new}.step "
            f"iter_args({initial}) -> ({types}) : i32 {{"
        ),
        last.line: f"scf.yield {', '.join(last.operands[at] for at in order)} : {types} {last.location}",
    }
