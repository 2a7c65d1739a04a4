"""Findings about recompiles: which argument, option or variable caused them."""

from collections.abc import Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.advice import as_finding, cause_names, with_advice
from triton_trace_collector.analysis.recompiles.specialized_code import MAX_PAIRS, losses_without_specialization
from triton_trace_collector.analysis.recompiles.whole_job import Recompile
from triton_trace_collector.analysis.report.authors import can_edit
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few, total_seconds
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.reasons import summarize

# This many variants from one cause are worth a look even where there is no advice.
_MANY_VARIANTS = 5
_READ_AHEAD = 200  # pairs of variants whose code may be compared
# The remedies that change the kernel or the code that launches it.
_NEED_AN_EDIT = ("do_not_specialize", "pad", "declare_int64", "unpack_tuple", "remove_constexpr", "round_constexpr")


def find_recompiles(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel and cause, and one for each kernel's variants that were not examined."""
    missed = (each for key, each in view.recompiles.by_hash.items() if _misses(view, key))
    missed = (each for each in missed if each.variant.compile.id not in view.graph_recompiles)  # see graphs.py
    groups = grouped(missed, lambda each: (each.variant.compile.kernel, cause_names(each.reasons)))
    pairs = [each for group in groups.values() for each in group[:MAX_PAIRS] if _is_specialization(each)]
    compared = [side.compile.id for each in pairs[:_READ_AHEAD] for side in (each.earlier, each.variant)]
    reader = view.reader.for_group(compared)
    findings = [_explained(view, reader, kernel, names, group) for (kernel, names), group in groups.items()]
    yield from findings
    by_kernel = grouped(findings, lambda finding: finding.kernel)
    for kernel, rows in view.recompiles.unexamined.items():
        if rows:
            yield view.charge(_unexamined(kernel, rows, by_kernel.get(kernel, [])), rows)


def _is_specialization(recompile: Recompile) -> bool:
    return any(reason.kind == "specialization" for reason in recompile.reasons)


def _misses(view: JobView, hash: str | None) -> list[Compile]:
    """Return a variant's compiles, except those that a problem in the cache accounts for."""
    return [row for row in view.misses_by_hash.get(hash, ()) if row.id not in view.cache.explained]


def _explained(view: JobView, reader: Reader, kernel: str, names: str, group: list[Recompile]) -> Finding:
    """Return the finding for one kernel's recompiles that have the same cause, which `names` lists."""
    rows = [row for each in group for row in _misses(view, each.variant.compile.hash)]
    identical = [each.identical_code for each in group]
    all_identical = None if None in identical else all(identical)
    reasons = {(reason.kind, reason.name, reason.cause): reason for each in group for reason in each.reasons}
    newest = group[-1].variant
    title = f"{kernel}: {names} caused {counted(len(rows), 'compile')}{' of identical code' if all_identical else ''}"
    losses = losses_without_specialization(reader, ((each.earlier, each.variant) for each in group))
    finding = as_finding(with_advice(list(reasons.values()), newest, all_identical, losses), newest, title)
    finding.seconds_lost, finding.count, finding.compiles = total_seconds(rows), len(rows), example_ids(rows)
    finding.details = first_few(summarize(each.reasons) for each in group)
    if len(group) >= _MANY_VARIANTS:
        finding.severity = "warning"
    elif finding.remedy == "round_constexpr" and len(group) == 1:
        finding.severity = "info"  # two values are already few
    elif finding.remedy in _NEED_AN_EDIT and not can_edit(newest.compile, finding.file):
        finding.severity = "info"
    return view.charge(finding, rows)


def _unexamined(kernel: str, rows: list[Compile], examined: list[Finding]) -> Finding:
    """Return the finding for a kernel's compiles that were too many to examine, with their likeliest cause."""
    finding = Finding(
        kind="recompile",
        severity="warning",
        title=f"{kernel}: {counted(len(rows), 'further compile')}",
        kernel=kernel,
        seconds_lost=total_seconds(rows),
        count=len(rows),
        details=["There are too many variants to examine each; `why` explains any one."],
        compiles=example_ids(rows),
    )
    if likely := max(examined, key=lambda each: each.count, default=None):
        total = sum(each.count for each in examined)
        finding.title += f", probably for {likely.name}"
        finding.details.append(f"Of the {total:,} before them, {likely.name} caused {likely.count:,}.")
        finding.name, finding.advice, finding.remedy = likely.name, likely.advice, likely.remedy
    return finding
