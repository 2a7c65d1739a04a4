"""Finds what the compiler would have to know to make one load or store wider."""

from __future__ import annotations

import enum
from collections.abc import Collection, Iterator
from typing import NamedTuple

from triton_trace_proto.code.figures import Access, AccessKind
from triton_trace_proto.code.graph import Value
from triton_trace_proto.code.mlir import Operation
from triton_trace_proto.code.symptoms import axis_info
from triton_trace_proto.code.symptoms.axis_info import MULTIPLE, Assumption, Axis, Claim
from triton_trace_proto.code.symptoms.computed import Computed, Leaf, find_computed, operand
from triton_trace_proto.code.symptoms.values import Ttir, constant, inputs, made_by, sources

_DIVISIONS = ("arith.divsi", "arith.divui", "arith.shrsi", "arith.shrui")


class Obstacle(enum.Enum):
    """What keeps an access narrow."""

    POINTER = enum.auto()  # a pointer parameter that is not known to be on a 16-byte boundary
    STRIDE = enum.auto()  # this and the next two: a parameter, constant or expression not known to be a multiple of 16
    OFFSET = enum.auto()
    MASK_BOUND = enum.auto()
    INNER_STRIDE = enum.auto()  # a factor between neighboring elements that is not known to be 1
    LOADED_OFFSET = enum.auto()  # a scalar offset or pointer that the kernel loads
    COMPARISON = enum.auto()  # a mask such as `i <= n`, which can change in the middle of any aligned run


class Cause(NamedTuple):
    """An obstacle, which is a parameter, a constant, an expression of those, or the result of an operation."""

    obstacle: Obstacle
    parameter: int | None = None
    constant: int | None = None
    operation: Operation | None = None
    is_divided: bool = False  # the address or mask has a quotient of it
    computed: Computed | None = None

    @property
    def subject(self) -> tuple[int, ...]:
        """What it is about, whatever the obstacle. Parameters sort first."""
        if self.computed:
            return 1, 0, *sorted(self.computed.parameters)
        line = self.operation.line if self.operation else 0
        return line, self.constant or 0, self.parameter or 0


class Narrow(NamedTuple):
    """An access, and how wide it would be without its causes."""

    access: Access
    possible_bytes: int
    causes: list[Cause]
    can_be_tried: bool


def widest_bytes(access: Access) -> int:
    """Return the width that an access has if nothing holds it back."""
    return min((access.elements_per_thread or 1) * (access.element_bytes or 1), MULTIPLE)


class WidthSearch:
    """Looks for the fewest assumptions under which one access is as wide as it can get."""

    def __init__(self, ttir: Ttir, access: Access, operands: list[Value], constant_strides: Collection[int]) -> None:
        self.steps, self._constant_strides = 0, constant_strides
        self._ttir, self._access, self._pointer = ttir, access, operands[0]
        self._mask = operands[1:2] if access.kind is AccessKind.LOAD else operands[2:3]
        self._values = sources([self._pointer, *self._mask], lambda value: not axis_info.is_modelled(value))
        self._assumes_alignment = False
        self._known = axis_info.analyse(ttir, self._values)
        self._computed = {each.result: each for each in find_computed(ttir, self._values) if self._is_odd(each.result)}
        self._blamed: Collection[Leaf] = ()

    def run(self, blamed: Collection[Leaf] = ()) -> Narrow | None:
        """Return the access with its causes, if any are found. It prefers to name what is in `blamed`."""
        self._blamed, self._assumes_alignment = blamed, False
        now = max(self._width([]), self._access.width_bytes or 0)
        if now >= widest_bytes(self._access):
            return None
        candidates = self._candidates()
        contiguous = [[*candidates, each] for each in self._inner_strides()]
        if narrow := self._first_to_widen([candidates, *contiguous], now):
            return narrow
        # A block that runs down a column starts at any element, as its stride along the row is compiled in as 1.
        # Transposing the tensor changes both strides, which no trial can do.
        self._assumes_alignment = self._access.coalesced is False or bool(self._access.stride_parameters)
        return self._first_to_widen(contiguous, now) if self._assumes_alignment else None

    def _first_to_widen(self, attempts: list[list[Assumption]], now: int) -> Narrow | None:
        for assumptions in attempts:
            if (possible := self._width(assumptions)) > now:
                needed = self._with_whole_products(self._fewest(assumptions, possible), possible)
                causes = list(dict.fromkeys(self._cause(each, needed, possible) for each in needed))
                if not self._assumes_alignment or any(each.claim is Claim.ONE for each in needed):
                    return Narrow(self._access, possible, causes, can_be_tried=not self._assumes_alignment)
        return None

    def _fewest(self, assumptions: list[Assumption], possible: int) -> list[Assumption]:
        """Return few assumptions that give this width. Where there is a choice, the earlier ones are kept."""
        needed = list(assumptions)
        for each in reversed(assumptions):
            if self._width(fewer := [other for other in needed if other != each]) == possible:
                needed = fewer
        plain = (each for each in assumptions if each.value not in self._computed and len(needed) > 1)
        return next(([each] for each in plain if self._width([each]) == possible), needed)

    def _with_whole_products(self, needed: list[Assumption], possible: int) -> list[Assumption]:
        """Blame the product `H * D` in place of H, which is no more at fault than D."""
        for each in [each for each in needed if each.value.parameter is not None and not self._is_blamed(each.value)]:
            products = [
                Assumption(product.result, Claim.MULTIPLE)
                for product in self._computed.values()
                if each.value.parameter in product.parameters and sum(map(self._can_be_padded, product.factors)) > 1
            ]
            instead = list(dict.fromkeys([*products, *(other for other in needed if other != each)]))
            if products and self._width(instead) == possible:
                needed = self._fewest(instead, possible)
        return needed

    def _is_blamed(self, value: Value) -> bool:
        return Leaf.of(value) in self._blamed

    def _is_odd(self, value: Value) -> bool:
        return value in self._known and any(
            each.divisibility < MULTIPLE for each in self._known[value].axes or [Axis()]
        )

    def _can_be_padded(self, value: Value) -> bool:
        """Return whether a value may not be a multiple of 16, and is no small number such as the 2 in `2 * n`."""
        number = constant(value)
        return self._is_odd(value) and (number is None or number > MULTIPLE)

    def _candidates(self) -> list[Assumption]:
        """Return all that might help, with what is easiest to change first."""
        types = {value: self._ttir.type_of(value) for value in self._values if value in self._known}
        odd = list(filter(self._is_odd, types))
        multiples = [
            *(each for each in odd if each.parameter is not None and types[each].integer_bits != 1),
            *(each for each in odd if (constant(each) or 0) > MULTIPLE),
            *(each for each in odd if made_by(each) in ("tt.load", "tt.int_to_ptr") and not types[each].shape),
            *self._computed,
        ]
        multiples.sort(key=self._is_blamed, reverse=True)
        return [
            *(Assumption(each, Claim.MULTIPLE) for each in multiples),
            *(Assumption(each, Claim.UNIFORM) for each in types if self._includes_bound(each)),
        ]

    def _includes_bound(self, value: Value) -> bool:
        """Return whether this is a comparison such as `i <= last` or `i <= n - 1`, with one bound for all programs."""
        if not value.node or made_by(value) != "arith.cmpi" or len(inputs(value)) != 2:
            return False
        if not (order := {"le": 1, "gt": 1, "ge": -1, "lt": -1}.get(axis_info.predicate(value.node.operation))):
            return False
        indices, bound = inputs(value)[::order]
        parts = sources([bound], lambda each: not axis_info.is_modelled(each))
        is_fixed = all(each.parameter is not None or (each.node and axis_info.is_modelled(each)) for each in parts)
        return is_fixed and any(each.contiguity >= MULTIPLE for each in self._known[indices].axes)

    def _inner_strides(self) -> list[Assumption]:
        """Return the strides that multiply an index, with the likeliest to be the innermost first."""
        strides = {
            factor: (self._known[factor].axis(0).divisibility, shape[-1] == 1)
            for product, factor in self._factors()
            if (shape := self._ttir.type_of(product).shape) and factor in self._known
            if factor.parameter is not None or constant(factor) in self._constant_strides
        }
        return [Assumption(each, Claim.ONE) for each in sorted(strides, key=strides.__getitem__)]

    def _factors(self) -> Iterator[tuple[Value, Value]]:
        for product in (each for each in self._values if made_by(each) == "arith.muli"):
            yield from ((product, operand(factor)) for factor in inputs(product))

    def _width(self, assumptions: Collection[Assumption], *, masked: bool = True) -> int:
        """Return the bytes that one instruction could move under these assumptions."""
        self.steps += len(self._values)
        known, size = axis_info.analyse(self._ttir, self._values, assumptions), self._access.element_bytes or 1
        axes = known[self._pointer].axes if self._pointer in known else ()
        if not axes:
            return size
        inner = max(range(len(axes)), key=lambda at: (axes[at].contiguity, at))
        runs = [known.get(each, axis_info.Info()).axis(inner).constancy for each in self._mask if masked]
        aligned = MULTIPLE if self._assumes_alignment else max(axes[inner].divisibility // size, 1)
        elements = min(axes[inner].contiguity, aligned, *runs)
        return min(elements * size, widest_bytes(self._access))

    def _cause(self, assumption: Assumption, needed: list[Assumption], possible: int) -> Cause:
        value, claim = assumption
        computed = self._computed.get(value)
        if value.node and constant(value) is None and not computed:
            obstacle = Obstacle.COMPARISON if claim is Claim.UNIFORM else Obstacle.LOADED_OFFSET
            return Cause(obstacle, operation=value.node.operation)
        if claim is Claim.ONE:
            obstacle = Obstacle.INNER_STRIDE
        elif self._ttir.type_of(value).is_pointer:
            obstacle = Obstacle.POINTER
        elif self._width([each for each in needed if each != assumption], masked=False) >= possible:
            obstacle = Obstacle.MASK_BOUND
        else:
            is_stride = computed.multiplies_index if computed else any(each is value for _, each in self._factors())
            obstacle = Obstacle.STRIDE if is_stride else Obstacle.OFFSET
        dividends = [each for one in self._values if made_by(one) in _DIVISIONS for each in inputs(one)[:1]]
        is_divided = value in sources(dividends, lambda each: not axis_info.is_modelled(each))
        operation = value.node.operation if computed and value.node else None
        return Cause(obstacle, value.parameter, constant(value), operation, is_divided, computed)
