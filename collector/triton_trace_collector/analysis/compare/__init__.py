"""What changed between two jobs, kernel by kernel."""

import statistics
from collections.abc import Iterable

from triton_trace_collector.analysis.compare import gate, runs
from triton_trace_collector.analysis.compare.matching import baseline, match
from triton_trace_collector.analysis.compare.variants import Kernels, Side, sides
from triton_trace_collector.analysis.diff.parting import parting
from triton_trace_collector.analysis.jobs import job_compiles
from triton_trace_collector.analysis.recompiles.differences import differences, identical_code
from triton_trace_collector.base.units import counted, short_id
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compare import Comparison, KernelChange, Measure, Metric, Unmatched
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.reader import Reader

# Finding where two compiles part reads their pass IR, which is megabytes.
_PARTINGS = 50
_EXAMPLES = 3


def compare(reader: Reader, before: str, after: str, fail_on: str | None = None) -> Comparison:
    """How each kernel changed from one job to another. `fail_on` holds rules, such as `spills,compile-time=20%`."""
    rules = [] if fail_on is None else gate.parse(fail_on)
    (old_job, old_rows), (new_job, new_rows) = job_compiles(reader, before), job_compiles(reader, after)
    old_runs, new_runs = runs.split(reader, old_rows), runs.split(reader, new_rows)
    runs.mark_stale(old_runs, new_runs)
    runs.mark_stale(new_runs, old_runs)
    old_kernels, new_kernels = sides(reader, old_runs), sides(reader, new_runs)
    found = match(old_kernels, new_kernels)
    result = Comparison(
        before=old_job,
        after=new_job,
        triton_before=sorted({row.triton_version for row in old_rows if row.triton_version}),
        triton_after=sorted({row.triton_version for row in new_rows if row.triton_version}),
        kernels=sorted((_change(old, new) for old, new in found.pairs), key=_worst_first),
        added=[_added(side, old_kernels) for side in found.added],
        removed=list(map(_unmatched, found.removed)),
        notes=[*_rerun_notes(old_job, old_runs, old_kernels), *_rerun_notes(new_job, new_runs, new_kernels)],
    )
    parted = [change for change in result.kernels if not change.identical_code]
    for change in parted[:_PARTINGS]:
        try:
            change.parting = parting(reader, change.before, change.after, with_diff=False)
        except NotFoundError:
            continue  # its IR was dropped or pruned
    if len(parted) > _PARTINGS:
        result.notes.append(
            f"Where the IR parts is given for {_PARTINGS} kernels. `triton-trace diff ID ID` finds it for any."
        )
    if pending := sum((row.replay_state or row.passes_state) == "pending" for row in (*old_rows, *new_rows)):
        result.notes.append(
            f"Replay is pending for {counted(pending, 'compile')}, so their spills and passes are unknown. "
            "`triton-trace flush` or `triton-trace replay` finishes it."
        )
    if not (found.pairs or found.added or found.removed):
        result.notes.append("Neither job compiled anything: the interpreter ran their launches.")
    result.violations, result.unchecked = gate.check(rules, result)
    return result


def _rerun_notes(job: str, job_runs: list[runs.Run], kernels: Kernels) -> list[str]:
    if not any(run.stale for run in job_runs):
        return []
    note = f"{job} was run more than once, and its newest compiles were paired first."
    if stale := [side.variant.compile.id for kernel in kernels.values() for side in kernel if side.run.stale]:
        examples = ", ".join(map(short_id, stale[:_EXAMPLES])) + ", …" * (len(stale) > _EXAMPLES)
        note += (
            f" The comparison still includes {counted(len(stale), 'variant')} that only an earlier run compiled "
            f"({examples}). Give the job a new name to leave earlier runs out."
        )
    return [note]


def _change(old: Side, new: Side) -> KernelChange:
    measures = {metric: Measure(before=_measured(old, metric), after=_measured(new, metric)) for metric in _DIRECT}
    measures["launch-time"] = _launch_time(old.history[0], new.history[0])
    return KernelChange(
        kernel=new.variant.compile.kernel,
        variant=new.label,
        before=old.variant.compile.id,
        after=new.variant.compile.id,
        status_before=old.variant.compile.status,
        status_after=new.variant.compile.status,
        rejected=new.variant.compile.rejected,
        measures=measures,
        identical_code=identical_code(old.variant, new.variant),
        inputs=differences(old.variant, new.variant),
    )


_DIRECT: dict[Metric, str] = {
    "compile-time": "duration_ms",
    "registers": "registers",
    "spills": "spill_store_bytes",
    "shared-memory": "shared_bytes",
}


def _measured(side: Side, metric: Metric) -> float | None:
    """From the newest run that has the figure: a run that found the kernel in the cache has no compile time."""
    for rows in side.history:
        # Neither a cache hit nor a failure is a compile's time.
        usable = (row for row in rows if metric != "compile-time" or (row.cache, row.status) == ("miss", "ok"))
        if (value := _median(getattr(row, _DIRECT[metric]) for row in usable)) is not None:
            return value
    return None


def _launch_time(old: list[Compile], new: list[Compile]) -> Measure:
    """Held and exact readings can differ by a microsecond, so only readings of one kind are compared."""
    best = Measure()
    for reading in ACCURATE_READINGS:
        before, after = (
            _median(row.gpu_median_us for row in rows if row.gpu_reading == reading) for rows in (old, new)
        )
        if before is not None and after is not None:
            return Measure(before=before, after=after)
        if best == Measure():
            best = Measure(before=before, after=after)
    return best


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median_low(known) if known else None


def _worst_first(change: KernelChange) -> tuple[bool, float, str]:
    growth = (gate.growth(measure) or 0 for metric, measure in change.measures.items() if metric != "compile-time")
    return change.status_after == change.status_before, -max(growth), change.kernel


def _added(side: Side, before: Kernels) -> Unmatched:
    added, nearest = _unmatched(side), baseline(side, before)
    if added.status == "ok" and nearest:
        added.baseline = nearest.variant.compile.id
        added.measures = {
            metric: Measure(before=_measured(nearest, metric), after=_measured(side, metric))
            for metric in gate.RESOURCES
        }
    elif added.status == "ok":
        added.measures = {"spills": Measure(before=0, after=_measured(side, "spills"))}
    return added


def _unmatched(side: Side) -> Unmatched:
    row = side.variant.compile
    return Unmatched(kernel=row.kernel, variant=side.label, compile_id=row.id, status=row.status, rejected=row.rejected)
