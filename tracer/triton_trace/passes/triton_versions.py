"""Handles the differences between Triton's versions that matter when a pipeline is split or replayed."""

import functools
import hashlib
import re
import sys
from typing import Any


def triton_key() -> str:
    """Return Triton's own key for its build, with which each of its cache keys starts."""
    key = getattr(sys.modules["triton.runtime.cache"], "triton_key", None)
    return str((key or sys.modules["triton.compiler.compiler"].triton_key)())


@functools.cache
def triton_build() -> str:
    """Return the digest of Triton's own key for its build."""
    return hashlib.sha256(triton_key().encode()).hexdigest()


def use_one_thread(context: Any) -> None:
    """Turn off an MLIR context's threads. From Triton 3.6 it has none."""
    if hasattr(context, "disable_multithreading"):
        context.disable_multithreading()


def frees_debug_scopes() -> bool:
    """Whether Triton frees what enable-line-info adds when its pipeline ends, so that printing it is a segfault."""
    return _version() == (3, 4)


def can_locate_values() -> bool:
    return _version() >= (3, 5)


def locates_while_variables() -> bool:
    """Whether Triton's front end gives a while loop's variables a source location."""
    return _version() >= (3, 8)


def _version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", sys.modules["triton"].__version__)[:2]))
