"""Makes `torch.cuda` describe the target GPU to scripts and kernel libraries."""

import contextlib
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from triton_trace.nogpu import timing
from triton_trace.nogpu.targets import MAX_THREADS, Target, current

# Libraries parse this, and take any value as "this is ROCm".
_ROCM_VERSION = "6.4.0"
_BUILT_FOR_ROCM = torch.version.hip


def is_called_by_torch() -> bool:
    """Returns whether torch called our caller. Torch must get the real answer, or it would try to use the GPU."""
    return str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0] == "torch"


class _Stream(timing.Waitable):
    cuda_stream = 0

    def __enter__(self) -> "_Stream":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def wait_stream(self, stream: object) -> None:
        pass

    def wait_event(self, event: object) -> None:
        pass

    def record_event(self, event: timing.Event | None = None) -> timing.Event:
        return event or timing.Event()


def properties(target: Target) -> SimpleNamespace:
    major, minor = target.capability
    return SimpleNamespace(
        name=f"{target.product} (no GPU)",
        major=major,
        minor=minor,
        gcnArchName=str(target.arch),
        multi_processor_count=target.processors,
        total_memory=target.memory_gib << 30,
        L2_cache_size=target.l2_mib << 20,
        warp_size=target.warp_size,
        regs_per_multiprocessor=target.registers_per_processor,
        max_threads_per_multi_processor=target.threads_per_processor,
        max_threads_per_block=MAX_THREADS,
        shared_memory_per_block=48 << 10 if target.backend == "cuda" else target.shared_bytes,
        shared_memory_per_block_optin=target.shared_bytes,
        shared_memory_per_multiprocessor=target.shared_bytes,
    )


def install() -> None:
    stream = _Stream()
    answers: dict[str, Callable[[], object]] = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "get_device_properties": lambda: properties(current()),
        "get_device_capability": lambda: current().capability,
        "get_device_name": lambda: properties(current()).name,
        "is_bf16_supported": lambda: current().capability >= (8, 0),
        "mem_get_info": lambda: (properties(current()).total_memory,) * 2,
        "is_current_stream_capturing": lambda: False,
        "current_stream": lambda: stream,
        "default_stream": lambda: stream,
        "stream": contextlib.nullcontext,
    }
    for name in ("init", "set_device", "set_stream", "synchronize", "reset_peak_memory_stats"):
        answers[name] = lambda: None
    for name, answer in answers.items():
        _replace_query(name, answer)
    _replace_instances("Event", timing.Event)
    _replace_instances("Stream", _Stream)
    _replace_instances("device", contextlib.nullcontext)
    for name in ("range_push", "range_pop", "mark"):
        setattr(torch.cuda.nvtx, name, lambda *_: None)


def set_rocm_version() -> None:
    torch.version.hip = _BUILT_FOR_ROCM or (_ROCM_VERSION if current().backend == "hip" else None)


def _replace_query(name: str, answer: Callable[[], object]) -> None:
    original = getattr(torch.cuda, name)
    decides_use_of_gpu = name in ("is_available", "device_count")

    def query(*args: Any, **kwargs: Any) -> object:
        return original(*args, **kwargs) if decides_use_of_gpu and is_called_by_torch() else answer()

    query.__name__ = query.__qualname__ = name
    query.__module__ = original.__module__
    setattr(torch.cuda, name, query)


def _replace_instances(name: str, replacement: type) -> None:
    """Makes a `torch.cuda` class construct `replacement`s. The class itself stays, since torch checks its bases."""
    original = getattr(torch.cuda, name)
    make = original.__new__

    def new(cls: type, *args: Any, **kwargs: Any) -> object:
        if cls is original and (name != "device" or not is_called_by_torch()):
            return replacement()
        return make(cls) if make is object.__new__ else make(cls, *args, **kwargs)

    original.__new__ = staticmethod(new)
