"""The sections of `show`: a compile's summary, error, cause, resources and suggested commands."""

from collections.abc import Iterator
from itertools import groupby

from rich.console import RenderableType
from rich.text import Text

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import compiles
from triton_trace_collector.model import labels
from triton_trace_collector.model.compiles import CodeLine, CompileDetail, Error
from triton_trace_proto.backends import BINARY_STAGES

_USUAL_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "waves_per_eu")
_FIGURES_WITH_OWN_LINE = ("registers", "spill_store_bytes", "spill_load_bytes", "shared_bytes")
_WRONG = ("stale", "damaged", "left_in_cache")
_SHOWN_LABELS = 5
_SHOWN_LINES = 30
_SHOWN_WIDTH = 1000


def summary(detail: CompileDetail, full: bool) -> Iterator[RenderableType]:
    yield Text.assemble(output.styled(detail.kernel, "bold"), "  ", compiles.status(detail))
    options = detail.inputs.options
    rank = None if detail.rank is None else f"rank {detail.rank}"
    cache = detail.cache and f"cache {detail.cache}"
    kernel = detail.inputs.functions[0] if detail.inputs.functions else None
    pairs: list[tuple[str, str | Text | None]] = [
        ("id", output.styled(detail.id, "cyan")),
        ("job", _joined(detail.job, rank, detail.host and f"on {detail.host}")),
        ("imported", "from a bundle, as its sender recorded it" if detail.imported else None),
        ("recompiled from", detail.recompiled_from and units.short_id(detail.recompiled_from)),
        ("started", _joined(units.moment(detail.start_us), _progress(detail), cache)),
        (
            "target",
            _joined(compiles.target(detail), detail.gpu, detail.triton_version and f"Triton {detail.triton_version}"),
        ),
        ("symbol", detail.symbol),
        ("signature", detail.signature),
        (
            "options",
            _settings({name: options[name] for name in (options if full else _USUAL_OPTIONS) if name in options}),
        ),
        ("defined at", f"{kernel.file}:{kernel.line}" if kernel else None),
        ("called at", _place(detail.call_site) if detail.call_site else None),
        ("labels", labels.describe(detail.labels)),
        ("request's trace", detail.request_trace_id),
        ("overridden", ", ".join(detail.overridden)),
    ]
    if full:
        pairs += [
            ("hash", detail.hash),
            ("front end", detail.frontend),
            ("command", " ".join(detail.command)),
            ("variables", _settings(detail.inputs.environment)),
            ("versions", _settings(detail.versions)),
        ]
    yield output.indented(output.fields(pairs))


def error(detail: CompileDetail, failure: Error, source: list[tuple[int, str]], full: bool) -> Iterator[RenderableType]:
    """Yield the Error section. `source` has the numbered source lines around the error."""
    yield output.heading("Error")
    if detail.rejected and detail.recompiled_from:
        yield output.indented("The original job did not choose this config, and its autotuner would go on without it.")
    elif detail.rejected:
        yield output.indented("The autotuner tried this config and went on without it, so the job saw no error.")
    headline = f"{failure.type}: {failure.message}"
    yield output.indented(output.styled(_limited(headline, full), "red"))
    where = _joined(failure.stage and f"stage {failure.stage}", failure.pass_name and f"pass {failure.pass_name}")
    if not failure.pass_name and detail.passes and detail.passes[-1].stage == failure.stage and detail.passes[-1].ir:
        where += f", after pass {detail.passes[-1].index} ({detail.passes[-1].name})"
    place = failure.file and f"{failure.file}:{failure.line}" if failure.line else failure.file
    yield output.indented(output.fields([("in", where), ("at", place)]))
    for number, text in source:
        marked = number == failure.line
        yield output.indented(
            output.styled(f"{'>' if marked else ' '} {number:4} │ {text}", "bold" if marked else "dim")
        )
    if failure.advice:
        yield output.indented(output.styled(failure.advice, "green"))
    diagnostics = (failure.diagnostics or "").rstrip().removesuffix("\n" + headline.strip())
    if diagnostics.strip() not in headline:
        yield from output.section("Diagnostics", _limited(diagnostics, full))


def launch_errors(detail: CompileDetail, full: bool) -> Iterator[RenderableType]:
    for alike in grouped(detail.launch_errors, lambda each: (each.type, each.message, each.file, each.line)).values():
        failure, labelled = alike[0], labels.distinct(each.labels for each in alike)
        yield from output.section(
            f"{units.counted(sum(each.count for each in alike), 'launch')} raised",
            output.styled(_limited(f"{failure.type}: {failure.message}", full), "red"),
            failure.file and f"at  {failure.file}:{failure.line}",
            *(f"labels: {labels.describe(each)}" for each in labelled[: None if full else _SHOWN_LABELS]),
            failure.advice and output.styled(failure.advice, "green"),
        )


def reasons(detail: CompileDetail) -> Iterator[RenderableType]:
    if detail.reasons:
        yield output.heading("Why it was loaded" if detail.cache == "hit" else "Why it was compiled")
    for advice, alike in groupby(detail.reasons, key=lambda reason: reason.advice):
        yield from (
            output.indented(output.styled(reason.summary, "red" if reason.cause in _WRONG else "")) for reason in alike
        )
        if advice:
            yield output.indented(output.styled(advice, "dim"), by=4)


def resources(detail: CompileDetail, full: bool) -> Iterator[RenderableType]:
    used = detail.resources
    spills: Text | str | None = None if used.spill_store_bytes is None else "none"
    if used.spill_store_bytes or used.spill_load_bytes:
        loaded = "" if used.spill_load_bytes is None else f", {used.spill_load_bytes:,} bytes loaded"
        spills = output.styled(f"{used.spill_store_bytes or 0:,} bytes stored{loaded}", "yellow")
    pairs: list[tuple[str, Text | str | int | None]] = [
        ("registers", used.registers),
        ("spills", spills),
        ("shared memory", None if used.shared_bytes is None else f"{used.shared_bytes:,} bytes"),
        *(_figure(name, value) for name, value in used.figures().items() if name not in _FIGURES_WITH_OWN_LINE),
        *(("warning", output.styled(_limited(warning, full), "yellow")) for warning in used.warnings),
    ]
    if any(value is not None for _, value in pairs):
        yield from output.section("Resources", output.fields(pairs))


def _figure(name: str, value: int) -> tuple[str, str]:
    """Return a label and a text for a figure, such as `("stack", "96 bytes")` for `stack_bytes`."""
    return name.removesuffix("_bytes").replace("_", " "), f"{value:,}{' bytes' if name.endswith('_bytes') else ''}"


def torch_origin(detail: CompileDetail) -> Iterator[RenderableType]:
    origin = detail.torch
    if origin is None:
        return
    lines = [("model", _place(line) + (f"\n  {line.text.strip()}" if line.text else "")) for line in origin.model_lines]
    yield from output.section(
        "From torch.compile", output.fields([("graph", _joined(origin.compile_id, origin.direction)), *lines])
    )


def next_steps(detail: CompileDetail, flags: str) -> Iterator[RenderableType]:
    id = units.short_id(detail.id)
    texts = [stage.name for stage in detail.stages if stage.ir and stage.name not in BINARY_STAGES]
    done = [step for step in detail.passes if step.ir]
    steps = []
    if detail.error:
        if done and done[-1].ir == detail.error.last_ir:
            steps.append((f"ir {id} --pass {done[-1].index}", "the last good IR"))
        elif texts:
            what = "the last good IR" if detail.error.last_ir else "the IR that is not valid"
            steps.append((f"ir {id} --stage {texts[-1]}", what))
        steps.append((f"bundle {id}", "one file to attach to a bug report"))
    elif texts:
        steps.append((f"ir {id} --stage {'ttgir' if 'ttgir' in texts else texts[-1]}", "a stage's IR"))
    if changed := [step for step in done if step.changed]:
        best_example = max(
            changed, key=lambda step: (step.name.endswith("-pipeline"), step.stage == "ttgir", -step.index)
        )
        steps += [(f"show {id} --passes", "every pass"), (f"diff {id} --pass {best_example.index}", "what a pass did")]
    if steps:
        yield from commands([(arguments + flags, gives) for arguments, gives in steps])


def commands(steps: list[tuple[str, str]]) -> Iterator[RenderableType]:
    """Yield the Next section, from pairs of `triton-trace` arguments and what they show."""
    rows = [(f"triton-trace {arguments}", output.styled(f"# {gives}", "dim")) for arguments, gives in steps]
    yield from output.section("Next", output.table(["", "*"], rows))


def _progress(detail: CompileDetail) -> str:
    """Describe how long the compile took, or has been running."""
    age = units.duration(detail.duration_ms)
    stage = f", now in {detail.stage}" if detail.stage else ""
    if detail.status == "running":
        return f"running for {age}{stage}"
    return f"last heard of {age} later" if detail.status == "lost" else f"took {age}"


def _joined(*parts: str | None) -> str:
    return ", ".join(filter(None, parts))


def _settings(values: dict[str, object] | dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def _place(line: CodeLine) -> str:
    return f"{line.file}:{line.line}" + (f" in {line.function}" if line.function else "")


def _limited(text: str, full: bool) -> str:
    """Cut long text unless `full`, keeping both ends: MLIR names the problem first, and Python last."""
    lines = text.strip("\n").splitlines()
    if full:
        return "\n".join(lines)
    if len(lines) > _SHOWN_LINES + 1:
        half = _SHOWN_LINES // 2
        lines[half:-half] = [f"… {len(lines) - _SHOWN_LINES:,} more lines; --full prints them"]
    return "\n".join(line if len(line) <= _SHOWN_WIDTH else line[:_SHOWN_WIDTH] + "…" for line in lines)
