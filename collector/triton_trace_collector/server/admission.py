"""Bounds the work in hand."""

import contextlib
import threading
import traceback
from collections.abc import Callable, Iterator

from triton_trace_collector.errors import TraceError

RETRY_AFTER_SECONDS = 1


class OverloadedError(TraceError):
    status = 429


class Admission:
    """What does not fit is refused at once, and its sender comes back."""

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
                if more and self._used + more > self._capacity and self._used > held:
                    raise OverloadedError(f"the collector is busy: try again in {RETRY_AFTER_SECONDS} s")
                self._used += more
                held += more

        try:
            add(cost)
            yield add
        finally:
            with self._lock:
                self._used -= held


class Turns:
    """What does not fit waits, and all that comes later waits behind it. Work that is too large runs alone."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._used = 0
        self._door = threading.Lock()
        self._freed = threading.Condition()

    @contextlib.contextmanager
    def taking(self, cost: int) -> Iterator[None]:
        with self._door, self._freed:
            self._freed.wait_for(lambda: not self._used or self._used + cost <= self._capacity)
            self._used += cost
        try:
            yield
        except TraceError as error:
            traceback.clear_frames(error.__traceback__)  # or they would hold the work's memory after its turn
            raise
        finally:
            with self._freed:
                self._used -= cost
                self._freed.notify()
