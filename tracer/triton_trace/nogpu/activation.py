"""Adapts Triton and torch as the job imports them."""

from __future__ import annotations

import functools
from typing import Any

from triton_trace.base.imports import when_imported
from triton_trace.nogpu import inductor
from triton_trace.nogpu.targets import Target

_activated: list[Target] = []


def activate(target: Target) -> None:
    _activated.append(target)
    when_imported("triton", _install_driver)
    if len(_activated) == 1:
        when_imported("torch", _adapt_torch)
        for module, adapt in inductor.ADAPTERS.items():
            when_imported(module, functools.partial(adapt, current=_current))


def _current() -> Target:
    return _activated[-1]


def _install_driver(triton: Any) -> None:
    from triton_trace.nogpu import driver

    driver.install(_current())


def _adapt_torch(torch: Any) -> None:
    from triton_trace.nogpu import torch_cuda, torch_tensors

    torch_cuda.install(_current)
    torch_tensors.install()
