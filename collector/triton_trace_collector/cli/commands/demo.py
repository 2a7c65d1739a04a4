from __future__ import annotations

import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from triton_trace_collector.actions import delivery
from triton_trace_collector.actions.programs import launcher
from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.actions.targets import checked_target
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location
from triton_trace_collector.cli.views import compiles, detail
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.findings import SLOW_CODE_KINDS, Finding

if TYPE_CHECKING:
    from rich.console import RenderableType

    from triton_trace_collector.model.compiles import CompileDetail


def demo(where: Location, target: options.Target = None, json: options.Json = False) -> None:
    """Trace three real kernels, with or without a GPU, and say where to look next."""
    settings = launcher.own_job(where.settings(), "demo")
    target = checked_target(target)
    launcher.require_triton()
    launcher.require_folder(settings.dir)
    with progress_bar("Compiling and launching three kernels"):
        result = launcher.launch("demo", settings, target)
    if not (delivered := delivery.finish(settings)).done:
        raise TraceError(f"the demo's records were not delivered: {delivery.unfinished(delivered)}")
    with where.open(create=True) as traces:
        rows = traces.compiles(job=settings.job)
        details = [traces.show(row.id) for row in rows]
        slow = _slow_code(traces.report(settings.job).findings) if rows else None
    if not rows:
        raise TraceError("the demo ran, but no compile was recorded; `triton-trace doctor` names the broken link")
    if json:
        output.print_json(rows)
        return
    output.show(
        result.device,
        f"Job {settings.job} is in {settings.location}.",
        "",
        compiles.table(rows, without=["job", "started", "target"]),
        *_findings(details, slow),
        *detail.commands(_next_steps(details, slow, where.flags)),
        *_activation_hint(),
        page=False,
    )


def _slow_code(findings: list[Finding]) -> Finding | None:
    """Return the first finding about slow code that is worth acting on."""
    return next((each for each in findings if each.kind in SLOW_CODE_KINDS and each.severity != "info"), None)


def _findings(details: list[CompileDetail], slow: Finding | None) -> list[RenderableType]:
    steps = [(step, compile) for compile in details for step in compile.passes]
    findings = [
        f"{compile.kernel} was compiled again: {reason.summary}"
        for compile in details
        for reason in compile.reasons
        if reason.kind == "specialization"
    ]
    if slow:
        findings.append(slow.title)
        if slow.checked:
            findings.append(f"Advice that the compiler has tried: {slow.advice}")
    if steps:
        changed = sum(step.changed for step, _ in steps)
        slowest, its = max(steps, key=lambda pair: pair[0].duration_ms)
        findings += [
            f"{len(steps)} passes ran, and {changed} changed the IR. The IR after each is kept.",
            f"The slowest pass was {slowest.name} on {its.kernel}: {units.duration(slowest.duration_ms)}.",
        ]
    return output.section("Found", *findings)


def _next_steps(details: list[CompileDetail], slow: Finding | None, flags: str) -> list[tuple[str, str]]:
    matmuls = [compile for compile in details if compile.kernel == "matmul" and compile.status == "ok"] or details
    winner = max(matmuls, key=lambda compile: compile.launches or 0)
    id = units.short_id(winner.id)
    pipeline = [step.index for step in winner.passes if step.changed and step.name.endswith("-pipeline")]
    return [
        (f"show {id}{flags}", f"all about {winner.kernel}"),
        (
            f"explain {units.short_id(slow.compiles[0]) if slow else id}{flags}",
            f"what holds {(slow or winner).kernel} back",
        ),
        *((f"diff {id} --pass {index}{flags}", "what pipelining did") for index in pipeline[:1]),
        (f"why add{flags}", "why it was compiled twice"),
        (f"ui{flags}", "the same in a browser"),
        (f"run{flags} -- python train.py", "trace a job of your own"),
    ]


def _activation_hint() -> Iterator[RenderableType]:
    """Say how to activate the virtual environment if the command is not on PATH, as after `make demo`."""
    activate = Path(sys.prefix, "bin", "activate")
    if not shutil.which("triton-trace") and activate.exists():
        yield output.indented(
            output.styled(f"\ntriton-trace is not on your PATH. First: . {shlex.quote(str(activate))}")
        )
