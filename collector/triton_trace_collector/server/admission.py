"""Bounds the work in hand. What does not fit is refused at once, and its sender comes back."""

import contextlib
import threading
from collections.abc import Callable, Iterator

from triton_trace_collector.errors import TraceError

RETRY_AFTER_SECONDS = 1


class OverloadedError(TraceError):
    status = 429


class Admission:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._used = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def holding(self, cost: int) -> Iterator[Callable[[int], None]]:
        """Yields a function that adds to the cost. A request that is alone is never refused."""
        held = 0

        def add(more: int) -> None:
            nonlocal held
            with self._lock:
                if self._used + more > self._capacity and self._used > held:
                    raise OverloadedError(f"the collector is busy: try again in {RETRY_AFTER_SECONDS} s")
                self._used += more
                held += more

        try:
            add(cost)
            yield add
        finally:
            with self._lock:
                self._used -= held
