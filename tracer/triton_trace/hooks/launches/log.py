"""Holds the launch statistics of this process and writes them to the journal."""

from __future__ import annotations

from collections.abc import Iterable

from triton_trace.base import clock, guard
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.launches.launch_spans import LaunchSpan, Timing
from triton_trace.hooks.launches.schedule import MINUTE_NS, Schedule
from triton_trace.hooks.launches.slowdowns import SlowdownDetector
from triton_trace.hooks.launches.stats import KernelStats
from triton_trace.hooks.launches.summaries import SummaryWindow
from triton_trace.journal import records
from triton_trace.recording.tracer import Tracer

_OVERDUE_NS = 45 * 10**9  # without a reading
_ASKED_AT_ONCE = 4  # at one checkpoint: about what the event timer's budget allows


class LaunchLog:
    """Writes launch counts and spans to the journal, for the kernels in use. Needs the recorder's lock."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._stats: dict[str, KernelStats] = {}
        self.reset()

    def reset(self) -> None:
        for stats in self._stats.values():
            stats.reset()
        self.complete = True  # false once a launch of any kernel may have been missed
        self._window: SummaryWindow | None = None
        self._schedule: Schedule | None = None
        self._all_drafted_ns = clock.now_ns()
        self._spans: list[LaunchSpan] = []
        self._permitted: set[KernelStats] = set()
        self._active: dict[
            KernelStats, tuple[int, int] | None
        ] = {}  # in this window, with their totals at the last draft

    @property
    def kernels_in_use(self) -> int:
        return len(self._active)

    @property
    def window_is_over(self) -> bool:
        return self._schedule is not None and self._schedule.is_due

    @property
    def _saw_every_launch(self) -> bool:
        return self.complete and not guard.is_incomplete()

    def stats_of(self, ref: CompileRef, symbol: str) -> KernelStats:
        return self._stats.get(ref.id) or self._stats.setdefault(ref.id, KernelStats(ref, symbol))

    def mark_changed(self, stats: KernelStats) -> None:
        self._window = self._window or SummaryWindow()
        self._schedule = self._schedule or Schedule(backs_off=self._tracer.destination is not None)
        self._active[stats] = None

    def grant_permits(self, stats: KernelStats) -> None:
        self._permitted.add(stats)
        stats.grant()

    def revoke_permits(self) -> None:
        """Sends the next launch of every kernel to the recorder."""
        while self._permitted:
            self._permitted.pop().revoke()

    def add_span(self, span: LaunchSpan) -> None:
        self._spans.append(span)

    def add_timings(self, timings: Iterable[Timing]) -> None:
        for stats, span, reading, nanoseconds, sample in timings:
            if nanoseconds is not None:
                stats.add_reading(reading, nanoseconds)
                stats.read_ns = clock.now_ns()
                self.mark_changed(stats)
                if sample is not None and self._schedule is not None:
                    stats.slowdowns = stats.slowdowns or SlowdownDetector()
                    if stats.slowdowns.add(nanoseconds, sample):
                        self._schedule.start_over()
            if span is not None:
                if nanoseconds is not None:
                    span.set_time(reading, nanoseconds)
                self._spans.append(span)

    def write_first_launch(self, stats: KernelStats, first: LaunchSpan) -> None:
        """Journals a kernel's first launch at once, since it is the most likely to kill the process."""
        assert self._window is not None and self._schedule is not None
        self._schedule.end_within_a_minute()
        self._tracer.record(records.KernelUsed(id=stats.ref.id))
        self._tracer.record_spans([first.to_journal(self._tracer.process_id), *self._window.spans([stats])], draft=True)

    def write_spans(self) -> None:
        spans, self._spans = self._spans, []
        self._tracer.record_spans([span.to_journal(self._tracer.process_id) for span in spans])

    def checkpoint(self) -> None:
        """Closes the summary window if it is over, and otherwise writes a draft of what changed."""
        if self._window is None or self._schedule is None:
            return
        changed = {stats: stats.totals for stats, drafted in self._active.items() if stats.totals != drafted}
        if changed:
            self._schedule.note_launches()
        if self._schedule.is_due:
            self.close_window()
            return
        now = clock.now_ns()
        self._ask_for_samples(changed, now)
        if now - self._all_drafted_ns >= MINUTE_NS:  # the sidecar keeps only the journal's latest segments
            self._all_drafted_ns, changed = now, {stats: stats.totals for stats in self._active}
        self._tracer.record_spans(self._window.spans(changed), draft=True)
        self._active |= changed

    def _ask_for_samples(self, running: Iterable[KernelStats], now: int) -> None:
        """Times the next launch of a few kernels: those whose speed may have changed, then the overdue ones."""
        wanted = []
        for stats in running:
            detector = stats.slowdowns
            urgency = detector and (detector.suspicion or (detector.is_slow and not stats.window_readings))
            if urgency or now - max(stats.read_ns, stats.first_launch_ns) >= _OVERDUE_NS:
                wanted.append((-(urgency or 0), stats.asked_ns, stats))
        for _, _, stats in sorted(wanted, key=lambda each: each[:2])[:_ASKED_AT_ONCE]:
            stats.revoke()
            stats.next_sample, stats.asked_ns = 0, now

    def retire(self, refs: Iterable[CompileRef]) -> None:
        """Writes the final counts of compiles whose kernels are gone, and forgets them."""
        for ref in refs:
            stats = self.stats_of(ref, ref.kernel)
            del self._stats[ref.id]
            stats.final_totals = stats.totals if self._saw_every_launch else None
            self.mark_changed(stats)
        self.close_window()

    def close_window(self, *, final: bool = False) -> None:
        self.revoke_permits()
        active, self._active = list(self._active), {}
        if final:
            known = [self.stats_of(ref, ref.kernel) for ref in list(compiles_of(self._tracer).known.values())]
            # A forked child does not know its parent's compiles, but may have launched them.
            launched = [stats for stats in self._stats.values() if any(stats.totals)]
            active = list(dict.fromkeys([*active, *launched, *known]))
        window = self._window or SummaryWindow()
        self._window = window.following()
        if self._schedule is not None:
            self._schedule.begin_window()
        spans = window.spans(active, final=final and self._saw_every_launch)
        for stats in active:
            stats.reported, stats.window_readings = stats.totals, {}
            stats.next_sample = 0  # so that every window has a reading of each kernel that ran in it
        self._tracer.record_spans(spans)
