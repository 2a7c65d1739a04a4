"""Says what a report examined, and what it could not."""

from collections.abc import Iterator

from triton_trace_collector.analysis.jobs.scheduler_ids import read_jobs
from triton_trace_collector.analysis.report.gpu import stall_notes
from triton_trace_collector.analysis.report.interpreter import MAX_LAUNCHES
from triton_trace_collector.analysis.report.job_view import JobView
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.compiles import PassesState
from triton_trace_collector.model.launches import ACCURATE_READINGS

_EFFECT = "so their spills, warnings and replayed passes are not covered"
_WITHOUT_REPLAY: dict[PassesState, str] = {
    "pending": f"Replay is pending for {{}}, {_EFFECT}. `triton-trace flush` or `triton-trace replay` finishes it.",
    "off": f"Replay is off or not possible for {{}}, {_EFFECT}.",
    "diverged": f"Replay reached different code for {{}}, {_EFFECT}.",
    "failed": f"Replay could not finish for {{}}, {_EFFECT}.",
}
_UNCHECKED = "so some advice is not checked"
_WITHOUT_RESULT = {
    "waiting": f"Replay is pending for {{}}, {_UNCHECKED}. `triton-trace flush` or `triton-trace replay` finishes it.",
    "skipped": f"Replay had no budget for {{}}, {_UNCHECKED}. Running the job again checks more.",
    "gave_up": f"Replay could not finish {{}}, {_UNCHECKED}.",
}


def examined(view: JobView) -> list[str]:
    """List the records that the findings come from, as in `8 compiles`."""
    states = view.replay_states
    counts = {
        "compile": len(view.rows),
        "replay": states.total() - sum(states[state] for state in _WITHOUT_REPLAY),
        "trial": view.trial_outcomes["ok"] + view.trial_outcomes["failed"],
        "autotuning": len(view.autotunes),
        "launch": sum(row.launches or 0 for row in view.rows),
        "interpreted launch": min(len(view.interpreted), MAX_LAUNCHES),
    }
    return [counted(count, what) for what, count in counts.items() if count]


def not_examined(view: JobView) -> Iterator[str]:
    """Yield a sentence for each thing that the report could not see."""
    for state, count in view.replay_states.items():
        if state in _WITHOUT_REPLAY:
            yield _WITHOUT_REPLAY[state].format(counted(count, "compile"))
    yield from unfinished_trials(view)
    if unexamined := view.overflows.unexamined:
        yield f"{counted(unexamined, 'launched compile')} could not be fully examined for index overflow."
    yield from view.tuning_side_effects.notes
    if unproven := view.cache.unproven:
        yield (
            f"Stale code cannot be ruled out for {counted(unproven, 'cache hit')}: the kernel reads values that "
            "Triton's cache key leaves out, and the compile that filled the cache is not on record."
        )
    if unexamined := view.cache.unexamined:
        yield f"{counted(unexamined, 'cache hit')} could not be examined for stale code; `why` examines any one."
    if len(view.interpreted) > MAX_LAUNCHES:
        yield f"{counted(len(view.interpreted) - MAX_LAUNCHES, 'interpreted launch')} of this job went unexamined."
    if view.interpreted and not view.rows:
        yield "The interpreter compiles nothing, so no generated code was examined."
    if view.is_recompiled:
        yield (
            "This job was recompiled, so nothing was launched or timed. The code of the kernels that the original job "
            "used was examined. For recompiles, autotuning, launches and index overflow, see the original's report."
        )
    elif uncounted := sum(row.status == "ok" for row in view.rows if row.launches is None):
        yield f"No launches were recorded for {counted(uncounted, 'compile')}."
    if any(row.launches for row in view.rows) and not any(row.gpu_reading in ACCURATE_READINGS for row in view.rows):
        yield "No launch was timed accurately on a GPU, so nothing is known about how fast the kernels run."
    for drop in read_jobs(view.reader, view.job, view.reader.drops):
        yield f"The tracer dropped {drop.what} ({drop.count:,}): {drop.reason}."
    yield from stall_notes(view)


def unfinished_trials(view: JobView) -> Iterator[str]:
    """Yield a sentence for each reason why trials have no result."""
    for outcome, sentence in _WITHOUT_RESULT.items():
        if count := view.trial_outcomes[outcome]:
            yield sentence.format(counted(count, "trial"))
