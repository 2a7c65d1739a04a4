"""Finds the dots that do not run on tensor cores although the GPU has them for their type."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from triton_trace_proto.code.figures import CodeFigures, Dot
from triton_trace_proto.code.symptoms.targets import Target
from triton_trace_proto.trials.changes import Change, UseTf32

SMALLEST_TILE = 16  # Every Triton version has tensor-core instructions for this M, N and K.


class Hindrance(enum.Enum):
    IEEE = enum.auto()
    SMALL_TILE = enum.auto()
    UNKNOWN = enum.auto()


@dataclass
class SlowDots:
    """The dots of a kernel that do not run on tensor cores for the same reason."""

    dots: list[Dot]  # those in loops first
    hindrance: Hindrance
    changes: tuple[Change, ...]  # that remove the hindrance. Empty if no trial can


def find_slow_dots(figures: CodeFigures, target: Target) -> Iterator[SlowDots]:
    groups: dict[Hindrance, list[Dot]] = {}
    for dot in sorted(figures.dots, key=lambda dot: dot.loop is None):
        if dot.tensor_cores is False and dot.operands and all(map(target.tensor_cores_take, dot.operands)):
            groups.setdefault(_hindrance(dot, target), []).append(dot)
    for hindrance, dots in groups.items():
        yield SlowDots(dots, hindrance, (UseTf32(),) if hindrance is Hindrance.IEEE else ())


def _hindrance(dot: Dot, target: Target) -> Hindrance:
    if target.is_nvidia and dot.precision == "ieee":
        return Hindrance.IEEE
    return Hindrance.SMALL_TILE if min(dot.shape[-3:], default=SMALLEST_TILE) < SMALLEST_TILE else Hindrance.UNKNOWN
