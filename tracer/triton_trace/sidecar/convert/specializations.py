"""Notices a kernel that is compiled again for another specialization, and proposes trials of do_not_specialize."""

from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from triton_trace.sidecar.convert.compile_spans import ReplayRequest
from triton_trace_proto.trials.changes import SetParameterAttribute
from triton_trace_proto.trials.records import Trial, Until

_MAX_KERNELS = 1000
_MAX_VARIANTS = 8
_MAX_ARGUMENTS = 3


class _Argument(msgspec.Struct):
    name: str
    type: str
    value: str | None = None
    attributes: dict[str, object] = {}
    declared_constexpr: bool = False


class _Variant(NamedTuple):
    recipe_id: str
    arguments: list[_Argument]


class SpecializationWatcher:
    def __init__(self) -> None:
        self._variants: OrderedDict[tuple[str, str], deque[_Variant]] = OrderedDict()  # by job and kernel

    def trials_for(self, request: ReplayRequest, arguments_json: str) -> list[tuple[str, Trial]]:
        """Take a compile. Return the trials, each with its recipe's id, that its difference from the nearest needs."""
        task, new = (
            request.task,
            _Variant(request.task.recipe_id, msgspec.json.decode(arguments_json, type=list[_Argument])),
        )
        seen = self._variants.setdefault((task.job, task.kernel), deque(maxlen=_MAX_VARIANTS))
        self._variants.move_to_end((task.job, task.kernel))
        if len(self._variants) > _MAX_KERNELS:
            self._variants.popitem(last=False)
        if any(each.recipe_id == new.recipe_id for each in seen):
            return []
        alike = [each for each in reversed(seen) if _names(each) == _names(new)]
        seen.append(new)
        nearest = min(alike, key=lambda each: len(_differences(each, new)), default=None)
        return list(_trials(nearest, new))[:_MAX_ARGUMENTS] if nearest else []


def _names(variant: _Variant) -> list[str]:
    return [argument.name for argument in variant.arguments]


def _differences(one: _Variant, other: _Variant) -> list[int]:
    return [index for index, pair in enumerate(zip(one.arguments, other.arguments, strict=True)) if pair[0] != pair[1]]


def _trials(one: _Variant, other: _Variant) -> Iterator[tuple[str, Trial]]:
    """Yield a trial without each specialization that only one side has, unless the other side is that very compile."""
    differences = _differences(one, other)
    for index in differences:
        for specialized, general in ((one, other), (other, one)):
            argument, counterpart = specialized.arguments[index], general.arguments[index]
            is_one = counterpart.type == "constexpr" and not counterpart.declared_constexpr and counterpart.value == "1"
            is_general = (
                counterpart.type == argument.type and not counterpart.attributes.items() >= argument.attributes.items()
            )
            earlier = [each.type for each in specialized.arguments[:index]]
            # A tensor descriptor is several parameters of the IR, so the position after one is not known.
            is_placed = not any(each.startswith("tensordesc") for each in earlier)
            if argument.attributes and is_placed and (is_one or (is_general and len(differences) > 1)):
                parameter = sum(each not in ("constexpr", "()") for each in earlier)
                lost = sorted(argument.attributes.keys() - counterpart.attributes.keys())
                changes = tuple(SetParameterAttribute(parameter, name, None) for name in lost)
                yield specialized.recipe_id, Trial(changes, Until.ASSEMBLY)
