"""Where Triton's versions differ for replay. The tracer's `compat` package cannot be imported here."""

import hashlib
import re
import sys
from typing import Any


def triton_build() -> str:
    key = getattr(sys.modules["triton.runtime.cache"], "triton_key", None)
    return hashlib.sha256((key or sys.modules["triton.compiler.compiler"].triton_key)().encode()).hexdigest()


def use_one_thread(context: Any) -> None:
    """From 3.6 a context has no threads anyway."""
    if hasattr(context, "disable_multithreading"):
        context.disable_multithreading()


def frees_debug_scopes() -> bool:
    """In 3.4, what the pass enable-line-info adds is freed when its pipeline ends: printing it then is a segfault."""
    return _version() == (3, 4)


def can_locate_values() -> bool:
    return _version() >= (3, 5)


def locates_while_variables() -> bool:
    """Before, the front end left a while loop's variables without a place."""
    return _version() >= (3, 8)


def _version() -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", sys.modules["triton"].__version__)[:2]))
