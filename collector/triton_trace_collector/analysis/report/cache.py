"""Findings about Triton's cache: damaged, moved or stale entries, overrides, and kernels that are loaded again."""

from collections import defaultdict
from collections.abc import Iterator

from triton_trace_collector.analysis.cache.problems import Problem
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.variants import Variant, read_variants
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few, total_seconds
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.findings import Finding

# From this many loads of one variant in one process it is a loop, and not one load for each GPU or caller.
_MANY_RELOADS = 9
_MAX_RELOADED = 1000
# One fix serves all kernels with such a cause, so they share a finding.
_SHARED_CAUSES = ("forced", "manager", "moved", "no_file", "unwritable")


def find_cache_problems(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel and cause, or one for all kernels where the cause is the cache's setup."""
    for group in grouped(view.cache.found, _finding_key).values():
        problem, variant = group[0]
        rows = [each.compile for _, each in group]
        finding = problem.as_finding(variant)
        finding.count, finding.compiles = len(rows), example_ids(rows)
        if problem.kind == "cache" and (misses := [row for row in rows if row.cache != "hit"]):
            finding.seconds_lost = total_seconds(misses)
            view.charge(finding, misses)
        if len(kernels := dict.fromkeys(row.kernel for row in rows)) > 1:
            finding.kernel = None
            finding.details.append(f"{counted(len(rows), 'compile')} have this cause: {', '.join(first_few(kernels))}")
        elif len(rows) > 1:
            finding.details.append(f"{counted(len(rows), 'compile')} have this cause")
        if variant.compile.stage == "cache" and (error := view.reader.detail(variant.compile.id).error):
            finding.details.insert(0, f"{error.type}: {error.message}")
        yield finding


def _finding_key(found: tuple[Problem, Variant]) -> object:
    problem, row = found[0], found[1].compile
    subject = None if problem.reason.cause in _SHARED_CAUSES else (row.kernel, problem.reason.name)
    return subject, problem.reason.cause, problem.reason.remedy, problem.severity


def find_reloads(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel of which one process read the same variant from Triton's cache again."""
    read_by, read_again = defaultdict[str | None, set[str]](set), set[str]()
    for row in view.rows:
        if row.cache == "hit" and row.hash:
            (read_again if row.hash in (read := read_by[row.process]) else read).add(row.hash)
    if not read_again:
        return
    suspects = {row.kernel for row in view.rows if row.hash in read_again}
    own = (row for row in view.rows if row.kernel in suspects and row.hash and row.status == "ok")
    own = (row for row in own if row.frontend in ("jit", "gluon"))
    by_variant = grouped(own, lambda row: (row.process, row.kernel, row.hash)).values()
    repeats = [hits for rows in by_variant if (hits := [row for row in rows[1:] if row.cache == "hit"])]
    repeats.sort(key=len, reverse=True)
    by_kernel = grouped(repeats, lambda hits: hits[0].kernel)
    for variant in read_variants(view.reader, [groups[0][-1] for groups in by_kernel.values()][:_MAX_RELOADED]):
        kernel, definition = variant.compile.kernel, variant.definition
        groups, is_redefined = by_kernel[kernel], variant.inputs.redefined
        most, rows = len(groups[0]), [row for hits in groups for row in hits]
        if most < (2 if is_redefined else 2 * _MANY_RELOADS):
            continue
        seconds = total_seconds(rows)
        finding = Finding(
            kind="reload",
            severity="warning" if most >= _MANY_RELOADS else "info",
            title=f"{kernel} was loaded {most:,} more times in one process",
            kernel=kernel,
            name=kernel,
            file=definition.file if definition else None,
            line=definition.line if definition else None,
            seconds_lost=seconds,
            count=len(rows),
            details=[
                f"Each time Triton read it from its cache on disk, in about {duration(seconds / len(rows) * 1000)}."
            ],
            compiles=example_ids(rows),
        )
        if is_redefined:
            finding.details.append("Each time @triton.jit had made a new kernel, which starts with nothing in memory.")
            finding.advice, finding.remedy = "Define the kernel once, at module level.", "define_once"
        else:
            finding.details.append("Why Triton did not have it in memory is not known.")
        yield view.charge(finding, rows)
