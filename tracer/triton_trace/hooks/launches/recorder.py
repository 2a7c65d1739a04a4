"""Decides what becomes of a launch that is not simply counted: a first one, a sample, a benchmark's or a graph's."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from triton_trace import clock
from triton_trace.guard import guarded
from triton_trace.hooks.launches import children, gpu
from triton_trace.hooks.launches.captures import Capture, Captures
from triton_trace.hooks.launches.children import Child
from triton_trace.hooks.launches.ledger import Ledger
from triton_trace.hooks.launches.meter import Meter
from triton_trace.hooks.launches.ticker import Ticker
from triton_trace.hooks.launches.timers import Timers, Visit

if TYPE_CHECKING:
    from triton_trace.hooks.compiles import CompileRef
    from triton_trace.hooks.launches.counting import Site
    from triton_trace.hooks.watching import Call, Steps
    from triton_trace.tracer import Tracer

# A sample runs cold code, which can cost the job 100 µs and more. This rate is for all kernels together.
_SECONDS_PER_SAMPLE = 0.1
_JOURNAL_PATIENCE_SECONDS = 0.05


class Benchmark:
    launched: CompileRef | None = None


class _Thread(threading.local):
    benchmark: Benchmark | None = None


class Recorder:
    def __init__(self, tracer: Tracer) -> None:
        self.ledger = Ledger(tracer)
        self._tracer = tracer
        self._thread = _Thread()
        self._closed = False
        self._begin_process()

    def _begin_process(self) -> None:
        self.lock = threading.RLock()  # a signal handler or a finalizer may launch in the middle of our work
        self.captures = Captures()
        self._timers = Timers(self._tracer.settings.timing, self.lock)
        self.exact = self._timers.exact
        self._ticker = Ticker(self._tick)
        self._benchmarks = 0 if self._thread.benchmark is None else 1

    def after_fork(self) -> None:
        """The child counts from 0, and leaves the parent's events alone."""
        self.ledger.reset()
        self._begin_process()

    @guarded
    def before(self, meter: Meter, args: Sequence[Any]) -> Visit | None:
        if self._closed or self._thread.benchmark or not all(args[:3]):
            return None
        visit = Visit(clock.now_ns())
        due = meter.direct >= meter.next_sample
        if not (due or self._diverted) or (device := self._timers.device()) is None:
            return visit
        stream = args[3] or 0
        try:
            visit.capture_id = device.capture_id(stream)
        except gpu.GpuError:  # such as the default stream while another is captured: the launch will say so
            return visit
        if visit.capture_id is None:
            visit.exact = self._is_exact(meter, due)
            if due and not visit.exact:
                self._timers.start(visit, stream)
        return visit

    @guarded
    def after(self, site: Site, args: Sequence[Any], visit: Visit | None) -> bool:
        """True once the launch has been counted."""
        if visit:
            self._timers.stop(visit, args[3] or 0)
        if not all(args[:3]):
            return True
        with self.lock:
            if self._closed:
                self._missed([site.meter])
                return True
            if self._thread.benchmark:
                self._thread.benchmark.launched = site.meter.ref
                self._benchmarked(site, args)
            elif visit and visit.capture_id is not None:
                self._captured(site, args, visit.capture_id)
            else:
                self._launched(site, args, visit or Visit(clock.now_ns()))
            self._ticker.start()
        return True

    @guarded
    def abandon(self, visit: Visit | None) -> None:
        """The launch raised."""
        if visit:
            self._timers.abandon(visit)

    @guarded
    def uncount(self, meter: Meter) -> None:
        with self.lock:
            meter.count(-1)

    @contextlib.contextmanager
    def benchmarking(self) -> Iterator[Benchmark]:
        """This thread's launches inside are counted apart, and never timed: that could change an autotuner's choice."""
        outer, benchmark = self._thread.benchmark, Benchmark()
        self._thread.benchmark = benchmark
        self._count_benchmarks(+1)
        try:
            yield benchmark
        finally:
            self._thread.benchmark = outer
            self._count_benchmarks(-1)

    def count_apart(self, _: Call) -> Steps:
        """Watches a function that does nothing but benchmark."""
        with self.benchmarking():
            yield

    def open_capture(self, graph: object, stream: int) -> None:
        with self.lock:
            if (device := self._timers.device()) is not None and (capture_id := device.capture_id(stream)) is not None:
                self.captures.open(graph, capture_id)
                self.ledger.disarm()

    def before_replay(self, capture: Capture) -> bool:
        """Whether CUPTI will time it."""
        with self.lock:
            if self.exact is None or self._thread.benchmark or self._benchmarks or self.captures.any_open:
                return False
            if not self.exact.is_open and self.exact.open(is_new=capture.replays < 3):
                self.ledger.disarm()
            return self.exact.is_open

    def replayed(self, capture: Capture, exact: bool) -> None:
        with self.lock:
            if self._closed:
                self._missed(capture.launches)
                return
            if self._thread.benchmark:
                for meter in capture.launches:
                    self._thread.benchmark.launched = meter.ref
                    meter.in_benchmarks += 1
                    self.ledger.touch(meter)
                return
            self.captures.replayed(capture)
            if capture.replays == 1:
                self._first_replay(capture)
            if exact and self.exact:
                self.exact.launched([(meter, None) for meter in capture.launches])

    def flush(self, *, final: bool = False) -> None:
        with self.lock:
            self._timers.close_window()
            self._collect(last=final)
            self.ledger.close_window(final=final)

    def retire(self, refs: Sequence[CompileRef]) -> None:
        with self.lock:
            self.ledger.retire(refs)

    def close(self) -> None:
        self._closed = True
        self._ticker.stop()
        self.flush(final=True)
        self._timers.close()

    @property
    def _diverted(self) -> bool:
        """While this holds, no launch has a permit."""
        return bool(self._benchmarks or self.captures.any_open or self._timers.in_window)

    def _is_exact(self, meter: Meter, due: bool) -> bool:
        if self.exact is None:
            return False
        with self.lock:
            may_open = due and not self._diverted
            if may_open and self.exact.open(is_new=meter.children < children.MOST):
                self.ledger.disarm()
            return self.exact.is_open

    @guarded
    def _count_benchmarks(self, change: int) -> None:
        with self.lock:
            self._benchmarks += change
            self.ledger.disarm()
            self._timers.close_window()

    def _launched(self, site: Site, args: Sequence[Any], visit: Visit) -> None:
        meter = site.meter
        due = meter.direct >= meter.next_sample
        meter.count(1)
        self.ledger.touch(meter)
        child = None
        if meter.children == 0 or (
            meter.children < children.MOST and visit.start_ns - meter.first_launch_ns < children.WITHIN_NS
        ):
            child = _describe(site, args, visit.start_ns)
            self._adopt(meter, child)
        else:
            meter.children = children.MOST
            if due:
                meter.plan_sample(_SECONDS_PER_SAMPLE * self.ledger.kernels_in_use)
        if not self._timers.follow(visit, meter, child) and child:
            self.ledger.add_child(child)
        if not self._diverted:
            self.ledger.arm(meter)

    def _missed(self, meters: Iterable[Meter]) -> None:
        """A daemon thread, or an exit handler that runs after ours, has launched: the final counts were not final."""
        if unmarked := [meter for meter in meters if meter.complete]:
            for meter in unmarked:
                meter.complete = False
                self.ledger.touch(meter)
            self.ledger.close_window()

    def _adopt(self, meter: Meter, child: Child) -> None:
        child.index = meter.children
        meter.children += 1
        if child.index == 0:
            meter.first_launch_ns = child.start_ns
            self.ledger.announce(meter, child)

    def _benchmarked(self, site: Site, args: Sequence[Any]) -> None:
        meter = site.meter
        if self.captures.any_open and (device := self._timers.device()) is not None:
            with contextlib.suppress(gpu.GpuError):
                if (capture_id := device.capture_id(args[3] or 0)) is not None:
                    self.captures.add(capture_id, meter, None)
                    return
        meter.in_benchmarks += 1
        self.ledger.touch(meter)
        if meter.in_benchmarks == 1 and meter.children == 0:
            child = _describe(site, args, clock.now_ns())
            child.benchmark = True
            self.ledger.add_child(child)

    def _captured(self, site: Site, args: Sequence[Any], capture_id: int) -> None:
        meter = site.meter
        first = _describe(site, args, clock.now_ns()) if meter.children == 0 else None
        if not self.captures.add(capture_id, meter, first):
            meter.complete = False  # not one of torch's graphs, so its replays will not be seen
            self.ledger.touch(meter)

    def _first_replay(self, capture: Capture) -> None:
        self.captures.settle(self.ledger)
        for meter, child in capture.take_first_launches():
            if meter.children == 0:
                child.start_ns = child.end_ns = clock.now_ns()
                self._adopt(meter, child)
                self.ledger.add_child(child)

    def _collect(self, *, last: bool = False) -> None:
        self.captures.settle(self.ledger)
        self.ledger.add_timings(self._timers.collect(last=last, capturing=self.captures.any_open))
        self.ledger.write_children()

    @guarded
    def _tick(self) -> None:
        with self.lock:
            # A signal handler that has interrupted a record may launch, and so wait for the lock that we hold.
            if self._closed or not self._tracer.writing.acquire(timeout=_JOURNAL_PATIENCE_SECONDS):
                return
            try:
                self._collect()
                self.ledger.checkpoint()
            finally:
                self._tracer.writing.release()


def _describe(site: Site, args: Sequence[Any], start_ns: int) -> Child:
    end_ns = clock.now_ns()
    arguments = children.describe_arguments(site.names, args[site.first_argument :])
    return Child(site.meter.ref, children.sizes(args[:3]), arguments, start_ns, end_ns)
