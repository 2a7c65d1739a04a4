"""Leads from a finding back to the tests and requests that it happened in."""

from collections.abc import Sequence
from typing import Protocol

from triton_trace_collector.model import labels
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding

_EXAMPLES = 5
# These happen at a launch, which may be for another test or request than the compile was.
_OF_LAUNCHES = ("launch_error", "gpu_fault", "gpu_hang")


class _Marked(Protocol):
    labels: dict[str, str]
    request_trace_id: str | None


def add_callers(finding: Finding, records: Sequence[_Marked]) -> Finding:
    """Return the finding, with the first few labels and requests of these records."""
    finding.labels = labels.distinct(record.labels for record in records)[:_EXAMPLES]
    finding.requests = list(dict.fromkeys(filter(None, (record.request_trace_id for record in records))))[:_EXAMPLES]
    return finding


def add_callers_of_compiles(findings: list[Finding], rows: list[Compile]) -> None:
    """Give the findings that have no callers of their own those of their example compiles."""
    findings = [each for each in findings if not (each.labels or each.requests or each.kind in _OF_LAUNCHES)]
    wanted = {compile_id for finding in findings for compile_id in finding.compiles}
    by_id = {row.id: row for row in rows if row.id in wanted}
    for finding in findings:
        add_callers(finding, [by_id[compile_id] for compile_id in finding.compiles if compile_id in by_id])
