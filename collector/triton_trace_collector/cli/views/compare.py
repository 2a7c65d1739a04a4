"""What changed between two jobs."""

from collections import Counter

from rich.console import RenderableType

from triton_trace_collector.analysis.compare.gate import METRICS, figure, growth
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.advice import sentence
from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model.compare import Comparison, KernelChange, Measure, Metric, Unmatched

_NOTABLE = 0.1


def render(result: Comparison, place: str) -> list[RenderableType]:
    parts: list[RenderableType] = [
        output.styled(
            f"{_job(result.before, result.triton_before)} → {_job(result.after, result.triton_after)}", "bold"
        )
    ]
    changes = result.kernels
    causes = Counter(text for change in changes for text in set(map(sentence, change.inputs)))
    everywhere = [text for text, count in sorted(causes.items()) if count == len(changes) > 1]
    if everywhere:
        parts.append(output.styled(f"For every kernel, {', and '.join(everywhere)}."))
    if changes:
        shown = [m for m in METRICS if any(change.measures[m] != Measure() for change in changes)]
        columns = ["*kernel", *(f">{metric.replace('-', ' ')}" for metric in shown), "code"]
        rows = ([_name(c), *(_cell(metric, c.measures[metric]) for metric in shown), _code(c)] for c in changes)
        parts += ["", output.table(columns, rows)]
    for lines, alike in grouped(changes, lambda change: _explanation(change, everywhere)).items():
        parts += _explained(lines, alike, place) if lines else []
    for title, kernels in ((f"Only in {result.before}", result.removed), (f"Only in {result.after}", result.added)):
        if kernels:
            rows = (
                [units.short_id(k.compile_id), "rejected" if k.rejected else k.status, _name(k), _resources(k)]
                for k in kernels
            )
            parts += [output.heading(title), output.indented(output.table(["", "", "*", ""], rows))]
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


def _resources(kernel: Unmatched) -> str:
    """Where an added variant differs from its baseline."""
    return ", ".join(
        f"{metric.replace('-', ' ')} {figure(metric, measure.before)} → {figure(metric, measure.after)}"
        for metric, measure in kernel.measures.items()
        if growth(measure)
    )


def _cell(metric: Metric, measure: Measure) -> RenderableType:
    if measure.before == measure.after:
        return output.styled(figure(metric, measure.after), "dim")
    change = growth(measure) or 0
    is_noise = metric.endswith("time") and abs(change) < _NOTABLE
    style = "" if is_noise or not change else "red" if change > 0 else "green"
    return output.styled(f"{figure(metric, measure.before)} → {figure(metric, measure.after)}", style)


def _code(change: KernelChange) -> RenderableType:
    if (change.status_before, change.status_after) != ("ok", "ok"):
        after = "rejected" if change.rejected else change.status_after
        return output.styled(f"{change.status_before} → {after}", "" if after in ("ok", "rejected") else "red")
    return {True: "identical", False: "differs", None: "unknown"}[change.identical_code]


def _explanation(change: KernelChange, everywhere: list[str]) -> tuple[str, ...]:
    causes = (text for text in map(sentence, change.inputs) if text not in everywhere)
    return (*causes, change.parting.summary) if change.parting else tuple(causes)


def _explained(lines: tuple[str, ...], changes: list[KernelChange], place: str) -> list[RenderableType]:
    body = list(map(output.styled, lines))
    for change in changes:
        if change.parting:
            command = f"triton-trace diff {units.short_id(change.before)} {units.short_id(change.after)}{place}"
            body.append(output.styled(command + f"  # {_name(change)}" * (len(changes) > 1), "dim"))
    title = _name(changes[0]) if len(changes) == 1 else ", ".join(dict.fromkeys(change.kernel for change in changes))
    return [output.heading(title), *map(output.indented, body)]
