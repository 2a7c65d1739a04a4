"""The finding `not_pipelined`."""

from typing import NamedTuple

from triton_trace_collector.analysis.report.slow_code.subject import Subject, other_places, same_place
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.remedies import Remedy
from triton_trace_proto.code.symptoms.accesses import is_too_narrow_to_pipeline
from triton_trace_proto.code.symptoms.loops import SIDE_EFFECTS, LoopObstacle, UnpipelinedLoop
from triton_trace_proto.trials.changes import SetOption


class _Wording(NamedTuple):
    name: str | None
    because: str
    remedy: Remedy | None = None
    advice: str | None = None
    tried: str = ""  # begins a sentence about the trial


def not_pipelined(subject: Subject, loops: list[UnpipelinedLoop]) -> Finding:
    """Return the finding for loops that have one cause in common."""
    first = loops[0]
    wording = _word(subject, first)
    finding = subject.finding("not_pipelined", first.loop, f"a loop is not pipelined{wording.because}", wording.name)
    loads = f"{counted(len(first.loads), 'load')}, at {other_places(first.loop, first.loads)}"
    finding.details.append(f"In each iteration its dots wait for {loads}.")
    finding.evidence += [line for each in first.loads for line in each.evidence[:1]]
    if others := [each.loop for each in loops[1:]]:
        finding.details.append(f"Also not pipelined: {other_places(first.loop, others)}.")
    if first.obstacle is LoopObstacle.OPTION and _tuner_tried_more_stages(subject):
        finding.details.append("The autotuner chose it over configs with more stages.")
    elif first.depends_on_data:
        finding.details.append("Its condition depends on what the loop loads.")
    elif wording.advice and subject.can_edit(first.loop):
        _advise(finding, subject, first, wording)
    return finding


def _advise(finding: Finding, subject: Subject, found: UnpipelinedLoop, wording: _Wording) -> None:
    """Add the advice, unless a trial refutes it."""
    advice, tried = wording.advice, wording.tried
    if wording.remedy != "more_stages" and SetOption("num_stages", found.stages) in found.changes:
        advice, tried = f"{advice} Also launch with num_stages={found.stages}.", f"{tried} and with those stages"
    if trial := subject.trial(found.changes):
        after = same_place(found.loop, trial.code.loops) if trial.code else None
        if not (after and after.pipelined):
            finding.details.append(f"{tried}, Triton does not pipeline it either.")
            return
        if excess := subject.shared_memory_excess(trial):
            finding.details.append(f"{tried}, the kernel needs {excess}.")
            return
        finding.checked = True
        advice = f"{advice} {tried}, this loop is pipelined"
        advice += (
            f", and the kernel takes {trial.shared_bytes:,} bytes of shared memory." if trial.shared_bytes else "."
        )
    elif all(is_too_narrow_to_pipeline(each, subject.figures) for each in found.loads):
        advice = f"{advice} Its loads must also get wider."
    finding.severity, finding.remedy, finding.advice = "warning", wording.remedy, advice


def _word(subject: Subject, found: UnpipelinedLoop) -> _Wording:
    place = subject.ttir.module.place(found.culprit) if subject.ttir else None
    where = f" on line {place.line}" if place else ""
    stages, more = subject.detail.inputs.options.get("num_stages"), f"With num_stages={found.stages}"
    match found.obstacle:
        case LoopObstacle.WHILE:
            advice = "Write it as `for ... in range(start, end, step)`. Triton pipelines only `for` loops."
            return _Wording("while", ", because it is a `while` loop", "for_loop", advice, "As a `for` loop")
        case LoopObstacle.OPTION:
            advice = f"Launch the kernel with num_stages={found.stages}."
            return _Wording("num_stages", f", because the kernel has num_stages={stages}", "more_stages", advice, more)
        case LoopObstacle.OWN_STAGES:
            own = found.culprit.integers("tt.num_stages")[0]
            advice = f"Give tl.range num_stages={found.stages}."
            return _Wording("num_stages", f", because its tl.range has num_stages={own}", "more_stages", advice, more)
        case LoopObstacle.BRANCH:
            advice = "Put the condition into the loop's bounds or into the loads' masks."
            because = f", because its work is inside the `if`{where}"
            return _Wording("if", because, "remove_branch", advice, "Without the `if`")
        case LoopObstacle.SIDE_EFFECT if found.culprit.name == "tt.assert":
            # Only debug mode keeps the user's assertions, and it adds its own for integer overflow.
            because = f", because debug mode puts an assertion into it{where}"
            advice = "Turn debug mode off: remove debug=True, and unset TRITON_DEBUG."
            return _Wording("debug", because, "remove_from_loop", advice, "Without assertions")
        case LoopObstacle.SIDE_EFFECT:
            call = SIDE_EFFECTS[found.culprit.name]
            advice = "If the kernel does not need it there, take it out of the loop."
            return _Wording(call, f", because it holds {call}{where}", "remove_from_loop", advice, f"Without {call}")
        case LoopObstacle.INNER_LOOP:
            return _Wording("inner loop", f", because it holds another loop{where}")
        case LoopObstacle.NARROW_LOADS:
            width = max(each.width_bytes or 0 for each in found.loads)
            return _Wording(None, f", because its loads are only {counted(width, 'byte')} wide")
    return _Wording(None, ", for a reason that is not known")


def _tuner_tried_more_stages(subject: Subject) -> bool:
    tunings = subject.reader.autotunes(id=subject.detail.autotune) if subject.detail.autotune else []
    measured = (each for tuning in tunings for each in tuning.configs if not each.pruned_by)
    return any(each.config.get("num_stages") not in (None, 0, 1) for each in measured)
