"""The CUDA or HIP calls that the tracer needs, made on the library that the job has already loaded."""

import abc
import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator

NOT_READY = 600  # in CUDA and in HIP
_CAPTURE_MODE_RELAXED = 2

_EVENT_DISABLE_TIMING = 2
_POINTER_BUFFER_ID = 7
# Errors after which the context cannot be used again: memory errors (214, 220, 226), an illegal address (700),
# a timeout (702), a device assert (710), hardware exceptions (714 to 719, 721) and "unknown" (999).
# HIP has some of these, with the same numbers.
_FAULTS = frozenset({214, 220, 226, 700, 702, 710, *range(714, 720), 721, 999})

_Pointer = ctypes.c_void_p

# By CUDA context: the address and id of 4 bytes on the GPU. They are never freed, since that would wait for the GPU.
_scratch: dict[int, tuple[int, int]] = {}


class GpuError(Exception):
    """The driver refused a call."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status
        self.is_fault = status in _FAULTS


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

    dispatch_ns = 0
    """What a kernel adds to the time between two events, besides its own run time."""

    def __init__(self, library: ctypes.CDLL, prefix: str, create: str, destroy: str) -> None:
        def function(name: str, *arguments: type) -> Callable[..., int]:
            found = library[prefix + name]
            found.argtypes = arguments
            return found

        to = ctypes.POINTER
        self._library = library
        self._usleep = ctypes.cast(ctypes.CDLL(None).usleep, _Pointer)
        self._launch_host_function = function("LaunchHostFunc", _Pointer, _Pointer, _Pointer)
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

    @abc.abstractmethod
    def using(self, owner: int) -> contextlib.AbstractContextManager[None]:
        """Makes `owner` current on this thread for a while."""

    @abc.abstractmethod
    def device_index(self) -> int | None: ...

    @abc.abstractmethod
    def describe_error(self, status: int) -> tuple[str, str]:
        """The error's name and message."""

    def _check(self, status: int) -> None:
        if status != NOT_READY:
            raise GpuError(status)

    def capture_id(self, stream: int) -> int | None:
        """The id of the graph capture that `stream` is in, or None."""
        state, capture = ctypes.c_int(), ctypes.c_uint64()
        if status := self._capture_info(stream, state, capture):
            self._check(status)
        return capture.value if state.value else None

    def hold(self, owner: int, stream: int, microseconds: int) -> None:
        """Delays what is queued next on `stream`. A thread of the driver sleeps in libc, so no Python is involved."""
        if status := self._launch_host_function(stream, self._usleep, microseconds):
            self._check(status)

    def create_event(self, *, timed: bool) -> int:
        event = _Pointer()
        if status := self._create(event, 0 if timed else _EVENT_DISABLE_TIMING):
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

    def elapsed_ns(self, start: int, end: int) -> int:
        """Returns the time between two events. Call it once the GPU has reached both."""
        milliseconds = ctypes.c_float()
        if status := self._elapsed(milliseconds, start, end):
            self._check(status)
            raise GpuError(status)
        return round(milliseconds.value * 1e6)

    def relaxed(self) -> Relaxed:
        """Relaxes this thread's capture mode. Otherwise querying an event invalidates another thread's capture."""
        return Relaxed(self._exchange)


class Cuda(Gpu):
    # Measured against CUPTI on Hopper. Calibrating it would need a kernel of ours, and loading one waits for the GPU.
    dispatch_ns = 900

    def __init__(self, library: ctypes.CDLL) -> None:
        super().__init__(library, "cu", "EventCreate", "EventDestroy_v2")
        self._context = library["cuCtxGetCurrent"]

    def owner(self) -> int:
        context = _Pointer()
        if (status := self._context(ctypes.byref(context))) or not context.value:
            raise GpuError(status)
        return context.value

    def hold(self, owner: int, stream: int, microseconds: int) -> None:
        """Delays the stream, and ends with a tiny memset, which moves it back to the compute engine.

        After a copy to the host, as in `.item()`, the next kernel would otherwise pay 5 µs or more for that move.
        """
        if owner not in _scratch:
            _scratch[owner] = self._allocate()
        super().hold(owner, stream, microseconds)
        address, buffer_id = _scratch[owner]
        if address and self._buffer_id(address) == buffer_id:  # after a device reset, the address may be the job's
            self._library.cuMemsetD32Async(_Pointer(address), 0, ctypes.c_size_t(1), _Pointer(stream))

    def _allocate(self) -> tuple[int, int]:
        address = _Pointer()
        with self.relaxed():
            failed = self._library.cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(4))
        buffer_id = 0 if failed or not address.value else self._buffer_id(address.value)
        return (address.value or 0, buffer_id) if buffer_id else (0, 0)

    def _buffer_id(self, address: int) -> int:
        found = ctypes.c_uint64()
        self._library.cuPointerGetAttribute(ctypes.byref(found), _POINTER_BUFFER_ID, _Pointer(address))
        return found.value

    @contextlib.contextmanager
    def using(self, owner: int) -> Iterator[None]:
        if status := self._library.cuCtxPushCurrent_v2(_Pointer(owner)):
            raise GpuError(status)
        try:
            yield
        finally:
            self._library.cuCtxPopCurrent_v2(ctypes.byref(_Pointer()))

    def device_index(self) -> int | None:
        device = ctypes.c_int()
        return None if self._library.cuCtxGetDevice(ctypes.byref(device)) else device.value

    def describe_error(self, status: int) -> tuple[str, str]:
        name, message = ctypes.c_char_p(), ctypes.c_char_p()
        self._library.cuGetErrorName(status, ctypes.byref(name))
        self._library.cuGetErrorString(status, ctypes.byref(message))
        return (name.value or b"").decode(), (message.value or b"").decode()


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

    @contextlib.contextmanager
    def using(self, owner: int) -> Iterator[None]:
        before = self.owner()
        if status := self._library.hipSetDevice(owner):
            self._check(status)
        try:
            yield
        finally:
            if before != owner:
                self._library.hipSetDevice(before)

    def device_index(self) -> int | None:
        return self.owner()

    def describe_error(self, status: int) -> tuple[str, str]:
        name, message = self._library["hipGetErrorName"], self._library["hipGetErrorString"]
        name.restype = message.restype = ctypes.c_char_p
        return name(status).decode(), message(status).decode()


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
