"""Finds an autotuner's choice that is reused at a very different size, because an argument is missing from its key."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from triton_trace_collector.analysis.jobs import configs, grouped
from triton_trace_collector.analysis.report.job_view import JobView
from triton_trace_collector.analysis.report.tuning_code import CodeReader
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import Autotune, LaunchArgument

_FACTOR = 32  # sizes that differ by this factor are very different
_GRID_FACTOR = 4
_MAX_COMPILES = 400


class _Sizes(NamedTuple):
    """The sizes of one launch."""

    programs: int  # 0 if its grid is not known
    integers: dict[str, int]
    dimensions: set[int]  # of its tensors, and their numbers of elements; empty if they are not known


class _Choice(NamedTuple):
    """An autotuning that chose a config, and the sizes at which it did."""

    tuning: Autotune
    sizes: _Sizes
    fixed: dict[str, int]  # the key and the winner's settings, which every launch that uses the choice has


class _Reuse(NamedTuple):
    """A launch that used a config which was chosen at a very different size."""

    factor: float
    names: list[str]  # the sizes that differ, the one that differs most first
    choice: _Choice
    launch: _Sizes
    compile_id: str


def find_short_keys(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel whose autotuned config is reused at a very different size, not in its key."""
    choices = grouped(_choices(view.autotunes), lambda choice: (choice.tuning.process, choice.tuning.kernel))
    if not choices:
        return
    rows = [row for row in view.rows if row.launches and (row.process, row.kernel) in choices]
    # Ranks that launch the same code at the same sizes need to be read only once.
    distinct = {(row.hash, row.launch_size, row.launches): row for row in rows}.values()
    examined = sorted(distinct, key=lambda row: row.launch_size or 0, reverse=True)[:_MAX_COMPILES]
    reader = view.reader.for_group([row.id for row in examined])
    code, reuses = CodeReader(reader), list[_Reuse]()
    for row in examined:
        reuses += _Launches(reader.detail(row.id), code).far_from(choices[row.process, row.kernel])
    reuses.sort(key=lambda reuse: reuse.factor, reverse=True)
    for group in grouped(reuses, lambda reuse: (reuse.choice.tuning.kernel, reuse.choice.tuning.file)).values():
        yield _describe(group[0])


def _choices(autotunes: list[Autotune]) -> Iterator[_Choice]:
    for tuning in autotunes:
        if tuning.arguments and (winner := configs.winner(tuning)):
            sizes = _sizes(tuning.grid, tuning.arguments)
            key = {name: value for name, value in sizes.integers.items() if name in tuning.key_names}
            yield _Choice(tuning, sizes, key | _integers(configs.settings(winner)))


class _Launches:
    """The first and the largest launches of one compile."""

    def __init__(self, detail: CompileDetail, code: CodeReader) -> None:
        self._detail, self._code = detail, code
        self._bounds: dict[str, bool] = {}  # by argument: whether it bounds a loop
        self._launches = [_sizes(each.grid, each.arguments) for each in detail.first_launches if not each.benchmark]
        self._launches += [
            _Sizes(math.prod(each.grid[:3]), _integers(each.integers), set()) for each in detail.largest_launches
        ]
        self._constants = _constants(detail)
        for launch in self._launches:
            launch.integers.update(_integers(detail.inputs.options) | self._constants)

    def far_from(self, choices: list[_Choice]) -> Iterator[_Reuse]:
        """Yield the launches that are far in size from every choice that they may have used."""
        file = next((function.file for function in self._detail.inputs.functions), None)
        for launch in self._launches:
            found = []
            for choice in choices:
                if choice.tuning.file != file or any(launch.integers.get(n, v) != v for n, v in choice.fixed.items()):
                    continue
                factors = self._size_factors(choice.sizes, launch)
                if not factors or configs.is_lone_survivor(choice.tuning):
                    break
                names = sorted(factors, key=factors.__getitem__, reverse=True)
                found.append(_Reuse(factors[names[0]], names, choice, launch, self._detail.id))
            else:
                yield from sorted(found, key=lambda reuse: reuse.factor)[:1]

    def _size_factors(self, tuned: _Sizes, launch: _Sizes) -> dict[str, float]:
        """Return the arguments that are very different and set the amount of work, unlike a seed or an offset."""
        ratios = {
            name: launch.integers[name] / before
            for name, before in tuned.integers.items()
            if before > 0 and launch.integers.get(name, 0) > 0
        }
        far = [name for name, ratio in ratios.items() if _factor(ratio) >= _FACTOR]
        behind_grid = far and _behind_grid(ratios, tuned, launch)
        sizes = [name for name in far if name == behind_grid or self._bounds_a_loop(name, tuned, launch)]
        # A constexpr is no longer in the code, so only the tensors can show that it is a size.
        new = launch.dimensions - tuned.dimensions
        shaping = [
            name for name in far if self._constants.get(name) in new and tuned.integers[name] in tuned.dimensions
        ]
        return {name: _factor(ratios[name]) for name in sizes or shaping[:1]}

    def _bounds_a_loop(self, name: str, tuned: _Sizes, launch: _Sizes) -> bool:
        """Return whether the launch's loops differ from those that were tuned, and this argument has a part in that."""
        if name not in self._bounds and (code := self._code.code(self._detail.id)):
            integers = (
                launch.integers,
                launch.integers | tuned.integers,
                launch.integers | {name: tuned.integers[name]},
            )
            now, *others = (flow and flow.loop_lengths for flow in (code.follow(each, {}) for each in integers))
            self._bounds[name] = now not in others
        return self._bounds.get(name, False)


def _behind_grid(ratios: dict[str, float], tuned: _Sizes, launch: _Sizes) -> str | None:
    """Return the argument that best explains a grid of another size: a tensor's dimension, or one in step with it."""
    grid = launch.programs / tuned.programs if tuned.programs > 0 and launch.programs > 0 else 1
    fits_one_block = min(tuned.programs, launch.programs) == 1  # then the grid differs less than the size does
    candidates = [
        (not is_dimension, _factor(ratio / grid), tuned.integers[name], name)
        for name, ratio in ratios.items()
        if _factor(grid) >= _GRID_FACTOR and _factor(ratio) >= 2 and (ratio > 1) == (grid > 1)
        if (is_dimension := tuned.integers[name] in tuned.dimensions) or fits_one_block or _factor(ratio / grid) <= 2
    ]
    return min(candidates)[-1] if candidates else None


def _describe(reuse: _Reuse) -> Finding:
    tuning, name = reuse.choice.tuning, reuse.names[0]
    tuned, used = reuse.choice.sizes.integers, reuse.launch.integers
    winner = configs.winner(tuning)
    made = "read from the cache" if tuning.cached else "made"
    return Finding(
        kind="tuning_key",
        severity="warning",
        title=f"{tuning.kernel}: a choice {made} at {name}={tuned[name]:,} is used at {name}={used[name]:,}",
        kernel=tuning.kernel,
        name=name,
        file=tuning.file,
        line=tuning.line,
        size=reuse.factor,
        details=[
            f"{name} is not in the autotuner's key, {json.dumps(tuning.key_names)}.",
            *(f"Nor is {other}, which went from {tuned[other]:,} to {used[other]:,}." for other in reuse.names[1:]),
            *([f"It chose {configs.words(winner)}. Another config may be faster at this size."] if winner else []),
        ],
        advice=f"Add {name} to the key. Each new value is then tuned, so if it takes many values, "
        f"pass triton.next_power_of_2({name}) as a further argument and put that in the key.",
        remedy="extend_key",
        snippet=f"key={json.dumps([*tuning.key_names, *reuse.names])}",
        compiles=[reuse.compile_id],
    )


def _sizes(grid: list[int], arguments: list[LaunchArgument]) -> _Sizes:
    shapes = [argument.shape for argument in arguments if argument.shape]
    integers = _integers({argument.name: argument.value for argument in arguments})
    dimensions = {size for shape in shapes for size in (*shape, math.prod(shape[:16]))}
    return _Sizes(math.prod(grid[:3]) if grid else 0, integers, dimensions)


def _constants(detail: CompileDetail) -> dict[str, int]:
    """Return the integers and booleans that were compiled in."""
    constants = {}
    for argument in detail.inputs.arguments:
        with contextlib.suppress(ValueError):
            constants[argument.name] = int({"True": "1", "False": "0"}.get(text := argument.value or "", text))
    return _integers(constants)


def _integers(values: Mapping[str, object]) -> dict[str, int]:
    return {name: value for name, value in values.items() if isinstance(value, int) and abs(value) < 2**64}


def _factor(ratio: float) -> float:
    """Return a ratio or its inverse, whichever is at least 1."""
    return max(ratio, 1 / ratio)
