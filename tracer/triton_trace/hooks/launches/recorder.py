"""The slow path: handles first launches, timed samples, and launches in benchmarks and CUDA graphs."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from triton_trace.base import clock
from triton_trace.base.guard import call, guarded, is_from_signal_handler
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.hooks.launches import gpu, launch_spans
from triton_trace.hooks.launches.arguments import describe_arguments, sizes
from triton_trace.hooks.launches.captures import Capture, Captures
from triton_trace.hooks.launches.events import ALWAYS_TIMED
from triton_trace.hooks.launches.faults import FaultWatch
from triton_trace.hooks.launches.history import Entry, History, Replay
from triton_trace.hooks.launches.launch_spans import LaunchSpan
from triton_trace.hooks.launches.log import LaunchLog
from triton_trace.hooks.launches.stats import KernelStats, Signature
from triton_trace.hooks.launches.ticker import Ticker
from triton_trace.hooks.launches.timers import TimedLaunch, Timers
from triton_trace.recording import callers
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer

if TYPE_CHECKING:
    from triton_trace.hooks.launches.errors import LaunchErrors

_SECONDS_PER_SAMPLE = 0.5  # for all kernels together; within the event timer's budget
_MAX_CALL_SITES = 8
_TICKS_PER_WRITE = 4
_JOURNAL_TIMEOUT_SECONDS = 0.05


class Benchmark:
    """Tells an autotuner's hook which compile its benchmark launched."""

    launched: CompileRef | None = None


class _Thread(threading.local):
    benchmark: Benchmark | None = None


class Recorder:
    def __init__(self, tracer: Tracer) -> None:
        self.log = LaunchLog(tracer)
        self.history = History(self._watch_stream)
        self._tracer = tracer
        self._thread = _Thread()
        self._closed = False
        self._begin_process()

    def _begin_process(self) -> None:
        self.lock = self.history.lock  # with two locks, a signal handler that launches could take them out of order
        self.captures = Captures()
        self._timers = Timers(self._tracer.settings.timing, self.lock)
        watching = self._tracer.settings.gpu_faults != "off"
        self._faults = FaultWatch(self._tracer, self.history, self._timers.device, self._write) if watching else None
        self._ticker = Ticker(self._tick)
        self._ticks = 0
        self._errors: LaunchErrors | None = None
        self._benchmarks = 0 if self._thread.benchmark is None else 1

    def after_fork(self) -> None:
        """Resets the counts in a forked child, and leaves the parent's events alone."""
        self.log.reset()
        self.history.reset()
        self._begin_process()

    @guarded
    def before(self, entry: Entry | None, stats: KernelStats, args: Sequence[Any]) -> TimedLaunch | None:
        if self._closed or not all(args[:3]):
            return None
        launch = None if self._thread.benchmark else self._start_timing(stats, args[3] or 0)
        if entry and (launch is None or launch.capture_id is None):
            self.history.remember(entry)
        return launch

    @guarded
    def after(self, signature: Signature, entry: Entry | None, args: Sequence[Any], launch: TimedLaunch | None) -> bool:
        """Counts the launch. Returns True, which the guard turns into None after an internal error."""
        if launch:
            self._timers.stop(launch, args[3] or 0, signature.stats)
        if not all(args[:3]):
            return True
        with self.lock:
            if self._closed:
                self._launched_after_exit([signature.stats])
                return True
            if self._thread.benchmark:
                self._thread.benchmark.launched = signature.stats.ref
                self._benchmarked(signature, entry, args)
            elif launch and launch.capture_id is not None:
                self._captured(signature, entry, args, launch.capture_id)
            else:
                self._launched(signature, args, launch or TimedLaunch(clock.now_ns()))
            self._ticker.start()
        return True

    @guarded
    def abandon(self, stats: KernelStats, entry: Entry | None, launch: TimedLaunch | None) -> None:
        """Cleans up after a launch that raised on the slow path, and records the exception that is being handled."""
        if launch:
            self._timers.abandon(launch)
        if entry:
            self.history.withdraw(entry)
        self.check_for_fault()
        error, has_faulted = sys.exc_info()[1], self._faults and self._faults.has_faulted
        # After a GPU fault every launch raises, and the fault's own record says why.
        if isinstance(error, Exception) and not (has_faulted or self._closed or is_from_signal_handler(error)):
            self._record_error(stats, error, entry[2:5] if entry else ())

    def _record_error(self, stats: KernelStats, error: Exception, grid: tuple[object, ...]) -> None:
        from triton_trace.hooks.launches.errors import LaunchErrors

        if stats.ref.id:
            with self.lock:
                self._errors = self._errors or LaunchErrors(self._tracer)
                self._errors.add(stats.ref, error, grid, in_benchmark=self._thread.benchmark is not None)

    @guarded
    def autotuning_raised(self, error: BaseException) -> None:
        """Call it when an exception leaves an autotuner. Only then does a benchmark's failed launch count."""
        if self._errors and not self._thread.benchmark:
            with self.lock:
                self._errors.autotuning_raised(error)

    @guarded
    def failed(self, entry: Entry) -> None:
        """Cleans up after a launch that raised on the fast path, which had counted it already."""
        with self.lock:
            entry[0].count(-1)
        self.abandon(entry[0], entry, None)

    @guarded
    def check_for_fault(self) -> None:
        if self._faults and not self._closed:
            self._faults.check_after_exception()

    @contextlib.contextmanager
    def benchmarking(self) -> Iterator[Benchmark]:
        """Counts this thread's launches separately, and times none: that could change an autotuner's choice."""
        outer, benchmark = self._thread.benchmark, Benchmark()
        self._thread.benchmark = benchmark
        self._count_benchmarks(+1)
        try:
            yield benchmark
        finally:
            self._thread.benchmark = outer
            self._count_benchmarks(-1)

    def count_apart(self, _: Call) -> Steps:
        """A watcher for a function whose launches are all benchmarks."""
        with self.benchmarking():
            yield

    def open_capture(self, graph: object, stream: int) -> None:
        with self.lock:
            if (device := self._timers.device()) is not None and (capture_id := device.capture_id(stream)) is not None:
                self.captures.open(graph, capture_id)
                self.log.revoke_permits()

    def before_replay(self, capture: Capture, stream: int) -> bool:
        """Returns whether CUPTI will time this replay."""
        if capture.latest is None or capture.latest.stream != stream:
            capture.latest = Replay(capture.entries, stream)
            self._watch_stream(stream)
        self.history.remember(capture.latest)
        with self.lock:
            self._start_cupti(is_new=capture.replays < 3)
            return self._timers.cupti_is_recording and not (self._benchmarks or self.captures.any_open)

    def hand_over_cupti(self) -> str | None:
        with self.lock:
            return self._timers.hand_over_cupti()

    def replayed(self, capture: Capture, by_cupti: bool) -> None:
        with self.lock:
            if self._closed:
                self._launched_after_exit(capture.launches)
                return
            if self._thread.benchmark:
                for stats in capture.launches:
                    self._thread.benchmark.launched = stats.ref
                    stats.in_benchmarks += 1
                    self.log.mark_changed(stats)
                return
            self.captures.replayed(capture)
            if capture.replays == 1:
                self._first_replay(capture)
            if by_cupti:
                self._timers.await_graph_times(capture.launches)
            elif not self._benchmarks and self._tracer.settings.timing != "exact":  # CUPTI bursts begin at replays too
                self.captures.grant_permits(capture)

    def flush(self, *, final: bool = False) -> None:
        with self.lock:
            self._timers.stop_cupti()
            self._collect(last=final)
            self.log.close_window(final=final)
            if self._errors:
                self._errors.flush()

    def retire(self, refs: Sequence[CompileRef]) -> None:
        with self.lock:
            self._note_largest()
            self.history.forget_sizes()
            self.log.retire(refs)

    def close(self) -> None:
        self._closed = True
        self._ticker.stop()
        if self._faults:
            call(self._faults.close)
        self.flush(final=True)
        self._timers.close()

    @property
    def _must_see_every_launch(self) -> bool:
        """While this is true, no permits are granted."""
        return bool(self._benchmarks or self.captures.any_open or self._timers.cupti_is_recording)

    def _watch_stream(self, stream: int) -> None:
        if self._faults and not self._closed:
            self._faults.add_stream(stream)

    def _start_timing(self, stats: KernelStats, stream: int) -> TimedLaunch:
        launch = TimedLaunch(clock.now_ns())
        due = stats.direct >= stats.next_sample
        if not (due or self._must_see_every_launch) or (device := self._timers.device()) is None:
            return launch
        if due:
            self._watch_stream(stream)  # the history knows streams by handle, and 0 is one on each device
        try:
            launch.capture_id = device.capture_id(stream)
        except gpu.GpuError:  # such as the default stream while another is captured: the launch will say so
            return launch
        if launch.capture_id is None:
            if due:
                self._start_cupti(is_new=stats.spans < launch_spans.MAX_PER_COMPILE)
            self._timers.start(launch, stream, stats, due=due)
        return launch

    def _start_cupti(self, *, is_new: bool) -> None:
        with self.lock:
            if not self._must_see_every_launch and self._timers.start_cupti(is_new=is_new):
                self.log.revoke_permits()

    @guarded
    def _count_benchmarks(self, change: int) -> None:
        with self.lock:
            self._benchmarks += change
            self.captures.count_replays(self.log)
            self.log.revoke_permits()
            self._timers.stop_cupti()

    def _launched(self, signature: Signature, args: Sequence[Any], launch: TimedLaunch) -> None:
        stats = signature.stats
        due = stats.direct >= stats.next_sample
        stats.count(1)
        self.log.mark_changed(stats)
        span = None
        if stats.spans == 0 or (
            stats.spans < launch_spans.MAX_PER_COMPILE
            and launch.start_ns - stats.first_launch_ns < launch_spans.WITHIN_NS
        ):
            span = _describe(signature, args, launch.start_ns)
            self._number(stats, span)
        else:
            stats.spans = launch_spans.MAX_PER_COMPILE
            if due and stats.direct >= ALWAYS_TIMED:
                stats.plan_sample(_SECONDS_PER_SAMPLE * self.log.kernels_in_use)
            if launch.events:
                _describe(signature, args, launch.start_ns)
        if not self._timers.await_time(launch, stats, span) and span:
            self.log.add_span(span)
        if not self._must_see_every_launch:
            self.log.grant_permits(stats)

    def _launched_after_exit(self, kernels: Iterable[KernelStats]) -> None:
        """Marks counts as lower bounds after a launch that followed our exit handler, such as a daemon thread's."""
        if unmarked := [stats for stats in kernels if stats.complete]:
            for stats in unmarked:
                stats.complete = False
                self.log.mark_changed(stats)
            self.log.close_window()

    def _number(self, stats: KernelStats, span: LaunchSpan) -> None:
        span.index = stats.spans
        stats.spans += 1
        if span.index == 0:
            stats.first_launch_ns = span.start_ns
            self.log.write_first_launch(stats, span)

    def _benchmarked(self, signature: Signature, entry: Entry | None, args: Sequence[Any]) -> None:
        stats = signature.stats
        if self.captures.any_open and (device := self._timers.device()) is not None:
            with contextlib.suppress(gpu.GpuError):
                if (capture_id := device.capture_id(args[3] or 0)) is not None:
                    self.captures.add(capture_id, stats, entry, None)
                    return
        stats.in_benchmarks += 1
        self.log.mark_changed(stats)
        if stats.in_benchmarks == 1 and stats.spans == 0:
            span = _describe(signature, args, clock.now_ns())
            span.benchmark = True
            self.log.add_span(span)

    def _captured(self, signature: Signature, entry: Entry | None, args: Sequence[Any], capture_id: int) -> None:
        stats = signature.stats
        first = _describe(signature, args, clock.now_ns()) if stats.spans == 0 else None
        if not self.captures.add(capture_id, stats, entry, first):
            stats.complete = False  # not one of torch's graphs, so its replays will not be seen
            self.log.mark_changed(stats)

    def _first_replay(self, capture: Capture) -> None:
        self.captures.count_replays(self.log)
        for stats, span in capture.take_first_launches():
            if stats.spans == 0:
                span.start_ns = span.end_ns = clock.now_ns()
                self._number(stats, span)
                self.log.add_span(span)

    def _collect(self, *, last: bool = False) -> None:
        self.captures.count_replays(self.log)
        self.log.add_timings(self._timers.collect(last=last, capturing=self.captures.any_open))
        self.log.write_spans()
        self._note_largest()

    def _note_largest(self) -> None:
        for stats in self.history.take_grown():
            self.log.mark_changed(stats)

    @guarded
    def _tick(self) -> None:
        if self._faults:
            self._faults.poll(capturing=self.captures.any_open)
        self._ticks += 1
        if self._ticks % _TICKS_PER_WRITE == 0 or self.log.window_is_over:
            self._write()

    def _write(self) -> None:
        with self.lock:
            writing = self._tracer.output.journal.lock
            # A signal handler that has interrupted a record may launch, and so wait for the lock that we hold.
            if self._closed or not writing.acquire(timeout=_JOURNAL_TIMEOUT_SECONDS):
                return
            try:
                self._collect()
                self.log.checkpoint()
            finally:
                writing.release()


def _describe(signature: Signature, args: Sequence[Any], start_ns: int) -> LaunchSpan:
    """Returns a launch's span, and notes its arguments and call site for a fault report."""
    stats, end_ns = signature.stats, clock.now_ns()
    grid, arguments = sizes(args[:3]), describe_arguments(signature.names, args[signature.first_argument :])
    stats.sample = {"grid": grid, "arguments": arguments}
    if len(stats.call_sites) < _MAX_CALL_SITES and (site := callers.call_site()):
        stats.call_sites[site] = None
    return LaunchSpan(stats.ref, grid, arguments, start_ns, end_ns)
