"""What this process knows of its launches, and the writing of it to the journal."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from triton_trace import guard
from triton_trace.hooks.launches.children import Child, Timing
from triton_trace.hooks.launches.meter import Meter
from triton_trace.hooks.launches.summaries import Window

if TYPE_CHECKING:
    from triton_trace.hooks.compiles import CompileRef
    from triton_trace.tracer import Tracer


class Ledger:
    """Used under the recorder's lock. Its work grows with the kernels in use, not with those that ever were."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._meters: dict[str, Meter] = {}
        self.reset()

    def reset(self) -> None:
        for meter in self._meters.values():
            meter.reset()
        self.complete = True  # false once a launch of any kernel may have been missed
        self._window: Window | None = None
        self._children: list[Child] = []
        self._armed: set[Meter] = set()
        self._active: dict[Meter, tuple[int, int] | None] = {}  # in this window, with their totals at the last draft

    @property
    def kernels_in_use(self) -> int:
        return len(self._active)

    @property
    def _saw_all(self) -> bool:
        return self.complete and not guard.is_incomplete()

    def meter(self, ref: CompileRef, symbol: str) -> Meter:
        return self._meters.get(ref.id) or self._meters.setdefault(ref.id, Meter(ref, symbol))

    def touch(self, meter: Meter) -> None:
        """Says that `meter` has changed."""
        self._window = self._window or Window()
        self._active[meter] = None

    def arm(self, meter: Meter) -> None:
        self._armed.add(meter)
        meter.grant()

    def disarm(self) -> None:
        """Sends the next launch of every kernel to the recorder."""
        while self._armed:
            self._armed.pop().revoke()

    def add_child(self, child: Child) -> None:
        self._children.append(child)

    def add_timings(self, timings: Iterable[Timing]) -> None:
        for meter, child, reading, nanoseconds in timings:
            if nanoseconds is not None:
                meter.add_reading(reading, nanoseconds)
                self.touch(meter)
            if child is not None:
                if nanoseconds is not None:
                    child.set_time(reading, nanoseconds)
                self._children.append(child)

    def announce(self, meter: Meter, first: Child) -> None:
        """A kernel's first launch is journaled at once: it is the likeliest to kill the process."""
        assert self._window is not None
        self._tracer.record_use(meter.ref)
        self._tracer.record_spans([first.span(self._tracer.process_id), *self._window.spans([meter])], draft=True)

    def write_children(self) -> None:
        children, self._children = self._children, []
        self._tracer.record_spans([child.span(self._tracer.process_id) for child in children])

    def checkpoint(self) -> None:
        if self._window is None:
            return
        if self._window.is_over():
            self.close_window()
            return
        changed = {meter: meter.totals for meter, drafted in self._active.items() if meter.totals != drafted}
        self._tracer.record_spans(self._window.spans(changed), draft=True)
        self._active |= changed

    def retire(self, refs: Iterable[CompileRef]) -> None:
        """Writes the final counts of compiles whose kernels are gone, and forgets them."""
        for ref in refs:
            meter = self.meter(ref, ref.kernel)
            del self._meters[ref.id]
            meter.final_totals = meter.totals if self._saw_all else None
            self.touch(meter)
        self.close_window()

    def close_window(self, *, final: bool = False) -> None:
        self.disarm()
        active, self._active = list(self._active), {}
        if final:
            known = [self.meter(ref, ref.kernel) for ref in list(self._tracer.compiles.known.values())]
            # A forked child does not know its parent's compiles, but may have launched them.
            launched = [meter for meter in self._meters.values() if any(meter.totals)]
            active = list(dict.fromkeys([*active, *launched, *known]))
        window = self._window or Window()
        self._window = window.following()
        spans = window.spans(active, final=final and self._saw_all)
        for meter in active:
            meter.reported, meter.window_readings = meter.totals, {}
            meter.next_sample = 0  # so that every window has a reading of each kernel that ran in it
        self._tracer.record_spans(spans)
