"""Findings about what was compiled, tuned or refused after `mark("warm")`."""

from collections.abc import Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.jobs.warm_up import after_warm_up, was_tuned_after_warm_up
from triton_trace_collector.analysis.recompiles.advice import cause_names
from triton_trace_collector.analysis.report.autotuning import add_time
from triton_trace_collector.analysis.report.callers import add_callers
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few, total_seconds
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.jobs import Refusal
from triton_trace_collector.model.reasons import summarize
from triton_trace_proto.after_warm import describe

_FROM_TRACE = " `triton-trace warm` and `triton_trace.preload` can load them from this trace."


def find_refusals(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel, argument and call site for which AfterWarmError was raised."""
    refusals = sorted(view.reader.events(Refusal, view.job), key=lambda each: each.time_us)
    for group in grouped(refusals, lambda each: (each.work, each.kernel, each.culprit, each.file, each.line)).values():
        first, count = group[0], sum(each.count for each in group)
        finding = Finding(
            kind="after_warm",
            severity="error",
            title=f"Refused {describe(first.work, first.kernel)} after warm-up" + f", {count:,} times" * (count > 1),
            kernel=None if first.work == "graph" else first.kernel,
            name=first.culprit,
            file=first.file,
            line=first.line,
            size=count,
            count=count,
            details=first_few(f"AfterWarmError, because {each.cause}" for each in group),
            advice='Run these cases before mark("warm").',
            remedy="warm_up",
        )
        finding.details += [f"at {first.file}:{first.line}"] if first.file else []
        yield add_callers(finding, group)


def find_autotunings(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel that was benchmarked, or whose choice was read from disk, after the mark."""
    late = [autotune for autotune in view.autotunes if was_tuned_after_warm_up(autotune)]
    for kernel, group in grouped(late, lambda autotune: autotune.kernel).items():
        finding = Finding(
            kind="after_warm",
            severity="warning",
            title=f"{counted(len(group), 'autotuning')} of {kernel} after warm-up",
            kernel=kernel,
            file=group[0].call_file,
            line=group[0].call_line,
            count=len(group),
            details=first_few(f"for the new key ({each.key})" for each in group if each.key),
            advice='Run these keys before mark("warm").' + _FROM_TRACE * (group[0].cache_key is not None),
            remedy="warm_up",
            compiles=example_ids([row for each in group for row in view.by_autotune.get(each.id, ())]),
        )
        if cached := sum(each.cached for each in group):
            finding.details.append(f"{cached:,} of them came from the tuning cache")
        for autotune in group:
            add_time(view, finding, autotune)
        yield add_callers(finding, group)


def find_compiles(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel that was compiled, or read from the cache, after `mark("warm")`."""
    for kernel, rows in grouped(after_warm_up(view.reader.marks(view.job), view.rows), lambda row: row.kernel).items():
        explained = list(filter(None, map(view.recompiles.by_hash.get, dict.fromkeys(row.hash for row in rows))))
        details = first_few(summarize(each.reasons) for each in explained)
        if view.by_kernel[kernel][0] is rows[0]:
            details.insert(0, "warm-up never ran this kernel")
        if hits := sum(row.cache == "hit" for row in rows):
            details.append(f"{hits:,} of them came from Triton's cache")
        finding = Finding(
            kind="after_warm",
            severity="warning",
            title=f"{counted(len(rows), 'compile')} of {kernel} after warm-up",
            kernel=kernel,
            name=cause_names(explained[0].reasons) if explained else None,
            seconds_lost=total_seconds(rows),
            count=len(rows),
            details=details,
            advice='Run these variants before mark("warm").' + _FROM_TRACE * (rows[0].frontend in ("jit", "gluon")),
            remedy="warm_up",
            compiles=example_ids(rows),
        )
        yield view.charge(add_callers(finding, rows), rows)
