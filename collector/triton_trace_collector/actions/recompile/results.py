"""Reads from the new job what became of each variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from triton_trace import nogpu
from triton_trace_collector.actions.recompile.originals import Original
from triton_trace_collector.actions.recompile.tasks import Plan
from triton_trace_collector.actions.recompile.workers import Ending
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import Compile, is_alarm
from triton_trace_collector.model.recompile import RecompiledKernel
from triton_trace_collector.queries.registry import Queries


@dataclass
class Attempt:
    """One variant on its way: it has a plan and then an ending, or the reason why it has no plan."""

    original: Original
    plan: Plan | None = None
    ending: Ending | None = None
    reason: str | None = None


def kernels(traces: Queries, job: str, attempts: Sequence[Attempt], timeout: float) -> list[RecompiledKernel]:
    made = {row.recompiled_from: row for row in traces.compiles(job=job)}
    found = [_kernel(traces, each, made.get(each.original.row.id), timeout) for each in attempts]
    pairs = list(zip(attempts, found, strict=True))
    fitting = {each.original.row.autotune for each, kernel in pairs if kernel.status == "ok"} - {None}
    for attempt, kernel in pairs:
        if (
            kernel.error
            and kernel.error.resource
            and kernel.role == "used"
            and attempt.original.row.autotune in fitting
        ):
            kernel.notes.append(
                "The job's autotuner chose this config. Others fit, so there it would choose one of them."
            )
    return found


def target_notes(attempts: Sequence[Attempt]) -> Iterator[str]:
    """Yield what a real run on the new target could do otherwise."""
    moved = [each.original.row for each in attempts if each.plan and each.plan.task.target != each.original.row.target]
    if any(row.frontend != "inductor" for row in moved):
        yield (
            "The constexprs, configs and options are those that the job chose on its own GPU. "
            "A library that looks at the GPU may choose others."
        )
    if any(row.frontend == "inductor" for row in moved):
        yield "Inductor wrote its kernels and chose their block sizes for the job's own GPU. On another it may differ."


def _has_wide_warps(plan: Plan) -> bool:
    return nogpu.parse_target(plan.task.target, needs_limits=False).warp_size == 64


def _kernel(traces: Queries, attempt: Attempt, row: Compile | None, timeout: float) -> RecompiledKernel:
    original, plan, ending = attempt.original, attempt.plan, attempt.ending
    kernel = RecompiledKernel(
        kernel=original.row.kernel,
        original=original.row.id,
        role=original.role,
        status="not_rebuilt",
        reason=attempt.reason,
    )
    if plan is None or ending is None:
        return kernel
    kernel.target, kernel.notes = plan.task.target, list(plan.notes)
    if ending.answer and ending.answer.not_rebuilt:
        kernel.reason = ending.answer.not_rebuilt
    elif row is None and ending.answer is None:
        kernel.reason = f"its worker ended before the compile began ({ending.last_output or 'it printed nothing'})"
    elif row is None:
        raise TraceError(
            f"{kernel.kernel} was compiled, but its record has not arrived; `triton-trace doctor` says why"
        )
    else:
        kernel.id = row.id
        kernel.status = "rejected" if row.rejected else row.status if row.status in ("ok", "failed") else "crashed"
        kernel.error = None if row.status == "ok" else traces.show(row.id).error
    if kernel.error and kernel.error.resource == "threads" and original.row.status == "ok" and _has_wide_warps(plan):
        kernel.notes.append("A warp has 64 threads on this GPU. Libraries such as Liger choose fewer warps for it.")
    if kernel.error and is_alarm(original.row):
        kernel.notes.append("It did not compile in the original job either.")
    if ending.timed_out:
        kernel.notes.append(f"It was stopped after {timeout:g} s, the limit that --timeout sets.")
    if ending.answer and ending.answer.dropped_options:
        kernel.notes.append(
            f"This Triton and target have no option {', '.join(ending.answer.dropped_options)}, so it was left out."
        )
    return kernel
