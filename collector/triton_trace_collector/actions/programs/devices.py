"""Chooses the device that the demo and the probe run on."""

import ctypes
import importlib.util
import math
import os
from dataclasses import dataclass
from typing import Any

from triton_trace import nogpu


@dataclass(frozen=True)
class _Placeholder:
    """Stands in for a tensor when nothing is launched."""

    shape: tuple[int, ...]
    dtype: str

    def data_ptr(self) -> int:
        return 1 << 20

    def stride(self) -> tuple[int, ...]:
        return tuple(math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape)))


class Device:
    """Makes tensors on a real GPU if one can be used, and otherwise installs the no-GPU driver."""

    def __init__(self) -> None:
        target = os.environ.get("TRITON_TRACE_TARGET")
        reason = "--target was given" if target else _why_no_gpu()
        self.real = reason is None
        if reason is None:
            import torch

            self.description = f"Ran on {torch.cuda.get_device_name()}."
        else:
            target = target or "cuda:90"
            nogpu.install(target)
            self.description = f"Compiled for {target} without a GPU ({reason}), so launches were counted but not run."

    def tensor(self, *shape: int, dtype: str = "float32") -> Any:
        if not self.real:
            return _Placeholder(shape, dtype)
        import torch

        return torch.randn(*shape, dtype=getattr(torch, dtype), device="cuda")

    def wait(self) -> None:
        if self.real:
            import torch

            torch.cuda.synchronize()


def _why_no_gpu() -> str | None:
    if not os.path.exists("/dev/kfd"):  # asked first because torch takes seconds to import
        try:
            ctypes.CDLL("libcuda.so.1")
        except OSError:
            return "none was found"
    if importlib.util.find_spec("torch") is None:
        return "using one needs torch"
    import torch

    return None if torch.cuda.is_available() else "torch sees none"
