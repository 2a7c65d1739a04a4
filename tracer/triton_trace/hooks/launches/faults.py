"""GPU_FAULTS: notices a GPU fault or a stalled stream, and journals it with the latest launches.

Nothing here waits for the GPU. After a fault the driver returns the error from nearly every call, so a cheap query
finds it. A stall is found with marker events, which are recorded only when the job has stopped launching.
"""

from __future__ import annotations

import _thread
import contextlib
import sys
import threading
from collections.abc import Callable, Iterator

from triton_trace.base import clock
from triton_trace.base.guard import guarded
from triton_trace.hooks.launches.gpu import Gpu, GpuError
from triton_trace.hooks.launches.history import Checkpoint, History, describe_history, source_line
from triton_trace.journal.gpu_records import DriverError, GpuFault, GpuHang
from triton_trace.recording import callers
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids

_HANG_SECONDS = 10.0
_REPORT_TIMEOUT_SECONDS = 1.0


class _Markers:
    """An event at the end of each stream. The GPU passes it once it has finished all that was launched before."""

    def __init__(self, checkpoint: Checkpoint, history: History, streams: list[tuple[int, int]]) -> None:
        self.checkpoint = checkpoint
        self.launches = list(history.recent)
        self.start_ns = clock.now_ns()
        self.id = ids.new_trace_id()
        self.events: dict[tuple[int, int], int | None] = dict.fromkeys(streams)  # None until it is recorded
        self.covers_all_streams = True
        self.reported_seconds = 0.0


class FaultWatch:
    def __init__(
        self, tracer: Tracer, history: History, find_gpu: Callable[[], Gpu | None], on_fault: Callable[[], object]
    ) -> None:
        self._tracer = tracer
        self._history = history
        self._find_gpu = find_gpu
        self._on_fault = on_fault
        self._gpu: Gpu | None = None
        self._owners: set[int] = set()
        self._streams: dict[tuple[int, int], bool] = {}  # by owner and handle: whether another thread may use it
        self._markers: _Markers | None = None
        self._probed: Checkpoint | None = None
        self._reporting = threading.RLock()
        self.has_faulted = False  # one report is enough, since a fault ends the use of the GPU

    def add_stream(self, stream: int) -> None:
        """Starts watching `stream`. Call it on the thread that launches on it."""
        if (owner := self._add_current_owner()) is not None and (owner, stream) not in self._streams:
            self._streams[owner, stream] = _is_never_destroyed(stream)

    def check_after_exception(self) -> None:
        """Checks for a GPU fault. Call it on the thread that met an error, which may have launched no Triton kernel."""
        self._add_current_owner()
        self._check(callers.call_site())

    def poll(self, *, capturing: bool) -> None:
        self._check(None)
        if self._gpu is None or self.has_faulted:
            return
        idle_since = self._history.checkpoint()
        if self._markers:
            self._read_markers(self._gpu, self._markers)
        elif idle_since and idle_since is not self._probed and not capturing:
            self._probed = idle_since
            streams = dict(self._streams)
            markers = _Markers(idle_since, self._history, [key for key, usable in streams.items() if usable])
            markers.covers_all_streams = all(streams.values())
            # Recording blocks while a stream's queue is full, as it often is in a hang.
            with contextlib.suppress(RuntimeError):  # no thread can be started
                _thread.start_new_thread(self._record_markers, (self._gpu, markers))
                self._markers = markers

    def close(self) -> None:
        self._check(None)
        if self._gpu and self._markers and not self.has_faulted:
            self._read_markers(self._gpu, self._markers)

    def _add_current_owner(self) -> int | None:
        if (gpu := self._find_gpu()) is None:
            return None
        try:
            owner = gpu.owner()
        except GpuError:
            return None
        self._gpu = gpu
        self._owners.add(owner)
        return owner

    def _check(self, seen_at: callers.CallSite | None) -> None:
        if (gpu := self._gpu) is not None and not self.has_faulted:
            for owner in list(self._owners):
                with contextlib.suppress(GpuError), self._using(gpu, owner, seen_at):
                    gpu.capture_id(0)

    @contextlib.contextmanager
    def _using(self, gpu: Gpu, owner: int, seen_at: callers.CallSite | None = None) -> Iterator[None]:
        """Makes `owner` current, and reports an error from inside that means a fault."""
        with gpu.using(owner), gpu.relaxed():
            try:
                yield
            except GpuError as error:
                # A thread that may be about to abort waits here until another thread's report is written.
                if error.is_fault and self._reporting.acquire(timeout=_REPORT_TIMEOUT_SECONDS):
                    try:
                        if not self.has_faulted:
                            self._report_fault(gpu, error, seen_at)
                    finally:
                        self.has_faulted = True
                        self._reporting.release()
                raise

    def _report_fault(self, gpu: Gpu, error: GpuError, seen_at: callers.CallSite | None) -> None:
        name, message = gpu.describe_error(error.status)
        self._tracer.describe_process()
        launches, order, finished = describe_history(list(self._history.recent))
        self._tracer.record(
            GpuFault(
                id=ids.new_trace_id(),
                t=clock.now_ns(),
                launches=launches,
                order=order,
                finished=finished,
                error=DriverError(code=error.status, name=name, message=message),
                device=gpu.device_index(),
                seen_at=source_line(seen_at) if seen_at else None,
            )
        )
        self._on_fault()

    def _record_markers(self, gpu: Gpu, markers: _Markers) -> None:
        for key in list(markers.events):
            if event := self._record_marker(gpu, *key):
                markers.events[key] = event
            else:
                markers.covers_all_streams = False
                del markers.events[key]

    @guarded
    def _record_marker(self, gpu: Gpu, owner: int, stream: int) -> int | None:
        with contextlib.suppress(GpuError), self._using(gpu, owner):
            if gpu.capture_id(stream) is None:
                event = gpu.create_event(timed=False)
                gpu.record(event, stream)
                # The job may have begun a capture meanwhile. Recording does that no harm, but a query would.
                if gpu.capture_id(stream) is None:
                    return event
                gpu.destroy_event(event)
        return None

    def _read_markers(self, gpu: Gpu, markers: _Markers) -> None:
        for key, event in list(markers.events.items()):
            if event is None:
                continue
            try:
                with self._using(gpu, key[0]):
                    if not gpu.reached(event):
                        continue
                    gpu.destroy_event(event)
            except GpuError:
                markers.covers_all_streams = False
            del markers.events[key]
        if self.has_faulted:
            return
        seconds = (clock.now_ns() - markers.start_ns) / 1e9
        if not markers.events:
            markers.checkpoint.finished = markers.covers_all_streams
            self._markers = None
            if markers.reported_seconds:
                self._report_hang(markers, seconds)
        elif seconds >= max(_HANG_SECONDS, 2 * markers.reported_seconds):
            self._report_hang(markers, seconds)

    def _report_hang(self, markers: _Markers, seconds: float) -> None:
        markers.reported_seconds = seconds
        self._tracer.describe_process()
        launches, order, finished = describe_history(markers.launches)
        streams = [stream for _, stream in list(markers.events)]
        self._tracer.record(
            GpuHang(
                id=markers.id,
                t=markers.start_ns,
                launches=launches,
                order=order,
                finished=finished,
                seconds=seconds,
                ended=not streams,
                streams=streams,
            )
        )


def _is_never_destroyed(stream: int) -> bool:
    """True for the default stream and torch's own. Using a stream that its owner has destroyed would crash the job."""
    if stream == 0:
        return True
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return False
    current = cuda.current_stream()
    return bool(current.cuda_stream == stream != current.stream_id)  # the id of an ExternalStream is its handle
