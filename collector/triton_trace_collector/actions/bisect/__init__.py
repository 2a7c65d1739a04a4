"""`bisect`: finds the pass that makes a command fail, by running it with optional passes left out."""

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from triton_trace.base.settings import Settings
from triton_trace.recording import identity
from triton_trace_collector.actions.bisect.runs import Runner
from triton_trace_collector.actions.bisect.search import Verdict, search
from triton_trace_collector.actions.bisect.steps import Step, StepSequence
from triton_trace_collector.base import units
from triton_trace_collector.bundle import archive
from triton_trace_collector.client.traces import Traces, open_traces
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.bisection import Bisection, BisectRun, RunResult
from triton_trace_collector.model.compiles import is_alarm

# If a kernel's variant key changes from run to run, running again would never end.
_MOST_UNTOUCHED = 20
_NAMED_KERNELS = 5


def bisect(
    command: Sequence[str],
    settings: Settings,
    *,
    target: str | None = None,
    timeout: float | None = None,
    repeat: int = 2,
    output: str | os.PathLike[str] = ".",
    on_run: Callable[[BisectRun], object] = id,
) -> Bisection:
    """Find the first optional pass with which `command` exits with an error, and write a bundle into `output`."""
    if not command or isinstance(command, str):
        raise TraceError("bisect takes a command as a list of its words")
    if not (os.path.isdir(output) and os.access(output, os.W_OK)):
        raise TraceError(f"{os.fspath(output)!r} is not a folder in which the bundle can be written")
    job = identity.new_job_name("bisect")
    with (
        tempfile.TemporaryDirectory(prefix="triton-trace-bisect-", ignore_cleanup_errors=True) as scratch,
        open_traces(settings.location, token=settings.token, create=True) as traces,
    ):
        runner = Runner(command, settings._replace(job=job), Path(scratch), target, timeout, on_run)
        first = runner.run_first()
        sequence = StepSequence.of_job(traces, job) if traces.compiles(job=job, limit=1) else StepSequence()
        verdict = _decide(first, sequence, runner, repeat)
        result = Bisection(
            outcome=verdict.outcome,
            summary=_summary(verdict, sequence, runner),
            runs=len(runner.history),
            job=job,
            kept=[str(step) for step in sequence.kept],
            history=runner.history,
            output=runner.output,
        )
        if verdict.step:
            _add_evidence(result, verdict.step, traces, Path(output))
        return result


def _decide(first: RunResult, sequence: StepSequence, runner: Runner, repeat: int) -> Verdict:
    def run(cut: int) -> RunResult:
        while (result := runner.run(sequence.plan(cut), sequence.describe(cut), sequence.compiles)) == "not_compiled":
            unlisted = [each for each in runner.not_compiled if not sequence.is_listed(each)]
            if not unlisted or len(sequence.untouched) > _MOST_UNTOUCHED:
                break
            for compile in unlisted:
                sequence.leave_untouched(compile)
        return result

    if first == "passed":
        return Verdict("check_passes" if run(len(sequence.steps)) == "passed" else "flaky")
    if not sequence.compiles:
        return Verdict("not_examined")
    verdict = search(sequence, run, repeat)
    return Verdict("not_examined") if verdict.outcome == "no_pass" and sequence.not_examined else verdict


def _summary(verdict: Verdict, sequence: StepSequence, runner: Runner) -> str:
    if step := verdict.step:
        if step.pass_.ir is None:
            return f"{step} fails, and the check passes when the optional passes from it on are left out."
        effect = "the kernel fails to compile" if is_alarm(step.compile) else "the check fails"
        return (
            f"With {step}, {effect}. The check passes when the optional passes from it on are left out. "
            "Either this pass is wrong, or it exposes a bug in the kernel or in a later step of the compiler."
        )
    failed = next((each for each in sequence.compiles.values() if is_alarm(each)), None)
    match verdict.outcome:
        case "no_pass" if failed:
            return (
                f"No optional pass is to blame: {failed.kernel} fails to compile, and the check also fails without "
                f"them. See `triton-trace show {units.short_id(failed.id)}`."
            )
        case "no_pass":
            return (
                "No optional pass is to blame: the check also fails without them. The cause is in the kernel, the "
                "check, a pass that cannot be left out, LLVM or the assembler."
            )
        case "check_passes":
            return "The check passed twice with all passes, so there is no failure to bisect."
        case "flaky":
            return (
                "The check is flaky: with the same passes it both passed and failed. Fix its seed and inputs, or "
                "repeat it inside the command until it fails reliably."
            )
        case "not_compiled":
            last = runner.not_compiled[0]
            reason = last.error.message.partition("\n")[0] if last.error else last.status
            return f"With optional passes left out, {last.kernel} does not get past {last.stage} ({reason})."
    if sequence.not_examined:
        names = units.listed(sorted(set(sequence.not_examined)), _NAMED_KERNELS)
        return f"The check fails whichever passes are left out, but none could be left out of {names}."
    return "The command failed without compiling a kernel that was recorded."


def _add_evidence(result: Bisection, step: Step, traces: Traces, folder: Path) -> None:
    compile, found = step
    result.kernel, result.compile_id = compile.kernel, compile.id
    result.pass_name, result.pass_index = found.name, found.index
    if found.ir is not None:
        result.diff = traces.diff(compile.id, pass_name=str(found.index), context=3)
    path = folder / f"{archive.stem(compile.kernel, compile.id)}.zip"
    path.write_bytes(traces.bundle(compile.id))
    result.bundle = str(path)
