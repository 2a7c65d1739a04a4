"""A compile's stages and passes: where its time went, and where its IR grew."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model.compiles import CompileDetail, Pass, Stage

_BAR = 16
_STATES = {
    "verified": "verified: replay reached the same result as the job",
    "inline": "inline: recorded in the job's own compile",
    "diverged": "diverged: replay did not reach the job's result, so these may not be the job's",
    "unverified": "unverified: the job left nothing to compare replay with",
    "pending": "pending: `triton-trace flush` replays them",
    "failed": "failed: replay could not finish",
    "off": "off: none were recorded",
}


def stages(detail: CompileDetail) -> Iterator[RenderableType]:
    if not detail.stages:
        return
    longest = max(stage.duration_ms or 0 for stage in detail.stages)
    rows = [
        (
            output.styled(stage.name, "" if stage.ir else "red"),
            _ir_size(stage, detail),
            units.duration(stage.duration_ms) if stage.duration_ms else None,
            _bar(stage.duration_ms or 0, longest),
        )
        for stage in detail.stages
    ]
    rest = detail.duration_ms - sum(stage.duration_ms or 0 for stage in detail.stages)
    if longest and detail.status == "ok" and rest > 0.2 * detail.duration_ms:
        # A process's first compile also loads the backend and hashes all of Triton.
        rows.append((output.styled("outside them", "dim"), "", units.duration(rest), output.styled("")))
    columns = ["stage", ">IR", ">took", ""] if longest else ["stage", ">IR"]
    yield from output.section("Stages", output.table(columns, [row[: len(columns)] for row in rows]))


def passes(detail: CompileDetail, every: bool) -> Iterator[RenderableType]:
    steps = detail.passes
    yield output.heading("Passes")
    doubtful = detail.passes_state in ("diverged", "failed")
    yield output.indented(output.styled(_STATES[detail.passes_state], "yellow" if doubtful else ""))
    if detail.passes_note:
        yield output.indented(detail.passes_note)
    if "passes" in detail.missing_ir:
        yield output.indented(output.styled("Their IR is not in this store: it was dropped, or never sent.", "yellow"))
    if not steps:
        return
    total = sum(step.duration_ms for step in steps)
    clock = " of CPU time in replay" if detail.passes_timing == "cpu" else ""
    changed = sum(step.changed for step in steps)
    yield output.indented(f"{len(steps)} ran in {units.duration(total)}{clock}, and {changed} changed the IR")
    first_size = detail.stages[0].size if detail.stages else None
    sizes = dict(enumerate([first_size, *(step.size for step in steps)]))  # before each pass
    if every:
        yield ""
        yield output.indented(_every_pass(steps))
        return
    slowest = sorted(steps, key=lambda step: -step.duration_ms)[:5]
    rows = [(step.index, step.name, units.duration(step.duration_ms), _share(step, total)) for step in slowest]
    yield ""
    yield output.indented(output.table([">#", "*took the most time", ">", ">"], rows))
    grew = [(step, before) for step in steps if (before := sizes[step.index]) and step.size > 1.1 * before]
    grew.sort(key=lambda pair: pair[1] - pair[0].size)
    if grew:
        rows = [
            (step.index, step.name, f"{units.size(before)} → {units.size(step.size)}", f"×{step.size / before:.1f}")
            for step, before in grew[:3]
        ]
        yield ""
        yield output.indented(output.table([">#", "*made the IR grow", ">", ">"], rows))


def _every_pass(steps: list[Pass]) -> RenderableType:
    longest = max(step.duration_ms for step in steps)
    rows = []
    for step in steps:
        style = "red" if step.ir is None else "" if step.changed else "dim"
        result = "failed" if step.ir is None else units.size(step.size) if step.changed else "same"
        texts = (str(step.index), step.stage, step.name, result, units.duration(step.duration_ms))
        rows.append([*(output.styled(text, style) for text in texts), _bar(step.duration_ms, longest, _BAR // 2)])
    return output.table([">#", "stage", "*pass", ">IR", ">took", ""], rows)


def _share(step: Pass, total: float) -> str:
    return f"{step.duration_ms / total:.0%}" if total else ""


def _ir_size(stage: Stage, detail: CompileDetail) -> str | None:
    if stage.name in detail.missing_ir:
        return "not in this store"
    return None if stage.size is None else units.size(stage.size)


def _bar(value: float, longest: float, width: int = _BAR) -> Text:
    return output.styled("━" * round(width * value / longest) if longest else "", "cyan")
