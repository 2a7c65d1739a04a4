"""Compile for a GPU that is not there. Binding, caches, the compiler and the limits are real; nothing is launched."""

from __future__ import annotations

from typing import TYPE_CHECKING

from triton_trace.nogpu.targets import TARGETS, TargetError, parse_target

if TYPE_CHECKING:
    from triton_trace.nogpu.driver import NoGpuDriver

__all__ = ["TARGETS", "TargetError", "activate", "install", "parse_target"]


def install(target: str = "cuda:90") -> NoGpuDriver:
    """Makes Triton compile for `target` from now on, and leaves torch as it is."""
    parsed = parse_target(target)
    from triton_trace.nogpu import driver

    return driver.install(parsed)


def activate(target: str) -> None:
    """Installs the driver when Triton is imported."""
    from triton_trace.imports import when_imported

    parse_target(target)
    when_imported("triton", lambda *_: install(target))
