"""Finds what holds a kernel's code back, and its causes. Replay proposes trials from this, and `explain` words it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.code.symptoms.accesses import NarrowAccesses, find_narrow_accesses, has_room
from triton_trace_proto.code.symptoms.dots import SlowDots, find_slow_dots, suspect_dots
from triton_trace_proto.code.symptoms.loops import UnpipelinedLoop, find_unpipelined_loops, suspect_loops
from triton_trace_proto.code.symptoms.targets import Target
from triton_trace_proto.code.symptoms.values import Ttir
from triton_trace_proto.trials.records import Trial, Until

_MAX_TRIALS = 2


@dataclass
class Symptoms:
    dots: list[SlowDots] = field(default_factory=list)
    loops: list[UnpipelinedLoop] = field(default_factory=list)
    accesses: list[NarrowAccesses] = field(default_factory=list)
    is_complete: bool = True  # false without TTIR or line information, or with too many narrow accesses

    def trials(self) -> list[Trial]:
        """Return the trials that would check the advice for the gravest symptoms."""
        changes = [each.changes for each in self.dots] + [each.changes for each in self.loops]
        changes += [each.changes for each in self.accesses if each.is_major]
        return [Trial(each, Until.ASSEMBLY) for each in dict.fromkeys(changes) if each][:_MAX_TRIALS]


def needs_ttir(figures: CodeFigures, target: Target) -> bool:
    """Return whether the figures leave room for a symptom. Most kernels have none, and their TTIR is not parsed."""
    return any(map(has_room, figures.accesses)) or bool(suspect_loops(figures, target) or suspect_dots(figures, target))


def find_symptoms(
    figures: CodeFigures, ttir: Ttir | None, target: Target, num_stages: object, constant_strides: Collection[int] = ()
) -> Symptoms:
    if ttir is None:
        return Symptoms(is_complete=not needs_ttir(figures, target))
    dots = list(find_slow_dots(ttir, figures, target))
    accesses, is_complete = find_narrow_accesses(ttir, figures, constant_strides)
    explained = [each.access for group in accesses for each in group.accesses]
    loops = list(find_unpipelined_loops(ttir, figures, target, num_stages, explained))
    return Symptoms(dots, loops, accesses, is_complete and all(dot.line for dot in figures.dots))
