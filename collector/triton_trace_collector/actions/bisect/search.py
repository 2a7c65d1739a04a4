"""Finds the first step that makes the check fail, by binary search over cuts."""

from collections.abc import Callable
from typing import NamedTuple

from triton_trace_collector.actions.bisect.steps import Step, StepSequence
from triton_trace_collector.model.bisection import Outcome, RunResult

# Each round of the search finds one more pass that is needed to compile.
_MOST_NEEDED_PASSES = 8


class Verdict(NamedTuple):
    outcome: Outcome
    step: Step | None = None


def search(sequence: StepSequence, run: Callable[[int], RunResult], repeat: int) -> Verdict:
    """Search a sequence whose last cut is known to fail. Each side of the answer is run `repeat` more times."""
    failing = len(sequence.steps)
    for _ in range(_MOST_NEEDED_PASSES + 1):
        lower, result = 0, run(0)
        if result == "failed":
            return Verdict("no_pass" if _repeats(run, 0, "failed", 2 * repeat) else "flaky")
        if failing == 0:
            return Verdict("flaky" if result == "passed" else "not_compiled")
        # A cut that does not compile counts as a lower bound too: a later cut that passes makes it irrelevant.
        while failing - lower > 1:
            middle = (lower + failing) // 2
            if (found := run(middle)) == "failed":
                failing = middle
            else:
                lower, result = middle, found
        if result == "passed":
            is_steady = _repeats(run, lower, "passed", repeat) and _repeats(run, failing, "failed", repeat)
            return Verdict("found", sequence.steps[lower]) if is_steady else Verdict("flaky")
        sequence.keep(lower)  # The kernel compiles with this step, and not without it.
        failing -= 1
    return Verdict("not_compiled")


def _repeats(run: Callable[[int], RunResult], cut: int, result: RunResult, times: int) -> bool:
    return all(run(cut) == result for _ in range(times))
