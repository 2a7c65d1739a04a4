"""Stand-ins for benchmarks and GPU events, which measure nothing and give NaN."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any


class _Unmeasured(float):
    """A NaN that is less than infinity, the time of a failed config, so that the first config that fits wins."""

    def __lt__(self, other: float) -> bool:
        return other == math.inf


UNMEASURED: float = _Unmeasured("nan")


def benchmark(
    fn: Callable[[], object], *_: Any, quantiles: Sequence[float] | None = None, return_mode: str = "mean", **__: Any
) -> float | list[float]:
    """Stands in for `triton.testing.do_bench`: calls `fn` once, so that its kernels compile and load."""
    fn()
    if quantiles is not None and len(quantiles) > 1:
        return [UNMEASURED] * len(quantiles)
    return [UNMEASURED] if return_mode == "all" and quantiles is None else UNMEASURED


class Waitable:
    """The base of the stand-ins for events and streams, which never have pending work."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def query(self) -> bool:
        return True

    def synchronize(self) -> None:
        pass


class Event(Waitable):
    def record(self, stream: object = None) -> None:
        pass

    def wait(self, stream: object = None) -> None:
        pass

    def elapsed_time(self, end: Event) -> float:
        return UNMEASURED
