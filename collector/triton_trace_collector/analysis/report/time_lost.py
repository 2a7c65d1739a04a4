"""Counts each second of compile time in one finding only."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from triton_trace_collector.base.units import duration
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import SEVERITIES, Finding


class Charge(NamedTuple):
    """The compiles whose time a finding's `seconds_lost` includes."""

    finding: Finding
    rows: Sequence[Compile]
    each_ms: float = math.inf  # how much of each compile, where it is not all


def count_once(charges: list[Charge]) -> None:
    """Give a compile's time to the most severe finding that includes it, or else the first. The others lose it."""
    taken_ms = dict[str, float]()
    lost_to_others: dict[int, tuple[Finding, float]] = {}
    for finding, rows, each_ms in sorted(charges, key=lambda charge: SEVERITIES.index(charge.finding.severity)):
        _, overlap_ms = lost_to_others.get(id(finding), (finding, 0.0))
        for row in rows:
            wanted_ms = each_ms if each_ms < row.duration_ms else row.duration_ms
            if (before_ms := taken_ms.get(row.id)) is None:
                taken_ms[row.id] = wanted_ms
                continue
            granted_ms = min(wanted_ms, row.duration_ms - before_ms)
            taken_ms[row.id] = before_ms + granted_ms
            overlap_ms += wanted_ms - granted_ms
        lost_to_others[id(finding)] = finding, overlap_ms
    for finding, overlap_ms in lost_to_others.values():
        if overlap_ms and finding.seconds_lost:
            overlap = min(overlap_ms / 1000, finding.seconds_lost)
            finding.size = finding.seconds_lost
            finding.seconds_lost = round(finding.seconds_lost - overlap, 6)
            finding.details.append(f"{duration(overlap * 1000)} of its time is counted under other findings.")
