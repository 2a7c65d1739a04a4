"""Limits on how much work the server does at once."""

import contextlib
import threading
import traceback
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeVar

import anyio.to_thread

from triton_trace_collector.errors import TraceError

RETRY_AFTER_SECONDS = 1
_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


class OverloadedError(TraceError):
    status = 429


class Quota:
    """A capacity that requests share. One that would exceed it gets OverloadedError, unless it is the only one."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._used = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def reserve(self, cost: int) -> Iterator[Callable[[int], None]]:
        """Hold `cost` of the capacity during the block, and yield a function that reserves more."""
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


class WeightedSemaphore:
    """Makes work wait until its cost fits the capacity. Later work waits behind it; oversized work runs alone."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._used = 0
        self._queue = threading.Lock()
        self._freed = threading.Condition()

    @contextlib.contextmanager
    def acquire(self, cost: int) -> Iterator[None]:
        with self._queue, self._freed:
            self._freed.wait_for(lambda: not self._used or self._used + cost <= self._capacity)
            self._used += cost
        try:
            yield
        except TraceError as error:
            traceback.clear_frames(error.__traceback__)  # or they would hold the work's memory after its release
            raise
        finally:
            with self._freed:
                self._used -= cost
                self._freed.notify()


class ThreadPool:
    """Runs blocking work for async routes, on at most `count` threads."""

    def __init__(self, count: int) -> None:
        self._count = count

    async def run(self, function: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        return await anyio.to_thread.run_sync(function, argument, limiter=self._limiter)

    @cached_property
    def _limiter(self) -> anyio.CapacityLimiter:
        """Make the limiter on first use: before 4.2, anyio can make one only inside the event loop."""
        return anyio.CapacityLimiter(self._count)
