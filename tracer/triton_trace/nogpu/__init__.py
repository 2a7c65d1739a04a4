"""Compile for a GPU that is not there. Binding, caches, the compiler and the limits are real; nothing is launched."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from triton_trace.base.imports import when_imported
from triton_trace.nogpu import targets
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
    from triton_trace.nogpu import inductor

    parsed = parse_target(target)
    os.environ["TRITON_TRACE_TARGET"] = str(parsed)  # for Inductor's workers
    targets.activated.append(parsed)
    when_imported("triton", _install_driver)
    if len(targets.activated) == 1:
        when_imported("torch", _adapt_torch)
        for module, adapt in inductor.ADAPTERS.items():
            when_imported(module, adapt)
    when_imported("torch", _set_rocm_version)


def _install_driver(triton: object) -> None:
    from triton_trace.nogpu import driver

    driver.install(targets.current())


def _adapt_torch(torch: object) -> None:
    from triton_trace.nogpu import torch_cuda, torch_tensors

    torch_cuda.install()
    torch_tensors.install()


def _set_rocm_version(torch: object) -> None:
    from triton_trace.nogpu import torch_cuda

    torch_cuda.set_rocm_version()
