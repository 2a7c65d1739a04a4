"""Sums a job's compiles by kernel."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import get_args

import msgspec

from triton_trace_collector.model.compiles import Brief
from triton_trace_collector.model.gpu_events import GpuRole
from triton_trace_collector.model.launches import ACCURATE_READINGS, Reading
from triton_trace_collector.model.overview import KernelOrder, KernelRow


@dataclass(slots=True)
class KernelTotals:
    """A `KernelRow` to which compiles are added, oldest first. Its fields are quicker to set than a struct's."""

    kernel: str
    newest: str = ""
    compiles: int = 0
    interpreted: int = 0
    cache_hits: int = 0
    failed: int = 0
    running: int = 0
    lost: int = 0
    compile_ms: float = 0.0
    registers: int | None = None
    spill_store_bytes: int | None = None
    shared_bytes: int | None = None
    launches: int | None = None
    launches_complete: bool = True
    gpu_total_ms: float | None = None
    gpu_reading: Reading | None = None
    gpu_role: GpuRole | None = None
    only_rejected: bool = True  # the autotuner has rejected every compile so far

    def add(self, each: Brief) -> None:
        if each.frontend == "interpreter":
            self.interpreted += 1
        else:
            self.compiles += 1
            self.compile_ms += each.duration_ms
        if each.cache == "hit":
            self.cache_hits += 1
        if each.launches is not None:
            self.launches = (self.launches or 0) + each.launches
        if not each.launches_complete:
            self.launches_complete = False
        if each.gpu_reading and each.gpu_reading in ACCURATE_READINGS:
            self.gpu_total_ms = (self.gpu_total_ms or 0.0) + (each.gpu_total_ms or 0.0)
            if self.gpu_reading != "held":  # the weaker of the accurate kinds
                self.gpu_reading = each.gpu_reading
        if each.gpu_role:
            self.gpu_role = min(each.gpu_role, self.gpu_role or each.gpu_role, key=get_args(GpuRole).index)
        if each.rejected:
            if self.only_rejected:
                self.newest = each.id
            return
        self.newest, self.only_rejected = each.id, False
        if each.status != "ok":
            self.failed += each.status in ("failed", "crashed")
            self.running += each.status == "running"
            self.lost += each.status == "lost"
        if each.registers is not None and each.registers >= (self.registers or 0):
            self.registers = each.registers
        if each.spill_store_bytes is not None and each.spill_store_bytes >= (self.spill_store_bytes or 0):
            self.spill_store_bytes = each.spill_store_bytes
        if each.shared_bytes is not None and each.shared_bytes >= (self.shared_bytes or 0):
            self.shared_bytes = each.shared_bytes


def kernel_rows(totals: Iterable[KernelTotals], order: KernelOrder | None) -> list[KernelRow]:
    """Return the rows by name, by a figure with the largest first and the unknown last, or else as they are given."""
    rows = msgspec.convert(list(totals), list[KernelRow], from_attributes=True)
    if order == "kernel":
        rows.sort(key=attrgetter(order))
    elif order:
        rows.sort(key=lambda row: 1 if (value := getattr(row, order)) is None else -value)
    return rows
