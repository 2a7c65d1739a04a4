"""Changes an attribute of one of Triton's singletons for this thread alone: others may be launching on a real GPU."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

_lock = threading.RLock()


@contextlib.contextmanager
def for_this_thread(owner: Any, **values: object) -> Iterator[None]:
    thread = threading.get_ident()
    with _lock:
        original: Any = type(owner)

        def get(self: Any, name: str) -> Any:
            if name in values and threading.get_ident() == thread:
                return values[name]
            return original.__getattribute__(self, name)

        owner.__class__ = type(original.__name__, (original,), {"__getattribute__": get})
        try:
            yield
        finally:
            owner.__class__ = original
