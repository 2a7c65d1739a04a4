"""Decides from a replayed kernel's code which trials are worth compiling.

To add a symptom, write a function from `Replayed` to trials, and list it in `PROPOSERS`. It proposes nothing for
healthy code. The queue compiles the trials only if a job uses the kernel, and only within the budget.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from triton_trace.base import guard
from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.code.mlir import MlirError
from triton_trace_proto.code.symptoms import Symptoms, find_symptoms, needs_ttir
from triton_trace_proto.code.symptoms.targets import Target
from triton_trace_proto.code.symptoms.values import Ttir
from triton_trace_proto.recipe import Recipe
from triton_trace_proto.resources import Resources
from triton_trace_proto.trials.changes import Change, LimitLoopStages, SetOption, own_loop_stages
from triton_trace_proto.trials.records import Trial, TrialResult, Until

_GENERATED = re.compile(r"tt\.func public @triton_(?:poi|per|red|spl|tem|for)_")
_MAX_TRIALS = 4
_HARMLESS_SPILL_BYTES = 64
_MAX_THREADS = 1024
_MAX_WARPS_FACTOR = 4
_MAX_STAGES = 8


class Replayed(NamedTuple):
    """What is known about a recipe that compiled. The texts have the job's folders."""

    recipe: Recipe
    source: str  # the IR that the recipe starts from, which a trial's changes edit
    ttir: str | None
    ttgir: str | None
    figures: CodeFigures
    resources: Resources


def propose(replayed: Replayed) -> list[Trial]:
    """Return the trials for a kernel's symptoms. An internal error in one proposer costs only its own trials."""
    found: list[Trial] = []
    for proposer in PROPOSERS:
        guard.call(lambda each: found.extend(each(replayed)), proposer)
    return list(dict.fromkeys(found))[:_MAX_TRIALS]


def fewer_stages(recipe: Recipe, source: bytes, shared_limit: int, below: int | None = None) -> Iterator[Trial]:
    """Yield a trial with one pipeline stage less, for a kernel that needs more shared memory than the limit."""
    option, own = recipe.options.get("num_stages"), own_loop_stages(source.decode(errors="replace")) or 0
    if isinstance(option, int) and not _has_layouts(recipe):
        stages = min((below or max(option, own)) - 1, _MAX_STAGES)
        changes: list[Change] = [SetOption("num_stages", stages)] if stages < option else []
        changes += [LimitLoopStages(stages)] if stages < own else []
        if stages >= 1:
            yield Trial(tuple(changes), Until.SHARED_MEMORY, shared_limit)


def follow_up(recipe: Recipe, source: bytes, result: TrialResult) -> Iterator[Trial]:
    """Yield the next trial, if this one went in the right direction and not far enough."""
    limit = result.trial.shared_limit
    match result.trial.changes:
        case (SetOption("num_stages", stages) | LimitLoopStages(stages), *_) if limit is not None:
            if result.outcome == "failed" or (result.shared_bytes or 0) > limit:
                yield from fewer_stages(recipe, source, limit, below=stages)
        case (SetOption("num_warps", warps),) if warps < _MAX_WARPS_FACTOR * recipe.options.get("num_warps", 0):
            yield from _twice_the_warps(recipe, warps, result)


def _more_warps(replayed: Replayed) -> Iterator[Trial]:
    warps = replayed.recipe.options.get("num_warps")
    if isinstance(warps, int) and not _has_layouts(replayed.recipe) and not _GENERATED.search(replayed.source):
        yield from _twice_the_warps(replayed.recipe, warps, replayed.resources)


def _twice_the_warps(recipe: Recipe, warps: int, resources: Resources) -> Iterator[Trial]:
    if (resources.spill_store_bytes or 0) > _HARMLESS_SPILL_BYTES and 2 * warps * recipe.warp_size <= _MAX_THREADS:
        yield Trial((SetOption("num_warps", 2 * warps),), Until.REGISTERS)


def _causes_of_slow_code(replayed: Replayed) -> list[Trial]:
    """Propose trials for narrow accesses, loops without pipelining and dots without tensor cores."""
    recipe, figures = replayed.recipe, replayed.figures
    target = Target(recipe.backend, str(recipe.arch))
    if not replayed.ttir or not needs_ttir(figures, target):
        return []
    try:
        symptoms = find_symptoms(figures, Ttir(replayed.ttir), target, recipe.options.get("num_stages"))
    except MlirError:
        return []
    if _GENERATED.search(replayed.ttir):  # Of Inductor's kernels, a user chooses only static sizes and the precision.
        static = [each for each in symptoms.accesses if all(cause.constant for cause in each.causes)]
        symptoms = Symptoms(dots=symptoms.dots, accesses=static)
    return symptoms.trials()


def _has_layouts(recipe: Recipe) -> bool:
    """Whether the source has its layouts and buffers already, as in Gluon, so that options do not choose them."""
    return recipe.language == "gluon" or recipe.source_stage == "ttgir"


PROPOSERS: list[Callable[[Replayed], Iterable[Trial]]] = [_more_warps, _causes_of_slow_code]
