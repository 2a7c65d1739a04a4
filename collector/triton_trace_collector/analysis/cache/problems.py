"""The type that the checks of Triton's cache return."""

from typing import NamedTuple

from triton_trace_collector.analysis.recompiles.variants import Variant
from triton_trace_collector.model.compiles import CodeLine
from triton_trace_collector.model.findings import Finding, FindingKind, Severity
from triton_trace_collector.model.reasons import Reason


class Problem(NamedTuple):
    """A recorded fact about one compile's cache entry or override. It is shown as a reason and as a finding."""

    kind: FindingKind
    severity: Severity
    reason: Reason
    place: CodeLine | None = None  # where it is not the kernel's definition

    def as_finding(self, variant: Variant) -> Finding:
        row, reason = variant.compile, self.reason
        place = self.place or (variant.definition if row.frontend != "inductor" else None)
        return Finding(
            kind=self.kind,
            severity=self.severity,
            title=f"{row.kernel}: {reason.summary}",
            kernel=row.kernel,
            name=reason.name,
            file=place.file if place else None,
            line=place.line if place else None,
            details=[f"{self.place.file}:{self.place.line}: {self.place.text}"] if self.place else [],
            advice=reason.advice,
            remedy=reason.remedy,
            compiles=[row.id],
        )
