"""Renders the answer of `diff ID`: the edit in Python, then what it did to the code."""

from collections.abc import Iterator

from rich.console import RenderableType

from triton_trace_collector.analysis.compare.gate import RESOURCES, format_metric, growth
from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import code_changes
from triton_trace_collector.cli.views.diff import hunk_header
from triton_trace_collector.model.compare import Edit, FunctionEdit

_STYLES = {"-": "red", "+": "green", " ": ""}
_STATES = {"edited": "", "added": ", which is now called", "removed": ", which is no longer called"}


def render(edit: Edit, flags: str) -> Iterator[RenderableType]:
    change, before, after = edit.change, units.short_id(edit.before), units.short_id(edit.after)
    yield output.styled(
        f"{change.kernel} {after}, against its last good compile {before} "
        f"(job {edit.job_before}, {units.moment(edit.start_us_before)})",
        "bold",
    )
    for function in edit.functions:
        yield from _function(function)
    if not edit.functions:
        yield output.styled("\nIts Python source is the same.")
    others = [reason for reason in change.inputs if reason.kind != "source" or not edit.functions]
    yield from output.section("Other inputs", *(output.styled(reason.summary) for reason in others))
    lines = [*_outcome(edit), *code_changes.describe(change)]
    if change.parting and not change.error:
        lines += [(text, "") for text in code_changes.passes(change)[change.parting.at == "input" :]]
        lines.append((f"triton-trace diff {before} {after}{flags}", "dim"))
    yield from output.section("Code", *(output.styled(*line) for line in lines))


def _function(function: FunctionEdit) -> Iterator[RenderableType]:
    yield output.heading(f"{function.name} in {function.file}{_STATES[function.state]}")
    if function.hunks is None:
        yield output.styled("Its text is not stored for both compiles.", "yellow")
    for hunk in function.hunks or ():
        yield output.styled(hunk_header(hunk), "cyan")
        yield from (output.styled(sign + text.rstrip("\r"), _STYLES[sign]) for sign, _, _, text in hunk.lines)


def _outcome(edit: Edit) -> Iterator[code_changes.Line]:
    change = edit.change
    if change.status_after != "ok":
        yield f"{change.status_before} → {change.status_after}", "red"
    elif change.same_assembly:
        yield "The code is identical." if change.identical_code else "The PTX is the same, but ptxas differs.", ""
    elif change.code_examined and not change.code_changes:
        yield "The code differs. No load, loop or dot that both have got worse or better.", ""
    elif not (change.code_examined or change.not_examined):
        yield "The code cannot be compared: no PTX or AMDGCN was kept.", "yellow"
    for metric in RESOURCES:
        if change_by := growth(measure := change.measures[metric]):
            values = (format_metric(metric, value) for value in (measure.before, measure.after))
            yield f"{metric.replace('-', ' ')}: {' → '.join(values)}", "red" if change_by > 0 else "green"
