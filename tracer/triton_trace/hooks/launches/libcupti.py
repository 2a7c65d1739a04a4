"""CUPTI's activity API through ctypes, on the copy that torch has loaded.

cuptiFinalize is never called: it crashes jobs that use CUDA graphs.
"""

import ctypes
import functools
import os
import struct
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from triton_trace.base.guard import guarded
from triton_trace.hooks.launches import gpu

_CONCURRENT_KERNEL = 10
_FLUSH_FORCED = 1
_BUFFER_BYTES = 1 << 20
# The kind, start, end, correlationId, name and graphNodeId of CUpti_ActivityKernel8. Later versions only append.
_KERNEL = struct.Struct("<I12xQQ60xI8xQ32xQ")

_Pointer, _Size = ctypes.c_void_p, ctypes.c_size_t
_Request = ctypes.CFUNCTYPE(None, ctypes.POINTER(_Pointer), ctypes.POINTER(_Size), ctypes.POINTER(_Size))
_Complete = ctypes.CFUNCTYPE(None, _Pointer, ctypes.c_uint32, _Pointer, _Size, _Size)


class CuptiError(Exception):
    pass


class KernelRecord(NamedTuple):
    """Records sort in launch order."""

    correlation_id: int
    graph_node_id: int
    nanoseconds: int
    name: str


class Cupti:
    def __init__(self, path: str) -> None:
        self.path = path
        self._library = ctypes.CDLL(path, mode=os.RTLD_NOLOAD)
        self._buffers: dict[int, object] = {}
        self._filled: deque[tuple[int, int]] = deque()
        self._callbacks = _Request(self._lend_buffer), _Complete(self._take_buffer)

    def timestamp(self) -> int:
        now = ctypes.c_uint64()
        self._call("cuptiGetTimestamp", ctypes.byref(now))
        return now.value

    def register(self) -> None:
        self._call("cuptiActivityRegisterCallbacks", *self._callbacks)

    def enable(self) -> None:
        self._call("cuptiActivityEnable", _CONCURRENT_KERNEL)

    def disable(self) -> None:
        self._library.cuptiActivityDisable(_CONCURRENT_KERNEL)  # may fail after a GPU fault, as may the flush

    def flush(self, *, forced: bool) -> None:
        """Takes the records of finished kernels, or with `forced` all buffers. It never waits for a kernel."""
        self._library.cuptiActivityFlushAll(_FLUSH_FORCED if forced else 0)

    def records(self) -> Iterator[KernelRecord]:
        while self._filled:
            (address, used), record = self._filled.popleft(), _Pointer()
            while not self._library.cuptiActivityGetNextRecord(_Pointer(address), _Size(used), ctypes.byref(record)):
                if ctypes.c_uint32.from_address(record.value or 0).value == _CONCURRENT_KERNEL:
                    _, start, end, correlation, name, node = _KERNEL.unpack(ctypes.string_at(record, _KERNEL.size))
                    symbol = ctypes.string_at(name).decode(errors="replace") if name else ""
                    yield KernelRecord(correlation, node, end - start if start else 0, symbol)
            self._buffers.pop(address, None)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise CuptiError(f"{name} returned {status}")

    @guarded
    def _lend_buffer(self, address: Any, size: Any, max_records: Any) -> None:
        buffer = ctypes.create_string_buffer(_BUFFER_BYTES)
        self._buffers[ctypes.addressof(buffer)] = buffer
        address[0], size[0], max_records[0] = ctypes.addressof(buffer), _BUFFER_BYTES, 0

    @guarded
    def _take_buffer(self, context: int, stream: int, address: int, size: int, used: int) -> None:
        """Queues a buffer that CUPTI has filled, for `records`. CUPTI may call this on a thread of its own."""
        self._filled.append((address, used))


_open = functools.cache(Cupti)  # never freed, since CUPTI keeps the callbacks


def find() -> Cupti:
    """Returns the loaded CUPTI, and loads none: the driver accepts one copy, and torch.profiler needs torch's."""
    paths = [path for path in gpu.loaded_paths("libcupti") if "/triton/backends/" not in path]
    if len(paths) != 1:
        raise CuptiError("several copies are loaded" if paths else "it comes with a CUDA build of torch: import that")
    return _open(paths[0])
