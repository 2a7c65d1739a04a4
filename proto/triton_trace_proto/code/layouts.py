"""Works out which elements of a TTGIR tensor each thread holds.

A layout is given as Triton's linear layouts are: for each bit of the register, lane and warp index, the step that it
makes in the tensor. A step of zeros means that both hold the same element.
"""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from triton_trace_proto.code.mlir import Type

Step = tuple[int, ...]

_ALIAS = re.compile(r"#\w+(?![\w.])")
_KIND = re.compile(r"#\w+\.(\w+)")
_NUMBER = re.compile(r"\d{1,9}")
_MAX_ALIASES = 4  # a slice of a slice of a layout


class Layout(NamedTuple):
    registers: tuple[Step, ...]  # those within one tile; a larger tensor repeats the tile in further registers
    lanes: tuple[Step, ...]
    warps: tuple[Step, ...]

    def elements_per_thread(self, shape: tuple[int, ...]) -> int:
        return max(math.prod(shape) >> sum(map(any, (*self.lanes, *self.warps))), 1)


def encoding(tensor: Type, aliases: Mapping[str, str]) -> str:
    """Return the text of a tensor's layout, with its aliases written out."""
    text = tensor.text[tensor.text.find("#") : -1] if "#" in tensor.text else ""
    for _ in range(_MAX_ALIASES):
        text = _ALIAS.sub(lambda alias: aliases.get(alias[0], "")[:4096], text, count=1)
    return text


def kind(text: str) -> str | None:
    """Return the kind of an encoding, such as `blocked` or `nvidia_mma`."""
    return match[1] if (match := _KIND.match(text)) else None


def parse(text: str, shape: tuple[int, ...]) -> Layout | None:
    """Return the layout that an encoding gives a tensor of this shape, or None for an encoding that is not modelled."""
    name, rank = kind(text), len(shape)
    if name == "slice" and (axes := _numbers(text, "dim")):
        axis = axes[0]
        parent = parse(text.partition("parent = ")[2], (*shape[:axis], 1, *shape[axis:]))
        return parent and Layout(*(tuple(step[:axis] + step[axis + 1 :] for step in steps) for steps in parent))
    if name == "linear":
        layout: Layout | None = Layout(*(_steps_listed(text, part) for part in ("register", "lane", "warp")))
    elif name == "blocked":
        layout = _blocked(text, rank)
    elif name == "nvidia_mma" and rank == 2:
        layout = _nvidia_mma(text)
    elif name == "amd_mfma" and rank == 2:
        layout = _amd_mfma(text)
    else:
        return None
    if layout is None or any(len(step) != rank for steps in layout for step in steps):
        return None
    # A tile that is larger than the tensor wraps around it.
    return Layout(*(tuple(tuple(map(_inside, step, shape)) for step in steps) for steps in layout))


def _inside(offset: int, size: int) -> int:
    return offset if offset < size else 0


class _Tiling:
    """Hands out the steps of ever larger tiles."""

    def __init__(self, rank: int) -> None:
        self._size = [1] * rank

    def grow(self, *factors: tuple[int, int]) -> tuple[Step, ...]:
        """Return the steps that multiply the tile along each given axis by its factor."""
        steps = []
        for axis, factor in factors:
            for _ in range(factor.bit_length() - 1):
                steps.append(tuple(size if at == axis else 0 for at, size in enumerate(self._size)))
                self._size[axis] *= 2
        return tuple(steps)


def _blocked(text: str, rank: int) -> Layout | None:
    order, tiling = _numbers(text, "order"), _Tiling(rank)
    levels = [_numbers(text, name) for name in ("sizePerThread", "threadsPerWarp", "warpsPerCTA")]
    if sorted(order) != list(range(rank)) or any(len(level) != rank for level in levels):
        return None
    return Layout(*(tiling.grow(*((axis, level[axis]) for axis in order)) for level in levels))


def _nvidia_mma(text: str) -> Layout | None:
    warps, instruction, tiling = _numbers(text, "warpsPerCTA"), _numbers(text, "instrShape"), _Tiling(2)
    if len(warps) != 2 or len(instruction) < 2 or instruction[0] != 16:
        return None
    registers, lanes = tiling.grow((1, 2)), tiling.grow((1, 4), (0, 8))
    registers += tiling.grow((0, 2), (1, instruction[1] // 8))
    order = (0, 1) if _numbers(text, "versionMajor") == [3] else (1, 0)
    return Layout(registers, lanes, tiling.grow(*((axis, warps[axis]) for axis in order)))


def _amd_mfma(text: str) -> Layout | None:
    warps, instruction, tiling = _numbers(text, "warpsPerCTA"), _numbers(text, "instrShape")[:2], _Tiling(2)
    if len(warps) != 2 or instruction not in ([16, 16], [32, 32]) or "tilesPerWarp" in text or "element" in text:
        return None
    side = instruction[0]
    along, across = (1, 0) if "isTransposed = true" in text else (0, 1)
    registers, lanes = tiling.grow((along, 4)), tiling.grow((across, side), (along, 64 // side))
    registers += tiling.grow((along, side * side // 256))
    return Layout(registers, lanes, tiling.grow((1, warps[1]), (0, warps[0])))


def _numbers(text: str, field: str) -> list[int]:
    match = re.search(rf"\b{field} = (\[[\d, ]{{0,200}}\]|\d+)", text)
    return [int(number) for number in _NUMBER.findall(match[1])] if match else []


def _steps_listed(text: str, field: str) -> tuple[Step, ...]:
    match = re.search(rf"\b{field} = \[(\[[\d, \[\]]*\])\]", text)
    return tuple(tuple(map(int, _NUMBER.findall(step))) for step in match[1].split("], [")) if match else ()
