"""Builds a trial's result from the events of its replay."""

from triton_trace.replay import diagnostics
from triton_trace.replay.child import protocol
from triton_trace.replay.report import Report
from triton_trace_proto.backends import ASSEMBLY_STAGES
from triton_trace_proto.code.reader import read_figures
from triton_trace_proto.ir import portable
from triton_trace_proto.trials.records import Trial, TrialResult

_MAX_ERROR_CHARACTERS = 500


def trial_result(report: Report, trial: Trial, ending: protocol.ReplayEnded, cpu_seconds: float) -> TrialResult:
    """Return the result with placeholders for the job's folders, so that it serves every compile of the recipe."""
    cpu_ms = round(cpu_seconds * 1000, 1)
    if ending.outcome == "ok":
        texts = report.texts()
        assembly = next((stage for stage in ASSEMBLY_STAGES if stage in texts), None)
        result = TrialResult(
            trial=trial,
            outcome="ok",
            code=read_figures(texts),
            instructions=assembly and portable.instructions_fingerprint(assembly, texts[assembly].encode()),
            cpu_ms=cpu_ms,
            **report.resources().figures(),  # type: ignore[arg-type]
        )
    else:
        error = diagnostics.failure_text(ending.message)[:_MAX_ERROR_CHARACTERS]
        result = TrialResult(
            trial=trial, outcome="gave_up" if ending.outcome == "gave_up" else "failed", error=error, cpu_ms=cpu_ms
        )
    return result.relocated(report.task.paths, portable.placeholders(len(report.task.paths)))
