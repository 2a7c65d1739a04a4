"""The finding `no_tensor_cores`."""

from triton_trace_collector.analysis.report.slow_code.subject import Subject, other_places, same_place, tile
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.findings import Finding
from triton_trace_proto.code.symptoms.dots import SMALLEST_TILE, DotObstacle, SlowDots

_ASK_TRITON = 'pass input_precision="tf32" to tl.dot'
_ASK_INDUCTOR = 'call torch.set_float32_matmul_precision("high")'
_ROUNDING = "TF32 keeps 10 of the 23 bits of each operand's mantissa, so the results change."


def no_tensor_cores(subject: Subject, group: SlowDots) -> Finding:
    """Return the finding for dots that have one cause in common."""
    dot, *others = group.dots
    name, because = {
        DotObstacle.IEEE: ("ieee", "because its input_precision is ieee"),
        DotObstacle.SMALL_TILE: (_small_sizes(subject, dot.shape), f"because its tile is only {tile(dot.shape[-3:])}"),
        DotObstacle.UNKNOWN: (None, "for a reason that is not known"),
    }[group.obstacle]
    problem = f"a dot of {dot.operands[0]} does not use tensor cores, {because}"
    finding = subject.finding("no_tensor_cores", dot, problem, name)
    finding.details += [f"It became {dot.instruction}."] if dot.instruction else []
    if others:
        finding.details.append(f"Also without: {counted(len(others), 'dot')}, at {other_places(dot, others)}.")
        finding.evidence += [line for each in others for line in each.evidence[:1]]
    if group.obstacle is DotObstacle.IEEE and subject.detail.inputs.environment.get("TRITON_F32_DEFAULT") == "ieee":
        finding.details.append("TRITON_F32_DEFAULT=ieee is set, which decides for each dot that names no precision.")
    if group.obstacle is DotObstacle.IEEE and (subject.is_generated or subject.can_edit(dot)):
        _advise_tf32(finding, subject, group)
    elif group.obstacle is DotObstacle.SMALL_TILE and subject.can_edit(dot):
        finding.severity, finding.remedy = "warning", "larger_tile"
        finding.advice = f"Make each of the tile's M, N and K at least {SMALLEST_TILE}, and mask what is left over."
    return finding


def _advise_tf32(finding: Finding, subject: Subject, group: SlowDots) -> None:
    """Add the advice, unless a trial refutes it."""
    advice = f"If less precision will do, {_ASK_INDUCTOR if subject.is_generated else _ASK_TRITON}. {_ROUNDING}"
    if trial := subject.trial(group.changes):
        after = same_place(group.dots[0], trial.code.dots) if trial.code else None
        if not (after and after.unit and after.tensor_cores):
            finding.details.append("With tf32, it does not use them either.")
            return
        finding.checked, advice = True, f"{advice} With tf32, this dot becomes {after.unit.value}."
        if excess := subject.shared_memory_excess(trial):
            advice += f" The kernel then needs {excess}, so it also needs fewer stages or smaller blocks."
    finding.remedy, finding.advice = "use_tf32", advice
    finding.severity = "info" if subject.is_generated else "warning"


def _small_sizes(subject: Subject, shape: tuple[int, ...]) -> str:
    """Name the constexprs that equal the tile's small sizes."""
    names = [name for name, value in subject.constexprs.items() if value < SMALLEST_TILE and value in shape[-3:]]
    return ", ".join(names) or "tile"
