"""Metrics by kernel. A fleet can have any number of kernel names, so at most MAX_KERNELS get their own label."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

MAX_KERNELS = 500
OTHER = "(other)"
_NAME_CHARACTERS = 120
_IDLE_SECONDS = 3600  # after which a kernel gives its label to a new one

_COUNTERS = {
    "compiles": "Compiles that missed Triton's cache.",
    "compile_seconds": "Time in compiles, cache hits included.",
    "compiles_after_warm": 'Compiles after mark("warm"), cache hits included.',
    "failures": "Compiles that failed or crashed, apart from an autotuner's candidates.",
    "spilling_compiles": "Compiles whose code spills registers.",
    "launches": "Launches, autotune benchmarking apart.",
    "slowdowns": "Times that a compile's launches became slower in one process.",
    "gpu_seconds": "Estimated GPU time: launches times their mean, from held or exact readings.",
}
_GAUGES = {
    "spill_store_bytes": "Bytes of spill stores in the latest compile that spilled.",
    "gpu_median_seconds": "Median GPU time of a launch of the compile that was last reported.",
}


@dataclass
class _Kernel:
    active_at: float = 0
    figures: dict[str, float] = field(default_factory=dict)


class KernelFigures(Collector):
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._kernels: OrderedDict[str, _Kernel] = OrderedDict()  # the longest idle first
        self._other: dict[str, float] = {}
        self._clock = clock
        self._lock = threading.Lock()

    def add(self, kernel: str, counter: str, amount: float = 1) -> None:
        with self._lock:
            figures = own.figures if (own := self._labelled(kernel)) else self._other
            figures[counter] = figures.get(counter, 0) + amount

    def set(self, kernel: str, gauge: str, value: float) -> None:
        with self._lock:
            if own := self._labelled(kernel):
                own.figures[gauge] = value

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            rows = [(name, dict(kernel.figures)) for name, kernel in self._kernels.items()] + [(OTHER, {**self._other})]
        for figure, meaning in (_COUNTERS | _GAUGES).items():
            make = CounterMetricFamily if figure in _COUNTERS else GaugeMetricFamily
            family = make(f"triton_trace_kernel_{figure}", meaning, labels=["kernel"])
            for name, figures in rows:
                if figure in figures:
                    family.add_metric([name], figures[figure])
            yield family

    def _labelled(self, name: str) -> _Kernel | None:
        """Return the entry of a kernel that has or can get its own label, or None if it is counted under OTHER."""
        name, now = name[:_NAME_CHARACTERS], self._clock()
        if not name or name == OTHER:
            return None
        if name not in self._kernels and len(self._kernels) >= MAX_KERNELS:
            if now - next(iter(self._kernels.values())).active_at < _IDLE_SECONDS:
                return None
            self._kernels.popitem(last=False)
        kernel = self._kernels.setdefault(name, _Kernel())
        kernel.active_at = now
        self._kernels.move_to_end(name)
        return kernel
