"""The CUDA or HIP calls that timing needs, made on the library that the job has already loaded."""

import abc
import ctypes
import os
from collections.abc import Callable

NOT_READY = 600  # in CUDA and in HIP
_CAPTURE_MODE_RELAXED = 2

_Pointer = ctypes.c_void_p


class GpuError(Exception):
    """The driver refused a call. The argument is its status code."""


class Relaxed:
    def __init__(self, exchange: Callable[..., int]) -> None:
        self._exchange = exchange
        self._mode = ctypes.c_int(_CAPTURE_MODE_RELAXED)

    def __enter__(self) -> None:
        if status := self._exchange(self._mode):
            raise GpuError(status)

    def __exit__(self, *_: object) -> None:
        self._exchange(self._mode)


class Gpu(abc.ABC):
    """The calls that HIP and CUDA's driver API share, apart from their prefix."""

    def __init__(self, library: ctypes.CDLL, prefix: str, create: str, destroy: str) -> None:
        def function(name: str, *arguments: type) -> Callable[..., int]:
            found = library[prefix + name]
            found.argtypes = arguments
            return found

        to = ctypes.POINTER
        self._capture_info = function("StreamGetCaptureInfo", _Pointer, to(ctypes.c_int), to(ctypes.c_uint64))
        self._create = function(create, to(_Pointer), ctypes.c_uint)
        self._destroy = function(destroy, _Pointer)
        self._record = function("EventRecord", _Pointer, _Pointer)
        self._query = function("EventQuery", _Pointer)
        self._elapsed = function("EventElapsedTime", to(ctypes.c_float), _Pointer, _Pointer)
        self._exchange = function("ThreadExchangeStreamCaptureMode", to(ctypes.c_int))

    @abc.abstractmethod
    def owner(self) -> int:
        """This thread's current context (CUDA) or device (HIP). An event works only on its owner's streams."""

    def _check(self, status: int) -> None:
        if status != NOT_READY:
            raise GpuError(status)

    def capture_id(self, stream: int) -> int | None:
        """The id of the graph capture that `stream` is in, or None."""
        state, capture = ctypes.c_int(), ctypes.c_uint64()
        if status := self._capture_info(stream, state, capture):
            self._check(status)
        return capture.value if state.value else None

    def create_event(self) -> int:
        event = _Pointer()
        if status := self._create(event, 0):
            self._check(status)
        return event.value or 0

    def destroy_event(self, event: int) -> None:
        if status := self._destroy(event):
            self._check(status)

    def record(self, event: int, stream: int) -> None:
        if status := self._record(event, stream):
            self._check(status)

    def reached(self, event: int) -> bool:
        if status := self._query(event):
            self._check(status)
        return not status

    def elapsed_ns(self, start: int, end: int) -> int | None:
        """None until the GPU has reached both events."""
        milliseconds = ctypes.c_float()
        if status := self._elapsed(milliseconds, start, end):
            self._check(status)
            return None
        return round(milliseconds.value * 1e6)

    def relaxed(self) -> Relaxed:
        """Relaxes this thread's capture mode. Otherwise querying an event invalidates another thread's capture."""
        return Relaxed(self._exchange)


class Cuda(Gpu):
    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__(library, "cu", "EventCreate", "EventDestroy_v2")
        self._context = library["cuCtxGetCurrent"]

    def owner(self) -> int:
        context = _Pointer()
        if (status := self._context(ctypes.byref(context))) or not context.value:
            raise GpuError(status)
        return context.value


class Hip(Gpu):
    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__(library, "hip", "EventCreateWithFlags", "EventDestroy")
        self._device = library["hipGetDevice"]
        self._take_error = library["hipGetLastError"]

    def _check(self, status: int) -> None:
        # HIP keeps a thread's last error, even "not ready", and torch would report it after its next kernel.
        self._take_error()
        super()._check(status)

    def owner(self) -> int:
        device = ctypes.c_int()
        if status := self._device(ctypes.byref(device)):
            self._check(status)
        return device.value


def find() -> Gpu | None:
    """Finds the job's GPU library. It never loads one: a second copy of HIP would not know the job's streams."""
    cuda, hips = _loaded("libcuda.so.1"), loaded_paths("libamdhip64.so")
    if bool(cuda) + len(hips) != 1:  # a stream given to the wrong library would crash the job
        return None
    if cuda:
        return Cuda(cuda)
    return Hip(hip) if (hip := _loaded(hips.pop())) else None


def loaded_paths(name: str) -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return {line.split(maxsplit=5)[5].rstrip("\n") for line in maps if f"/{name}" in line}


def _loaded(name: str) -> ctypes.CDLL | None:
    # CDLL, not PyDLL: recording blocks on a full queue, and the GPU may be waiting for another Python thread.
    try:
        return ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
    except OSError:
        return None
