"""Renders the answer of `compare`."""

from collections import Counter

from rich.console import RenderableType

from triton_trace_collector.analysis.compare.gate import METRICS, RESOURCES, format_metric, growth
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import code_changes
from triton_trace_collector.model.compare import Comparison, KernelChange, Measure, Metric, Unmatched

_NOTABLE = 0.1


def render(result: Comparison, flags: str) -> list[RenderableType]:
    parts: list[RenderableType] = [
        output.styled(
            f"{_job(result.before, result.triton_before)} → {_job(result.after, result.triton_after)}", "bold"
        )
    ]
    changes, kinds = result.kernels, (result.before_kind, result.after_kind)
    causes = Counter(text for change in changes for text in {reason.summary for reason in change.inputs})
    everywhere = [text for text, count in sorted(causes.items()) if count == len(changes) > 1]
    if everywhere:
        parts.append(output.styled(f"For every kernel{' listed' * bool(result.omitted)}, {', and '.join(everywhere)}."))
    if changes:
        metrics = RESOURCES if "baseline" in kinds else METRICS
        shown = [m for m in metrics if any(change.measures[m] != Measure() for change in changes)]
        columns = ["*kernel", *(f">{metric.replace('-', ' ')}" for metric in shown), "code"]
        rows = (
            [_name(c), *(_measure_cell(metric, c.measures[metric]) for metric in shown), _code_cell(c)] for c in changes
        )
        parts += ["", output.table(columns, rows)]
    for lines, alike in grouped(changes, lambda change: _explanation(change, everywhere)).items():
        parts += _explanation_section(lines, alike, None if "folder" in kinds else flags) if lines else []
    for title, kernels in ((f"Only in {result.before}", result.removed), (f"Only in {result.after}", result.added)):
        if kernels:
            rows = (
                [units.short_id(k.compile_id), "rejected" if k.rejected else k.status, _name(k), _changed_resources(k)]
                for k in kernels
            )
            parts += [output.heading(title), output.indented(output.table(["", "", "*", ""], rows))]
    if result.omitted:
        parts += ["", output.styled(f"Other pages list {units.counted(result.omitted, 'more variant')}.", "dim")]
    if result.violations:
        parts.append(output.heading("Broken rules"))
        parts += [output.indented(output.styled(f"{v.rule}: {v.message}", "red")) for v in result.violations]
    if result.notes:
        parts += ["", *(output.styled(note, "yellow") for note in result.notes)]
    return parts


def _job(name: str, versions: list[str]) -> str:
    return f"{name} (Triton {', '.join(versions)})" if versions else name


def _name(kernel: KernelChange | Unmatched) -> str:
    return f"{kernel.kernel} ({kernel.variant})" if kernel.variant else kernel.kernel


def _changed_resources(kernel: Unmatched) -> str:
    """List the resources in which an added variant differs from its baseline."""
    return ", ".join(
        f"{metric.replace('-', ' ')} {format_metric(metric, measure.before)} → {format_metric(metric, measure.after)}"
        for metric, measure in kernel.measures.items()
        if growth(measure)
    )


def _measure_cell(metric: Metric, measure: Measure) -> RenderableType:
    if measure.before == measure.after:
        return output.styled(format_metric(metric, measure.after), "dim")
    change = growth(measure) or 0
    is_noise = metric not in RESOURCES and abs(change) < _NOTABLE
    style = "" if is_noise or not change else "red" if change > 0 else "green"
    return output.styled(f"{format_metric(metric, measure.before)} → {format_metric(metric, measure.after)}", style)


def _code_cell(change: KernelChange) -> RenderableType:
    if (change.status_before, change.status_after) != ("ok", "ok"):
        after = "rejected" if change.rejected else change.status_after
        return output.styled(f"{change.status_before} → {after}", "" if after in ("ok", "rejected") else "red")
    if any(each.effect == "worse" for each in change.code_changes):
        return output.styled("worse", "red")
    return {True: "identical", False: "differs", None: "same PTX" if change.same_assembly else "unknown"}[
        change.identical_code
    ]


def _explanation(change: KernelChange, everywhere: list[str]) -> tuple[code_changes.Line, ...]:
    """Return the lines that say why and how a kernel changed, without the causes that all kernels share."""
    causes = (each for each in change.inputs if each.summary not in everywhere)
    return (
        *((each.summary, "") for each in causes if each.kind != "source" or not change.identical_code),
        *code_changes.describe(change),
        *((text, "") for text in code_changes.passes(change)),
    )


def _explanation_section(
    lines: tuple[code_changes.Line, ...], changes: list[KernelChange], flags: str | None
) -> list[RenderableType]:
    """Return one section for kernels that changed alike. With no `flags`, their compiles are in two stores."""
    body = [output.styled(*line) for line in lines]
    for change in changes:
        if change.parting and flags is not None:
            command = f"triton-trace diff {units.short_id(change.before)} {units.short_id(change.after)}{flags}"
            body.append(output.styled(command + f"  # {_name(change)}" * (len(changes) > 1), "dim"))
    title = _name(changes[0]) if len(changes) == 1 else ", ".join(dict.fromkeys(change.kernel for change in changes))
    return [output.heading(title), *map(output.indented, body)]
