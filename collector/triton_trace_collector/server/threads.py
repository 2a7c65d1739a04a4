"""Runs blocking work for async routes, on a bounded number of threads."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

import anyio.to_thread

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")


class Threads:
    def __init__(self, count: int) -> None:
        self._count = count

    async def run(self, function: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
        return await anyio.to_thread.run_sync(function, argument, limiter=self._limiter)

    @cached_property
    def _limiter(self) -> anyio.CapacityLimiter:
        """Made on first use: before 4.2, anyio can make one only inside the event loop."""
        return anyio.CapacityLimiter(self._count)
