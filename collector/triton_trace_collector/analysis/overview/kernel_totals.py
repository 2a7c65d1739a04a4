"""Sums a job's compiles by kernel."""

from operator import attrgetter
from typing import get_args

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.gpu_events import GpuRole
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.overview import KernelOrder, KernelRow


class KernelTotals:
    """One row for each kernel, to which compiles are added oldest first."""

    def __init__(self) -> None:
        self._rows: dict[str, KernelRow] = {}
        self._only_rejected = set[str]()  # the kernels of which the autotuner has rejected every compile so far

    def add(self, each: Compile) -> None:
        row = self._rows.get(each.kernel)
        if row is None:
            row = self._rows[each.kernel] = _empty_row(each)
            self._only_rejected.add(each.kernel)
        row.compiles += 1
        row.compile_ms += each.duration_ms
        row.cache_hits += each.cache == "hit"
        if each.launches is not None:
            row.launches = (row.launches or 0) + each.launches
        if not each.launches_complete:
            row.launches_complete = False
        if each.gpu_reading in ACCURATE_READINGS:
            row.gpu_total_ms = (row.gpu_total_ms or 0.0) + (each.gpu_total_ms or 0.0)
            if row.gpu_reading != "held":  # the weaker of the accurate kinds
                row.gpu_reading = each.gpu_reading
        if each.gpu_role:
            row.gpu_role = min(each.gpu_role, row.gpu_role or each.gpu_role, key=get_args(GpuRole).index)
        if each.rejected:
            if each.kernel in self._only_rejected:
                row.newest = each.id
            return
        self._only_rejected.discard(each.kernel)
        row.newest = each.id
        if each.status != "ok":
            row.failed += each.status in ("failed", "crashed")
            row.running += each.status == "running"
            row.lost += each.status == "lost"
        if each.registers is not None and each.registers >= (row.registers or 0):
            row.registers = each.registers
        if each.spill_store_bytes is not None and each.spill_store_bytes >= (row.spill_store_bytes or 0):
            row.spill_store_bytes = each.spill_store_bytes
        if each.shared_bytes is not None and each.shared_bytes >= (row.shared_bytes or 0):
            row.shared_bytes = each.shared_bytes

    def rows(self, order: KernelOrder | None) -> list[KernelRow]:
        """Return the rows by name, by a figure with the largest first and the unknown last, or by first compile."""
        rows = list(self._rows.values())
        if order == "kernel":
            rows.sort(key=attrgetter(order))
        elif order:
            rows.sort(key=lambda row: 1 if (value := getattr(row, order)) is None else -value)
        return rows


def _empty_row(first: Compile) -> KernelRow:
    return KernelRow(
        kernel=first.kernel,
        newest=first.id,
        compiles=0,
        cache_hits=0,
        failed=0,
        running=0,
        lost=0,
        compile_ms=0.0,
        registers=None,
        spill_store_bytes=None,
        shared_bytes=None,
        launches=None,
        launches_complete=True,
        gpu_total_ms=None,
        gpu_reading=None,
        gpu_role=None,
    )
