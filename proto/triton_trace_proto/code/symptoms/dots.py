"""Finds the dots that do not run on tensor cores although the GPU has them for their type."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

from triton_trace_proto.code.figures import CodeFigures, Dot
from triton_trace_proto.code.mlir import Operation
from triton_trace_proto.code.symptoms.targets import Target
from triton_trace_proto.code.symptoms.values import Ttir
from triton_trace_proto.ir.locations import is_tritons_own
from triton_trace_proto.trials.changes import Change, UseTf32

SMALLEST_TILE = 16  # Every Triton version has tensor-core instructions for this M, N and K.


class DotObstacle(enum.Enum):
    IEEE = enum.auto()
    SMALL_TILE = enum.auto()
    UNKNOWN = enum.auto()


@dataclass
class SlowDots:
    """The dots of a kernel that do not run on tensor cores for the same reason."""

    dots: list[Dot]  # those in loops first
    obstacle: DotObstacle
    changes: tuple[Change, ...]  # that remove the obstacle. Empty if no trial can


def suspect_dots(figures: CodeFigures, target: Target) -> list[Dot]:
    """Return the dots that do not run on tensor cores, and whose type the GPU's tensor cores take."""
    without = (dot for dot in figures.dots if dot.tensor_cores is False and dot.operands)
    return [dot for dot in without if all(map(target.tensor_cores_take, dot.operands))]


def find_slow_dots(ttir: Ttir, figures: CodeFigures, target: Target) -> Iterator[SlowDots]:
    groups: dict[DotObstacle, list[Dot]] = {}
    for dot in sorted(suspect_dots(figures, target), key=lambda dot: dot.loop is None):
        # Triton also makes dots of its own, from a product that tl.sum reduces.
        for node in ttir.nodes_at(dot, ["tt.dot"])[:1]:
            if not is_tritons_own(ttir.module.frames(node.operation)[0].file):
                groups.setdefault(_obstacle(dot, node.operation, target), []).append(dot)
    for obstacle, dots in groups.items():
        yield SlowDots(dots, obstacle, (UseTf32(),) if obstacle is DotObstacle.IEEE else ())


def _obstacle(dot: Dot, written: Operation, target: Target) -> DotObstacle:
    is_f32 = bool(written.types) and written.types[0].element == "f32"
    if target.is_nvidia and is_f32 and "inputPrecision" not in written.text:  # MLIR leaves out its default, ieee.
        return DotObstacle.IEEE
    return DotObstacle.SMALL_TILE if min(dot.shape[-3:], default=SMALLEST_TILE) < SMALLEST_TILE else DotObstacle.UNKNOWN
