"""Compile for a GPU that is not there. Binding, caches, the compiler and the limits are real; nothing is launched."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from triton_trace.nogpu.targets import TARGETS, TargetError, parse_target

if TYPE_CHECKING:
    from triton_trace.nogpu.driver import NoGpuDriver

__all__ = ["TARGETS", "TargetError", "activate", "install", "parse_target"]


def install(target: str = "cuda:90") -> NoGpuDriver:
    """Makes Triton compile for `target` from now on, and leaves torch as it is."""
    parsed = parse_target(target)
    import triton  # noqa: F401  (first, since under activate() its import imports the driver)

    from triton_trace.nogpu import driver

    return driver.install(parsed)


def activate(target: str = "cuda:90") -> None:
    """What `triton-trace run --target` does: adapts Triton, torch.cuda and torch.compile, each once it is imported."""
    from triton_trace.nogpu import activation

    parsed = parse_target(target)
    os.environ["TRITON_TRACE_TARGET"] = str(parsed)  # for Inductor's workers
    activation.activate(parsed)
