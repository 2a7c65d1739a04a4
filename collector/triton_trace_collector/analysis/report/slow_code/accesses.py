"""The finding `narrow_access`."""

from triton_trace_collector.analysis.report.slow_code.access_causes import word_causes
from triton_trace_collector.analysis.report.slow_code.subject import Subject, listed, other_places, same_place
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.findings import Finding
from triton_trace_proto.code.figures import Access, AccessKind
from triton_trace_proto.code.symptoms.accesses import NarrowAccesses, is_too_narrow_to_pipeline


def narrow_access(subject: Subject, group: NarrowAccesses) -> Finding | None:
    """Return the finding for accesses with common causes. There is none if a trial shows that they are not to blame."""
    access, possible_bytes, own_causes, _ = group.accesses[0]
    accesses = [each.access for each in group.accesses]
    causes, own = word_causes(subject, group.causes, accesses), word_causes(subject, own_causes, [access])
    trial = subject.trial(group.changes)
    after = same_place(access, trial.code.accesses) if trial and trial.code else None
    is_wider = bool(after and (after.width_bytes or 0) > (access.width_bytes or 0))
    if not causes or (after and after.width_bytes and not is_wider):
        return None

    preposition = "from" if access.kind is AccessKind.LOAD else "to"
    what = f"a {access.kind.value}" + (f" {preposition} {access.argument}" if access.argument else "")
    because = listed([each.problem for each in own])
    problem = f"{what} is {counted(access.width_bytes or 0, 'byte')} wide, not {possible_bytes}, because {because}"
    finding = subject.finding("narrow_access", access, problem, ", ".join(each.name for each in causes))
    if access.coalesced is False:
        finding.details.append("It is not coalesced: neighboring threads touch addresses that lie far apart.")
    if is_too_narrow_to_pipeline(access, subject.figures):
        finding.details.append("It is too narrow to be pipelined, so each iteration waits for it.")
    if others := accesses[1:]:
        finding.details.append(f"Also narrow: {counted(len(others), 'access')}, at {other_places(access, others)}.")
        finding.evidence += [line for each in others for line in each.evidence[:1]]
    if not subject.is_generated:
        finding.details += filter(None, (each.note for each in causes))
    if any(each.needs_edit for each in causes) and not subject.can_edit(access):
        return finding
    finding.remedy, finding.advice = causes[0].remedy, " ".join(each.advice for each in causes)
    if after and is_wider:
        finding.checked = True
        finding.advice += f" With {listed([each.assumed for each in causes])}, {_outcome(access, after)}."
        if excess := trial and subject.shared_memory_excess(trial):
            finding.advice += f" The kernel then needs {excess}, so it also needs fewer stages or smaller blocks."
    stops_pipelining = any(is_too_narrow_to_pipeline(each, subject.figures) for each in accesses)
    may_be_needed = any(each.may_be_needed for each in causes) and not stops_pipelining
    finding.severity = "warning" if group.is_major and not (may_be_needed or subject.is_generated) else "info"
    return finding


def _outcome(before: Access, after: Access) -> str:
    gains = [f"{after.width_bytes} bytes wide"]
    if after.asynchronous and not before.asynchronous:
        gains.append("asynchronous")
    elif after.prefetched and not before.prefetched:
        gains.append("pipelined")
    return f"this {before.kind.value} is {listed(gains)}"
