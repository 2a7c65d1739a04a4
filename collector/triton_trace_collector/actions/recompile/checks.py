"""Checks what the user asked `recompile` to change against the Triton and the kernels, before anything is recorded."""

import difflib
from collections.abc import Sequence

from triton_trace_collector.actions.recompile.changes import Changes
from triton_trace_collector.actions.recompile.given_options import FROM_THE_TARGET
from triton_trace_collector.actions.recompile.originals import Original
from triton_trace_collector.actions.targets import known_target
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.errors import TraceError
from triton_trace_proto import skipped_passes
from triton_trace_proto.recompile_tasks import Probe, ProbeAnswer


def probe_request(changes: Changes, originals: Sequence[Original]) -> Probe:
    """Return the request with which a worker tries the target, options and IR on its own Triton."""
    for name in changes.values.keys() & FROM_THE_TARGET:
        raise TraceError(f"{name} follows from the target: use --target, not --set")
    recorded = sorted(filter(known_target, {each.row.target or "" for each in originals}))
    options = {name: value.plain for name, value in changes.values.items()}
    return Probe([changes.target] if changes.target else recorded, options, changes.ir, bool(changes.skipped_passes))


def check_passes(traces: Traces, names: Sequence[str], triton: ProbeAnswer, originals: Sequence[Original]) -> list[str]:
    """Refuse a pass that is not known, and return a note for each that the kernels may need or may not have."""
    if not names:
        return []
    of_each_frontend = {each.row.frontend: each.row.id for each in originals}.values()
    recorded = {step.name for id in of_each_frontend for step in traces.show(id).passes}
    notes = []
    for name in names:
        if (
            name.isdecimal()
            and len(originals) == 1
            and int(name) < max(len(traces.show(originals[0].row.id).passes), 1)
        ):
            continue
        if name not in {*triton.passes, *recorded, *skipped_passes.OPTIONAL}:
            raise TraceError(
                f"--skip-pass: there is no pass {name!r:.80}{_suggestion(name, [*triton.passes, *recorded])}"
            )
        if name not in triton.passes:
            notes.append(
                f"{name} is not in this Triton's usual pipeline for the target, so leaving it out may change nothing."
            )
        elif name not in skipped_passes.OPTIONAL:
            notes.append(f"{name} is not a mere optimization: without it a kernel may fail, or compile and be wrong.")
    return notes


def check_names(changes: Changes, known: set[str]) -> None:
    """Refuse a `--set` whose name is none of the known options and constexprs."""
    for name in changes.values.keys() - known:
        raise TraceError(
            f"--set: {name!r:.80} is no option, and no constexpr of these kernels{_suggestion(name, known)}"
        )


def _suggestion(name: str, known: Sequence[str] | set[str]) -> str:
    by_lower_case = {each.lower(): each for each in sorted(known)}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return f"; did you mean {by_lower_case[close[0]]}?" if close else ""
