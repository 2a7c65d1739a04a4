"""Renders the answer of `report`."""

from rich.console import Group, RenderableType

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import shared_memory
from triton_trace_collector.model import labels
from triton_trace_collector.model.findings import SLOW_CODE_KINDS, Finding, FindingKind
from triton_trace_collector.model.report import KernelTime, Report

_NEXT_COMMAND = {"recompile": "why", "after_warm": "why", "duplicate": "why"}
_NEXT_COMMAND |= dict.fromkeys(SLOW_CODE_KINDS, "explain")


def render(report: Report, shown: list[Finding], flags: str) -> list[RenderableType]:
    """Return the report with only the `shown` findings. `flags` are those that a suggested command needs."""
    ranks = f" on {report.ranks:,} ranks" if report.ranks > 1 else ""
    parts: list[RenderableType] = [
        output.styled(f"Job {report.job}", "bold"),
        output.styled(
            f"{units.counted(report.compiles, 'compile')} of {units.counted(report.kernels, 'kernel')}{ranks}, "
            f"{report.cache_hits:,} from the cache, in {units.duration(report.compile_seconds * 1000)}"
            + (" (times are summed over ranks)" if ranks else "")
        ),
        "",
    ]
    if shown:
        parts.append(output.table([">time lost", "*finding"], (_finding(each, flags) for each in shown)))
    else:
        parts.append(output.styled("No findings to act on." if report.findings else "No findings.", "green"))
    if omitted := omitted_after(report, shown):
        left = ", ".join(f"{kind.replace('_', ' ')} {count:,}" for kind, count in omitted.items())
        parts.append(output.styled(f"Further findings, which rank lower (see --limit and --page): {left}.", "dim"))
    if hidden := len(report.findings) - len(shown):
        parts.append(output.styled(f"--all lists {units.counted(hidden, 'finding')} with nothing to do.", "dim"))
    if report.gpu_time:
        parts.append(output.heading("Most GPU time (estimated from sampled launches)"))
        parts.append(output.table([">GPU time", ">launches", "compile", "*kernel"], map(_kernel, report.gpu_time)))
    parts += ["", output.styled(f"Examined: {', '.join(report.examined) or 'no compiles or launches'}.")]
    return [*parts, *(output.styled(note, "yellow") for note in report.notes)]


def omitted_after(report: Report, shown: list[Finding]) -> dict[FindingKind, int]:
    """Count the findings that rank below the report's, for each kind whose last finding is shown."""
    last_of_kind = {finding.kind: finding for finding in report.findings}
    return {kind: count for kind, count in report.omitted.items() if last_of_kind.get(kind) in shown}


def describe_finding(finding: Finding) -> list[RenderableType]:
    """Return the lines of a finding: its title, details, advice and code."""
    style = "bold red" if finding.severity == "error" else "bold"
    body: list[RenderableType] = [output.styled(finding.title, style), *map(output.styled, finding.details)]
    body += [output.styled(f"labels: {labels.describe(each)}") for each in finding.labels]
    if finding.requests:
        body.append(output.styled(f"requests' traces: {', '.join(finding.requests)}"))
    if finding.shared_memory:
        body += shared_memory.buffers(finding.shared_memory)
    if finding.advice:
        body.append(output.styled(finding.advice, "green"))
    if finding.snippet:
        body.append(output.indented(output.styled(finding.snippet, "cyan")))
    return body


def _finding(finding: Finding, flags: str) -> tuple[str | None, RenderableType]:
    body = describe_finding(finding)
    if finding.compiles:
        command = f"triton-trace {_NEXT_COMMAND.get(finding.kind, 'show')} {units.short_id(finding.compiles[0])}"
        body.append(output.styled(command + flags, "dim"))
    lost = units.duration(finding.seconds_lost * 1000) if finding.seconds_lost else None
    return lost, Group(*body, output.styled(" "))


def _kernel(kernel: KernelTime) -> tuple[str, int, str, str]:
    return units.duration(kernel.gpu_total_ms), kernel.launches, units.short_id(kernel.compile_id), kernel.kernel
