"""Compares two variants of one kernel: their inputs, resources and code."""

from triton_trace_collector.analysis.compare import instructions
from triton_trace_collector.analysis.compare.code import has_same_text, is_identical
from triton_trace_collector.analysis.compare.code_changes import code_changes, worst_first
from triton_trace_collector.analysis.compare.measures import measures
from triton_trace_collector.analysis.compare.sides import Side
from triton_trace_collector.analysis.compare.variants import JobVariant
from triton_trace_collector.analysis.recompiles.differences import differences, identical_code
from triton_trace_collector.model.baseline import Code
from triton_trace_collector.model.compare import KernelChange
from triton_trace_collector.model.compiles import is_alarm
from triton_trace_proto.code.figures import CodeFigures

# These make Triton compile again, but say nothing about the code.
_NO_CHANGE = ("line_moved", "address")


def kernel_change(before: Side, old: JobVariant, after: Side, new: JobVariant, reads_code: bool = True) -> KernelChange:
    """Compare two variants. Without `reads_code`, only their stored fingerprints say whether the code differs."""
    a, b = old.variant, new.variant
    change = KernelChange(
        kernel=b.compile.kernel,
        variant=new.label,
        before=a.compile.id,
        after=b.compile.id,
        status_before=a.compile.status,
        status_after=b.compile.status,
        rejected=b.compile.rejected,
        measures=measures(old, new),
        identical_code=identical_code(a, b),
        inputs=[reason for reason in differences(a, b) if reason.cause not in _NO_CHANGE],
        file=b.definition.file if b.definition else None,
        line=b.definition.line if b.definition else None,
        error=after.error(b.compile.id) if is_alarm(b.compile) else None,
    )
    if change.identical_code:
        change.same_assembly = change.code_examined = True
    elif reads_code and a.compile.instructions and b.compile.instructions:
        old_code, new_code = before.code(a.compile.id), after.code(b.compile.id)
        change.identical_code = is_identical(a, b, old_code, new_code)
        if old_code and new_code:
            change.same_assembly = change.code_examined = has_same_text(a, b, old_code, new_code)
            if not change.same_assembly:
                _add_code_changes(change, old_code, new_code, a.compile.target, b.compile.target)
    return change


def _add_code_changes(change: KernelChange, old: Code, new: Code, *targets: str | None) -> None:
    if not old.figures.format == new.figures.format == CodeFigures.FORMAT:
        change.not_examined = ["Another release of triton-trace read the baseline's figures. Write the baseline again."]
        return
    change.not_examined = list(dict.fromkeys([*old.figures.not_examined, *new.figures.not_examined]))
    change.code_examined = not change.not_examined
    found = code_changes(old, new, same_target=len(set(targets)) == 1)
    if old.figures.stages[-1:] == new.figures.stages[-1:]:  # PTX and AMDGCN have different instructions
        change.instructions, change.lines = instructions.totals(old, new), instructions.by_line(old, new)
        found += instructions.synchronization_changes(change.instructions, change.lines)
    change.code_changes = worst_first(found)
