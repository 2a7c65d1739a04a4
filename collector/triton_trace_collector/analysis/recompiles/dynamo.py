"""Explains the kernels of a graph that Dynamo compiled again, in Dynamo's own words."""

import re

from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.jobs import GraphRecompile
from triton_trace_collector.model.reasons import Reason

# Dynamo gives a failed guard only as text. Sizes 0 and 1 always get a graph of their own, so they do not match.
_SIZE_GUARD = re.compile(
    r"tensor '(?P<tensor>.+)' size mismatch at index (?P<index>\d+)\. expected (?![01]\b)\d+, actual (?![01]\b)\d"
)
_MANY_GRAPHS = 5


def reason_for(recompile: GraphRecompile) -> Reason:
    """Return the reason for a kernel of this graph: the guard that failed for the graph that was tried first."""
    earlier, _, guard = recompile.guards[0].partition(": ") if recompile.guards else ("", "", "")
    cause = f"a guard of graph {earlier} failed ({guard})" if guard else "it gave no reason"
    reason = Reason(
        kind="graph",
        cause="guard" if guard else "unknown",
        summary=f"Dynamo recompiled {recompile.function} as graph {recompile.graph}: {cause}",
        name=recompile.function,
        before=earlier or None,
        after=recompile.graph,
    )
    if size := _SIZE_GUARD.search(guard):
        reason.remedy = "mark_dynamic"
        reason.advice = (
            f"Call torch._dynamo.mark_dynamic({size['tensor']}, {size['index']}) before the first call, "
            "or use torch.compile(dynamic=True). One graph then serves these sizes, and may be slower."
        )
    return reason


def finding_for(recompiles: list[GraphRecompile], title: str) -> Finding:
    """Return one finding for the kernels of one function's further graphs, located at the function."""
    reasons = [reason_for(each) for each in {each.graph: each for each in recompiles}.values()]
    advised = [reason for reason in reasons if reason.remedy]
    return Finding(
        kind="recompile",
        severity="warning" if advised or len(reasons) >= _MANY_GRAPHS else "info",
        title=title,
        name=recompiles[0].function,
        file=recompiles[0].file,
        line=recompiles[0].line,
        advice=advised[0].advice if advised else None,
        remedy=advised[0].remedy if advised else None,
    )
