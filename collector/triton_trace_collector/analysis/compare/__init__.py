"""What changed between two jobs, kernel by kernel."""

import statistics
from collections.abc import Iterable

from triton_trace_collector.analysis.compare import gate, runs
from triton_trace_collector.analysis.compare.matching import baseline, match
from triton_trace_collector.analysis.compare.variants import JobVariant, Kernels, variants_by_kernel
from triton_trace_collector.analysis.diff.parting import parting
from triton_trace_collector.analysis.jobs import job_compiles
from triton_trace_collector.analysis.recompiles.differences import differences, identical_code
from triton_trace_collector.base.units import counted, short_id
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compare import Comparison, KernelChange, Measure, Metric, Unmatched
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.reader import Reader

# Finding where two compiles first differ reads their pass IR, which is megabytes.
_MAX_PARTINGS = 50
_EXAMPLES = 3


def compare(reader: Reader, before: str, after: str, fail_on: str | None = None) -> Comparison:
    """How each kernel changed from one job to another. `fail_on` holds rules, such as `spills,compile-time=20%`."""
    rules = [] if fail_on is None else gate.parse(fail_on)
    (old_job, old_rows), (new_job, new_rows) = job_compiles(reader, before), job_compiles(reader, after)
    old_runs, new_runs = runs.split(reader, old_rows), runs.split(reader, new_rows)
    runs.mark_stale(old_runs, new_runs)
    runs.mark_stale(new_runs, old_runs)
    old_kernels, new_kernels = variants_by_kernel(reader, old_runs), variants_by_kernel(reader, new_runs)
    found = match(old_kernels, new_kernels)
    result = Comparison(
        before=old_job,
        after=new_job,
        triton_before=sorted({row.triton_version for row in old_rows if row.triton_version}),
        triton_after=sorted({row.triton_version for row in new_rows if row.triton_version}),
        kernels=sorted((_compare_variants(old, new) for old, new in found.pairs), key=_largest_regression_first),
        added=[_added(item, old_kernels) for item in found.added],
        removed=list(map(_unmatched, found.removed)),
        notes=[*_rerun_notes(old_job, old_runs, old_kernels), *_rerun_notes(new_job, new_runs, new_kernels)],
    )
    differing = [change for change in result.kernels if not change.identical_code]
    for change in differing[:_MAX_PARTINGS]:
        try:
            change.parting = parting(reader, change.before, change.after, with_diff=False)
        except NotFoundError:
            continue  # its IR was dropped or pruned
    if len(differing) > _MAX_PARTINGS:
        result.notes.append(
            f"The IR was diffed for only {_MAX_PARTINGS} kernels. `triton-trace diff ID ID` does it for any."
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
    """Say that a job was run more than once, and which variants come only from an earlier run."""
    if not any(run.stale for run in job_runs):
        return []
    note = f"{job} was run more than once, and its newest compiles were paired first."
    if stale := [item.variant.compile.id for kernel in kernels.values() for item in kernel if item.run.stale]:
        examples = ", ".join(map(short_id, stale[:_EXAMPLES])) + ", …" * (len(stale) > _EXAMPLES)
        note += (
            f" The comparison still includes {counted(len(stale), 'variant')} that only an earlier run compiled "
            f"({examples}). Give the job a new name to leave earlier runs out."
        )
    return [note]


def _compare_variants(old: JobVariant, new: JobVariant) -> KernelChange:
    measures = {
        metric: Measure(before=_measured(old, metric), after=_measured(new, metric)) for metric in _COMPILE_FIELDS
    }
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


_COMPILE_FIELDS: dict[Metric, str] = {
    "compile-time": "duration_ms",
    "registers": "registers",
    "spills": "spill_store_bytes",
    "shared-memory": "shared_bytes",
}


def _measured(item: JobVariant, metric: Metric) -> float | None:
    """Return a metric's median in the newest run that has it. A run with only cache hits has no compile time."""
    for rows in item.history:
        # Neither a cache hit nor a failure is a compile's time.
        usable = (row for row in rows if metric != "compile-time" or (row.cache, row.status) == ("miss", "ok"))
        if (value := _median(getattr(row, _COMPILE_FIELDS[metric]) for row in usable)) is not None:
            return value
    return None


def _launch_time(old: list[Compile], new: list[Compile]) -> Measure:
    """Return the median GPU times, from one kind of reading: held and exact ones can differ by a microsecond."""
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


def _largest_regression_first(change: KernelChange) -> tuple[bool, float, str]:
    growth = (gate.growth(measure) or 0 for metric, measure in change.measures.items() if metric != "compile-time")
    return change.status_after == change.status_before, -max(growth), change.kernel


def _added(item: JobVariant, before: Kernels) -> Unmatched:
    """Describe an added variant, with its resources against those of the nearest earlier variant."""
    added, nearest = _unmatched(item), baseline(item, before)
    if added.status == "ok" and nearest:
        added.baseline = nearest.variant.compile.id
        added.measures = {
            metric: Measure(before=_measured(nearest, metric), after=_measured(item, metric))
            for metric in gate.RESOURCES
        }
    elif added.status == "ok":
        added.measures = {"spills": Measure(before=0, after=_measured(item, "spills"))}
    return added


def _unmatched(item: JobVariant) -> Unmatched:
    row = item.variant.compile
    return Unmatched(kernel=row.kernel, variant=item.label, compile_id=row.id, status=row.status, rejected=row.rejected)
