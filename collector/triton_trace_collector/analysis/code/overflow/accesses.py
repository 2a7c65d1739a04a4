"""Walk a kernel's TTIR for one launch, and list its memory accesses with the conditions under which each executes."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow import intervals, loops
from triton_trace_collector.analysis.code.overflow.expressions import UNBOUNDED, WIDE, Budget, Builder, Expression, Kind
from triton_trace_collector.analysis.code.overflow.values import Values
from triton_trace_proto.code.mlir import Block, MlirError, Module, Operation, Region, Type

_MASK_POSITIONS = {"tt.load": 1, "tt.store": 2, "tt.atomic_rmw": 2, "tt.atomic_cas": 3}
_ENDS_PROGRAM = re.compile(r"\b(?:exit|trap|s_endpgm|s_trap)\b")
_MAX_DEPTH = 48


class Branch(NamedTuple):
    """A condition, and whether it is true on this path."""

    condition: Expression
    is_taken: bool


class Iteration(NamedTuple):
    """A loop, and the variable that stands for its iteration."""

    loop: Operation
    number: Expression  # from 0


class Access(NamedTuple):
    """A load, store or atomic, with its offset and the conditions under which it executes."""

    operation: Operation
    offset: Expression
    conditions: list[Expression]  # it executes where all are true, if the `data_branches` are taken
    data_branches: frozenset[Branch]  # their conditions are not known
    iterations: tuple[Iteration, ...]
    lanes: list[Expression]


class Accesses(NamedTuple):
    """The accesses of a launch whose offsets may wrap, and what is needed to choose casts for them."""

    accesses: list[Access]
    program_ids: list[Expression]
    carried_by: dict[Operation, Operation]  # an addition to a 32-bit value, and the loop that carries that value
    narrow_starts: list[Operation]  # those of them that add a widened value, so that their start needs a cast too


class _Descriptor(NamedTuple):
    base: Expression
    shape: list[Expression]
    strides: list[Expression]


@dataclass(frozen=True)
class _Scope:
    """The state of the walk at one place: the known values, the branches taken and the enclosing loops."""

    names: dict[str, Expression] = field(default_factory=dict)
    path: tuple[Branch, ...] = ()
    iterations: tuple[Iteration, ...] = ()
    records: bool = True  # false while a loop's body is walked only to learn what it adds to its carried values
    depth: int = 0

    def under(self, condition: Expression, is_taken: bool = True) -> _Scope:
        """Return this scope with one more branch on its path."""
        return replace(self, path=(*self.path, Branch(condition, is_taken)))


class _Edge(NamedTuple):
    """A jump to a block: the branches that lead to it, and the values that it passes."""

    path: tuple[Branch, ...]
    values: list[Expression]


_Body = Callable[[_Scope, Expression, list[Expression]], list[Expression]]


def list_accesses(
    module: Module,
    grid: Sequence[int],
    arguments: Sequence[int | None],
    budget: Budget,
    widened: Collection[Operation],
    *,
    all_offsets: bool = False,
) -> Accesses:
    """Return the accesses whose offsets may wrap in this launch, or all whose offsets and masks are known.

    Raises MlirError and OutOfSteps.
    """
    walker = _Walker(module, grid, budget, widened, all_offsets)
    try:
        walker.walk_kernel(arguments)
    except (LookupError, ValueError, TypeError) as error:
        raise MlirError("an operation lacks the operands, types or regions of its kind") from error
    return walker.found


class _Walker:
    """Turns a kernel's operations into expressions, and collects its accesses in `found`."""

    def __init__(
        self, module: Module, grid: Sequence[int], budget: Budget, widened: Collection[Operation], all_offsets: bool
    ) -> None:
        self._module, self._budget, self._widened, self._all_offsets = module, budget, widened, all_offsets
        self._build = Builder(budget)
        self._values = Values(self._build, grid, widened, whole_offsets=all_offsets)
        self._descriptors: dict[Expression, _Descriptor] = {}
        self._may_have_ended = False
        self.found = Accesses([], self._values.program_ids, {}, [])

    def walk_kernel(self, arguments: Sequence[int | None]) -> None:
        body = self._module.kernel.regions[0]
        values = []
        for (_, kind), value in zip(body[0].arguments, arguments, strict=True):
            if kind and kind.is_pointer:
                values.append(self._build.constant(0, WIDE))
            elif kind and kind.integer_bits and value is not None:
                values.append(self._build.constant(value, kind.integer_bits))
            else:
                values.append(self._build.unknown())
        self._function(body, _Scope(), values)

    def _function(self, body: Region, caller: _Scope, arguments: list[Expression]) -> list[Expression]:
        """Walk a function's blocks, and return the values that it returns.

        An early `return` makes several blocks. Each is walked after all that lead to it, so none in a cycle is.
        """
        scope = replace(caller, names={})
        blocks = {block.label: block for block in body}
        unwalked = Counter(each.label for block in body for each in block.operations[-1].successors)
        edges = {body[0].label: [_Edge(scope.path, arguments)]}
        ready, returns = [body[0]], []
        while ready:
            block = ready.pop()
            path, values = self._join(edges.pop(block.label))
            passed, last = self._block(block, replace(scope, path=path), values), block.operations[-1]
            if last.name == "tt.return":
                returns.append(_Edge(path, passed))
            for index, (label, operands) in enumerate(last.successors if last.name in ("cf.br", "cf.cond_br") else []):
                taken = (*path, Branch(passed[0], index == 0)) if last.name == "cf.cond_br" else path
                edges.setdefault(label, []).append(_Edge(taken, self._read(scope, operands)))
                unwalked[label] -= 1
                if not unwalked[label]:
                    ready.append(blocks[label])
        return self._join(returns).values if returns and not edges else []

    def _join(self, edges: list[_Edge]) -> _Edge:
        """Merge the jumps to one block into one. A branch that was taken both ways is no longer a condition."""
        joined: list[_Edge] = []
        for edge in sorted(edges, key=lambda edge: [(each.number, is_taken) for each, is_taken in edge.path]):
            self._budget.spend(len(edge.path))
            while joined and edge.path and joined[-1].path == (*edge.path[:-1], Branch(edge.path[-1].condition, False)):
                edge = _Edge(edge.path[:-1], self._either(edge.path[-1].condition, edge.values, joined.pop().values))
            joined.append(edge)
        result = joined.pop()
        for edge in joined:
            shared = next((n for n, (a, b) in enumerate(zip(edge.path, result.path, strict=False)) if a != b), 0)
            first, second = (self._all_of(each.path[shared:]) for each in (edge, result))
            reached = Branch(self._build.apply(Kind.OR, 1, first, second), True)
            result = _Edge((*edge.path[:shared], reached), self._either(first, edge.values, result.values))
        return result

    def _either(self, condition: Expression, a: list[Expression], b: list[Expression]) -> list[Expression]:
        return [self._values.select(condition, *pair) for pair in zip(a, b, strict=True)]

    def _holds(self, branch: Branch) -> Expression:
        """Return the expression that is true where this side of the branch is taken."""
        return branch.condition if branch.is_taken else self._values.negate(branch.condition)

    def _all_of(self, path: Sequence[Branch]) -> Expression:
        both = functools.partial(self._build.apply, Kind.AND, 1)
        return functools.reduce(both, map(self._holds, path), self._build.constant(1, 1))

    def _read(self, scope: _Scope, names: list[str]) -> list[Expression]:
        """Return the expressions of these IR values. One that has none yet becomes an unknown."""
        for name in names:
            if name not in scope.names:
                scope.names[name] = self._build.unknown()
        return [scope.names[name] for name in names]

    def _block(self, block: Block, scope: _Scope, arguments: list[Expression]) -> list[Expression]:
        """Walk a block's operations, and return the operands of its terminator."""
        if scope.depth > _MAX_DEPTH:
            raise MlirError("calls and regions are nested too deeply")
        scope = replace(scope, depth=scope.depth + 1)
        scope.names.update(zip((each.name for each in block.arguments), arguments, strict=True))
        operands: list[Expression] = []
        for operation in block.operations:
            self._budget.spend(2 + len(operation.results) + len(operation.text) // 64)
            operands = self._read(scope, operation.operands)
            results = self._operation(operation, scope, operands)
            for name in operation.results:  # a region that was walked earlier may have used the name
                scope.names.pop(name, None)
            scope.names.update(zip(operation.results, results, strict=False))
        return operands

    def _operation(self, operation: Operation, scope: _Scope, operands: list[Expression]) -> list[Expression]:
        """Walk one operation, and return its results. They are missing if it is not modelled."""
        match operation.name:
            case "scf.if":
                branches = [
                    self._block(region[0], scope.under(operands[0], index == 0), [])
                    for index, region in enumerate(operation.regions)
                ]
                return self._either(operands[0], *branches) if operation.results else []
            case "scf.for":
                return self._for(operation, scope, operands)
            case "scf.while":
                self._while(operation, scope, operands)
            case "tt.call":
                return self._function(self._module.functions[operation.symbol].regions[0], scope, operands)
            case "tt.make_tensor_descriptor":
                handle, rank = self._build.unknown(), len(operands) // 2
                self._descriptors[handle] = _Descriptor(operands[0], operands[1 : rank + 1], operands[rank + 1 :])
                return [handle]
            case "tt.elementwise_inline_asm":
                self._may_have_ended |= _ENDS_PROGRAM.search(operation.text) is not None
            case name if name.startswith("tt.descriptor_") and operands[0] in self._descriptors:
                self._descriptor_access(operation, scope, self._descriptors[operands[0]], operands[1:])
            case name if name in _MASK_POSITIONS:
                if operands[0].may_wrap or self._all_offsets:
                    mask = operands[_MASK_POSITIONS[name] :][:1]
                    self._record(operation, scope, operands[0], mask, operation.types[0].shape)
            case _:
                return self._values.results(operation, operands)
        return []

    def _descriptor_access(
        self, operation: Operation, scope: _Scope, descriptor: _Descriptor, indices: list[Expression]
    ) -> None:
        """Record a descriptor's access as that of its block's first element, which is masked beyond the shape."""
        build, offset, inside = self._build, descriptor.base, []
        for index, size, stride in zip(indices, descriptor.shape, descriptor.strides, strict=False):
            offset = self._values.offset(offset, build.apply(Kind.MULTIPLY, WIDE, index, stride))
            inside += [build.apply(Kind.LESS, 1, build.constant(-1), index), build.apply(Kind.LESS, 1, index, size)]
        self._record(operation, scope, offset, inside, ())

    def _record(
        self, operation: Operation, scope: _Scope, offset: Expression, masks: list[Expression], shape: Sequence[int]
    ) -> None:
        """Add an access to `found`, if its offset is known and of interest, and it may execute."""
        is_wanted = offset.is_known and (offset.may_wrap or self._all_offsets)
        if not (scope.records and is_wanted) or self._may_have_ended:
            return
        self._budget.spend(len(scope.path))
        conditions = [*(self._holds(each) for each in scope.path if each.condition.is_known), *masks]
        if all(each.is_known and each.bounds.machine != intervals.FALSE for each in conditions):
            data_branches = frozenset(each for each in scope.path if not each.condition.is_known)
            lanes = self._values.lanes(shape)
            self.found.accesses.append(Access(operation, offset, conditions, data_branches, scope.iterations, lanes))

    def _for(self, loop: Operation, scope: _Scope, operands: list[Expression]) -> list[Expression]:
        """Walk an `scf.for`, and return its carried values after the last iteration."""
        start, stop, step, *starts = operands
        bits = self._values.bits(loop, (loop.types[0].integer_bits if loop.types else None) or WIDE, operands[:3])

        def body(inner: _Scope, iteration: Expression, carried: list[Expression]) -> list[Expression]:
            index = loops.advanced(self._build, start, step, iteration, bits)
            below_stop = self._build.apply(Kind.LESS, 1, index, stop)  # always true, but it narrows the search
            return self._block(loop.regions[0][0], inner.under(below_stop), [index, *carried])

        if loop.text.startswith("unsigned"):
            return []
        count = loops.trip_count(self._build, start, stop, step)
        types = loop.result_types if starts else []
        increments, _, _ = self._increments(scope, body, types, starts)
        self._iterate(loop, scope, body, count, lambda times: self._carried(loop, types, starts, increments, times))
        return self._carried(loop, types, starts, increments, count)

    def _while(self, loop: Operation, scope: _Scope, starts: list[Expression]) -> None:
        """Walk an `scf.while`. Unless it compares a counter with a limit, only its first iteration is covered."""
        conditions: list[Expression] = []

        def body(inner: _Scope, _: Expression, carried: list[Expression]) -> list[Expression]:
            condition, *passed = self._block(loop.regions[0][0], inner, carried)
            conditions.append(condition)
            return self._block(loop.regions[1][0], inner.under(condition), passed)

        types = loop.types if starts else []
        increments, before, changing = self._increments(scope, body, types, starts)
        counters = {
            value: (start, added.amount)
            for value, start, added in zip(before, starts, increments, strict=True)
            if added
        }
        count = loops.while_trip_count(self._build, conditions[0], counters, changing) if conditions else None
        if count is not None and count.is_known:
            self._iterate(loop, scope, body, count, lambda times: self._carried(loop, types, starts, increments, times))
        elif not self._all_offsets:  # One iteration can prove a wrap, but does not say what the loop touches.
            self._iterate(loop, scope, body, self._build.constant(1), lambda _: starts)

    def _increments(
        self, scope: _Scope, body: _Body, types: list[Type], starts: list[Expression]
    ) -> tuple[list[loops.Increment | None], list[Expression], set[Expression]]:
        """Return what an iteration adds to each carried value, those values as variables, and all that changes."""
        before = []
        for kind, _ in zip(types, starts, strict=True):
            bits = WIDE if kind.is_pointer else kind.integer_bits
            before.append(
                self._build.variable(intervals.wrap(intervals.ANYTHING, bits), bits) if bits else self._build.unknown()
            )
        if not any(each.is_known for each in before):
            return [None] * len(before), before, set()
        iteration = self._build.variable((0, 1 << WIDE), UNBOUNDED)
        # The variable of a tensor is combined with its lanes, or a transpose of it would look like no change.
        before = [
            functools.reduce(
                functools.partial(self._build.apply, Kind.XOR, value.bits), self._values.lanes(kind.shape), value
            )
            for value, kind in zip(before, types, strict=True)
        ]
        lanes = {lane for kind in types for lane in self._values.lanes(kind.shape)}
        changing = {iteration}.union(*(each.variables for each in before)) - lanes
        after = body(replace(scope, records=False), iteration, before)
        pairs = zip(before, after, strict=True)
        return (
            [loops.increment(self._build, a, b, changing) if a.is_known else None for a, b in pairs],
            before,
            changing,
        )

    def _carried(
        self,
        loop: Operation,
        types: list[Type],
        starts: list[Expression],
        increments: list[loops.Increment | None],
        times: Expression,
    ) -> list[Expression]:
        """The carried values after this many iterations."""
        values = []
        for kind, start, added in zip(types, starts, increments, strict=True):
            if added is None:
                values.append(self._build.unknown())
            elif kind.is_pointer:
                values.append(self._values.offset(start, self._build.apply(Kind.MULTIPLY, WIDE, times, added.amount)))
            else:
                bits, origin = kind.integer_bits or WIDE, next(iter(added.operations), None)
                if bits == 32 and start.bits != WIDE and origin:
                    self.found.carried_by.update(dict.fromkeys(added.operations, loop))
                    if any(term.bits == WIDE and term.is_known for term in added.terms):
                        self.found.narrow_starts.append(origin)
                bits = max(self._values.bits(each, bits, [start, *added.terms]) for each in (loop, *added.operations))
                values.append(loops.advanced(self._build, start, added.amount, times, bits, origin))
        return values

    def _iterate(
        self,
        loop: Operation,
        scope: _Scope,
        body: _Body,
        count: Expression,
        carried: Callable[[Expression], list[Expression]],
    ) -> None:
        """Walks the body once, with a variable for the iteration."""
        if scope.records and count.is_known and count.bounds.machine[1] > 0:
            number = self._build.variable((0, count.bounds.machine[1] - 1), UNBOUNDED)
            inner = scope.under(self._build.apply(Kind.LESS, 1, number, count))
            first = len(self.found.accesses)
            body(replace(inner, iterations=(*scope.iterations, Iteration(loop, number))), number, carried(number))
            # Data may send each iteration another way, so the two sides of such a branch prove nothing together.
            outside = set(scope.path)
            self.found.accesses[first:] = [
                each for each in self.found.accesses[first:] if each.data_branches <= outside
            ]
