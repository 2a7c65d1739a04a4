"""Decides from a replayed kernel's code which trials are worth compiling.

To add a symptom, write a function from `Replayed` to trials, and list it in `PROPOSERS`. It proposes nothing for
healthy code. The queue compiles the trials only if a job uses the kernel, and only within the budget.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from triton_trace.base import guard
from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.recipe import Recipe
from triton_trace_proto.resources import Resources
from triton_trace_proto.trials.changes import SetOption
from triton_trace_proto.trials.records import Trial, Until

_MAX_TRIALS = 4
_HARMLESS_SPILL_BYTES = 64
_MAX_THREADS = 1024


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


def _more_warps(replayed: Replayed) -> Iterator[Trial]:
    recipe, warps = replayed.recipe, replayed.recipe.options.get("num_warps")
    spills = (replayed.resources.spill_store_bytes or 0) > _HARMLESS_SPILL_BYTES
    # Gluon's layouts, like those of a TTGIR file, are written for one number of warps.
    has_layouts = recipe.language == "gluon" or recipe.source_stage == "ttgir"
    if spills and not has_layouts and isinstance(warps, int) and 2 * warps * recipe.warp_size <= _MAX_THREADS:
        yield Trial((SetOption("num_warps", 2 * warps),), Until.REGISTERS)


PROPOSERS: list[Callable[[Replayed], Iterable[Trial]]] = [_more_warps]
