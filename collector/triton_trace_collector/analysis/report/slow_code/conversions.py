"""The finding `layout_conversion`."""

import msgspec

from triton_trace_collector.analysis.report.slow_code.subject import Subject, other_places, tile
from triton_trace_collector.base import units
from triton_trace_collector.model.findings import Finding
from triton_trace_proto.code.figures import Caller, Conversion
from triton_trace_proto.code.symptoms.conversions import HotConversion, Reason
from triton_trace_proto.ir.locations import is_tritons_own


def layout_conversion(subject: Subject, group: list[HotConversion]) -> Finding:
    """Return the finding for conversions in loops that have one cause in common."""
    first = group[0]
    conversion = _at_its_cause(first)
    name, because, advice = first.operation, "", None
    if first.reason is Reason.REARRANGEMENT:
        because = f", because of {name}"
        advice = f"If the computation allows it, move {name} out of the loop, or load the tile in the order it is used."
    elif first.loads:
        tensors = [each.argument or f"the load on line {each.line}" for each in first.loads]
        name = ", ".join(dict.fromkeys(each.argument or "tl.load" for each in first.loads))
        other = tensors[1] if len(set(tensors)) > 1 else "the tiles that it is used with"
        because = f", because {tensors[0]} is contiguous along another dimension than {other}"
        advice = "Give the tensors that the loop combines the same contiguous dimension."
    data = f"a tile of {tile(conversion.shape)} {conversion.element} ({units.size(conversion.size_bytes)})"
    problem = f"each iteration of a loop moves {data} through shared memory{because or ', to change its layout'}"
    finding = subject.finding("layout_conversion", conversion, problem, name)
    if others := [_at_its_cause(each) for each in group[1:]]:
        count = units.counted(len(others), "tile")
        finding.details.append(f"Also converted: {count}, at {other_places(conversion, others)}.")
        finding.evidence += [line for each in others for line in each.evidence[:1]]
    # Beside a dot, tiles are transposed and converted because the algorithm needs it, as in attention's backward pass.
    is_beside_dot = any(dot.loop == conversion.loop for dot in subject.figures.dots)
    if advice and subject.can_edit(conversion) and (first.is_carried or not is_beside_dot):
        finding.severity, finding.remedy, finding.advice = "warning", "same_layout", advice
    return finding


def _at_its_cause(hot: HotConversion) -> Conversion:
    """Return the conversion with the place of what asks for it. Its own is that of whatever a pass put it beside."""
    own = [Caller(*each) for each in hot.frames if each.line and not is_tritons_own(each.file)]
    for load in hot.loads[:1]:
        own = [Caller(load.file, load.line), *load.callers] if load.file and load.line else []
    if not own:
        return hot.conversion
    return msgspec.structs.replace(hot.conversion, file=own[0].file, line=own[0].line, callers=tuple(own[1:]))
