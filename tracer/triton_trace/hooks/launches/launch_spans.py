"""The first launches of a compile, which become its child spans."""

import json
from typing import Any

from triton_trace import journal
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.launches.stats import KernelStats, Reading
from triton_trace_proto import ids
from triton_trace_proto.names import common, launches

MAX_PER_COMPILE = 16
# Measured from the first launch. A span that comes minutes later would make the compile's timeline unreadable.
WITHIN_NS = 5_000_000_000


class LaunchSpan:
    def __init__(
        self, ref: CompileRef, grid: list[int], arguments: list[dict[str, object]], start_ns: int, end_ns: int
    ) -> None:
        self.ref, self.grid, self.arguments = ref, grid, arguments
        self.start_ns, self.end_ns = start_ns, end_ns
        self.benchmark = False
        self.index = 0
        self.reading: Reading | None = None

    def set_time(self, reading: Reading, nanoseconds: int) -> None:
        self.reading = reading
        self.end_ns = self.start_ns + nanoseconds

    def to_journal(self, process_id: str) -> journal.Span:
        attributes: dict[str, Any] = {
            common.KIND: common.KIND_LAUNCH,
            common.COMPILE_ID: self.ref.id,
            common.KERNEL_NAME: self.ref.kernel,
            launches.INDEX: self.index,
            launches.GRID: self.grid,
            launches.ARGUMENTS: json.dumps(self.arguments, separators=(",", ":")),
        }
        if self.benchmark:
            attributes[launches.BENCHMARK] = True
        if self.reading:
            attributes[launches.READING] = self.reading
            attributes[launches.GPU_TIME_NS] = self.end_ns - self.start_ns
        return journal.Span(
            name=f"launch {self.ref.kernel}",
            trace_id=self.ref.id,
            span_id=ids.span_id(self.ref.id, "launch", process_id, self.benchmark, self.index),
            parent_id=ids.span_id(self.ref.id),
            start_ns=self.start_ns,
            end_ns=max(self.end_ns, self.start_ns),
            attributes=attributes,
        )


Timing = tuple[KernelStats, LaunchSpan | None, Reading, int | None, dict[str, object] | None]
"""The result of timing one launch. It ends with the nanoseconds and the launch's `sample`, each None if not known."""
