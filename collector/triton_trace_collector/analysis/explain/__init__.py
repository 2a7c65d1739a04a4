"""Says what the compiler made of one kernel, and what holds it back."""

from collections.abc import Callable, Iterable, Iterator

import msgspec

from triton_trace_collector.analysis.code.figures import figures_of
from triton_trace_collector.analysis.code.occupancy import occupancy
from triton_trace_collector.analysis.explain.bandwidth import bandwidth
from triton_trace_collector.analysis.report import coverage, failures, resources
from triton_trace_collector.analysis.report.job_view import JobView
from triton_trace_collector.analysis.report.slow_code.one_compile import examine
from triton_trace_collector.analysis.report.slow_code.subject import Subject
from triton_trace_collector.base.units import counted, short_id
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import CompileDetail, PassesState, replay_state_of
from triton_trace_collector.model.explanation import Explanation, Figures, Occupancy
from triton_trace_collector.model.findings import SEVERITIES, Finding
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.code.figures import CodeFigures

# Those of the report's finders that need only one compile.
_FINDERS: list[Callable[[JobView], Iterable[Finding]]] = [
    failures.find_failed_compiles,
    failures.find_launch_errors,
    failures.find_stuck_compiles,
    lambda view: view.overflows.findings,
    resources.find_spills,
    resources.find_compiler_warnings,
]
_WITHOUT_REPLAY: dict[PassesState, str] = {
    "pending": "replay is pending. `triton-trace flush` or `triton-trace replay` finishes it",
    "off": "it was not replayed, as under TRITON_TRACE_PASSES=off",
    "diverged": "replay reached different code",
    "failed": "replay could not finish",
}


def explain(reader: Reader, id: str) -> Explanation:
    """What the compiler made of a kernel, and what holds it back: its figures, and the findings about its code."""
    detail = reader.detail(reader.resolve(id))
    if detail.frontend == "interpreter":
        raise TraceError(
            f"{detail.kernel} ran in Triton's interpreter, which makes no code; `triton-trace show` has it"
        )
    code = figures_of(reader, detail)
    fitting = occupancy(detail.target, code, detail.resources)
    view = JobView(reader, detail.job, only=msgspec.structs.replace(detail, rejected=False))
    findings = [finding for finder in _FINDERS for finding in finder(view)]
    slow_code = examine(Subject(reader, detail, code))
    findings += slow_code.findings
    if fitting and "shared_memory" in fitting.limited_by:
        findings += resources.find_large_shared_memory(view)
    notes = (*code.not_examined, *_not_examined(view, detail, code, fitting))
    if code.stages and not slow_code.is_complete:
        notes += ("What slows its code could not be fully examined: that needs its TTIR, lines and assembly.",)
    figures = Figures(
        **msgspec.structs.asdict(msgspec.structs.replace(code, not_examined=notes)),
        resources=detail.resources,
        occupancy=fitting,
        bandwidth=bandwidth(reader, detail),
    )
    findings.sort(key=lambda finding: SEVERITIES.index(finding.severity))
    return Explanation(
        id=detail.id,
        kernel=detail.kernel,
        target=detail.target,
        ttgir_pass=_ttgir_pass(detail),
        findings=findings,
        figures=figures,
    )


def _ttgir_pass(detail: CompileDetail) -> int | None:
    if any(stage.name == "ttgir" and stage.ir for stage in detail.stages):
        return None
    return next((step.index for step in reversed(detail.passes) if step.stage == "ttgir"), None)


def _not_examined(view: JobView, detail: CompileDetail, code: CodeFigures, fitting: Occupancy | None) -> Iterator[str]:
    if detail.stage == "cache":
        yield f"It failed in Triton's cache: `triton-trace show {short_id(detail.id)}` has the error."
    yield from coverage.unfinished_trials(view)
    if detail.status != "ok" and detail.stage != "load":
        return
    if reason := _WITHOUT_REPLAY.get(replay_state_of(detail)):
        yield f"Spills and compiler warnings are not known, and no advice was tried: {reason}."
    if code.stages and not any(stage.ir for stage in detail.stages if stage.name in code.stages):
        yield "The job's cache held only the binary, so these are the figures of replay's code."
    if fitting is None:
        unknown = "the kernel's registers" if detail.resources.registers is None else f"the limits of {detail.target}"
        yield f"Occupancy is not known: it needs {unknown if code.num_warps else 'the number of warps'}."
    if unknown_widths := sum(each.width_bytes is None and not each.tma for each in code.accesses if code.instructions):
        yield f"The width of {counted(unknown_widths, 'access')} is not known: the instructions have no line."
    if view.overflows.unexamined:
        yield "Its launches could not be fully examined for index overflow."
