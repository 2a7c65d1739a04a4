"""Findings about the functions that Dynamo compiled more than once."""

from collections.abc import Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles import dynamo
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few, total_seconds
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.findings import Finding


def find_graph_recompiles(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each function whose further graphs made Triton compile."""
    recompiles = view.graph_recompiles
    missed = [row for row in view.misses if row.id in recompiles] if recompiles else []
    for rows in grouped(missed, lambda row: (recompiles[row.id].file, recompiles[row.id].line)).values():
        group = [recompiles[row.id] for row in rows]
        graphs = counted(len({each.graph for each in group}), "time")
        title = f"Dynamo recompiled {group[0].function} {graphs}, which caused {counted(len(rows), 'compile')}"
        finding = dynamo.finding_for(group, title)
        finding.seconds_lost, finding.count, finding.compiles = total_seconds(rows), len(rows), example_ids(rows)
        finding.details = first_few(dynamo.reason_for(each).summary for each in group)
        yield view.charge(finding, rows)
