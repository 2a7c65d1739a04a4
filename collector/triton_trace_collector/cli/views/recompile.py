"""The result of `recompile` as text."""

import shlex
from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.base.units import counted, listed, short_id
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import detail
from triton_trace_collector.model.recompile import Outcome, Recompilation, RecompiledKernel

_COUNTED_AS: dict[Outcome, str] = {
    "ok": "compiled",
    "failed": "failed",
    "crashed": "crashed",
    "rejected": "rejected, as an autotuner would",
    "not_rebuilt": "could not be rebuilt",
}
_UNITS = {"shared memory": "bytes of ", "tensor memory": "columns of "}
_NAMED = 3


def render(result: Recompilation, flags: str) -> Iterator[RenderableType]:
    counts = Counter(each.status for each in result.kernels)
    targets = ", ".join(sorted({each.target for each in result.kernels if each.target}))
    yield output.styled(f"{result.job}: Triton {result.triton_version}" + f" for {targets}" * bool(targets), "bold")
    outcomes = ", ".join(f"{counts[status]:,} {words}" for status, words in _COUNTED_AS.items() if counts[status])
    yield output.styled(f"{counted(len(result.kernels), 'variant')}: {outcomes}.", "green" if result.ok else "red")
    failed = [each for each in result.kernels if each.status in ("failed", "crashed")]
    if failed:
        yield from output.section("Did not compile", output.table(["", "", "*"], map(_failure, failed)))
    if counts["not_rebuilt"]:
        rows = ([short_id(each.original), each.kernel, each.reason] for each in result.kernels if each.reason)
        yield from output.section("Could not be rebuilt", output.table(["", "", "*"], rows))
    by_note = grouped(((note, each) for each in result.kernels for note in each.notes), lambda pair: pair[0])
    notes = [f"{_names([each for _, each in pairs])}: {note}" for note, pairs in by_note.items()]
    yield from output.section("Notes", *notes, *result.notes)
    made = [each.id for each in (*failed, *result.kernels) if each.id]
    if made:
        yield from detail.commands(_next_steps(result, short_id(made[0]), flags, has_failed=bool(failed)))


def _failure(kernel: RecompiledKernel) -> list[str]:
    error, text = kernel.error, kernel.status
    if error is None:
        return [short_id(kernel.id or ""), kernel.kernel, text]
    if error.resource and error.required is not None and error.limit is not None:
        what = _UNITS.get(error.resource, "") + error.resource
        message = f"needs {error.required:,} {what}, and {kernel.target} has {error.limit:,}"
    else:
        message = f"{text} in {error.stage or 'Triton'}: {error.type}: {error.message.strip()}".partition("\n")[0]
    return [short_id(kernel.id or ""), kernel.kernel, message + f" ({error.file}:{error.line})" * bool(error.file)]


def _names(kernels: list[RecompiledKernel]) -> str:
    return listed(list(dict.fromkeys(each.kernel for each in kernels)), _NAMED)


def _next_steps(result: Recompilation, id: str, flags: str, *, has_failed: bool) -> list[tuple[str, str]]:
    job = shlex.quote(result.job)
    steps = [(f"show {id}{flags}", "why it did not compile")] if has_failed else []
    if len(result.kernels) == 1:
        return [*steps, (f"diff {short_id(result.kernels[0].original)} {id}{flags}", "what changed in its code")]
    if result.original_job:
        steps.append((f"compare {shlex.quote(result.original_job)} {job}{flags}", "what changed"))
    return [*steps, (f"report {job}{flags}", "what to fix first")]
