"""What each CUDA graph holds. A replay runs no Python for its kernels, so it counts as the launches captured."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from triton_trace.hooks.launches.children import Child
from triton_trace.hooks.launches.meter import Meter

if TYPE_CHECKING:
    from triton_trace.hooks.launches.ledger import Ledger


class Capture:
    def __init__(self) -> None:
        self.launches: list[Meter] = []
        self.replays = 0
        self.settled = 0  # the replays that the meters know of
        self._first_launches: dict[Meter, Child] = {}

    def add(self, meter: Meter, first: Child | None) -> None:
        self.launches.append(meter)
        if first is not None:
            self._first_launches.setdefault(meter, first)

    def take_first_launches(self) -> list[tuple[Meter, Child]]:
        """Of kernels that had not run when they were captured."""
        taken, self._first_launches = self._first_launches, {}
        return list(taken.items())


class Captures:
    """Changed under the recorder's lock."""

    def __init__(self) -> None:
        self._open: dict[int, Capture] = {}  # by the driver's id, which all the streams of a capture share
        self._by_graph: weakref.WeakKeyDictionary[object, Capture] = weakref.WeakKeyDictionary()
        self._unsettled: set[Capture] = set()

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def of(self, graph: object) -> Capture | None:
        return self._by_graph.get(graph)

    def open(self, graph: object, capture_id: int) -> None:
        self._open[capture_id] = self._by_graph[graph] = Capture()

    def close(self, graph: object) -> None:
        capture = self.of(graph)
        self._open = {capture_id: other for capture_id, other in self._open.items() if other is not capture}

    def add(self, capture_id: int, meter: Meter, first: Child | None) -> bool:
        """False for a capture whose beginning was not seen."""
        if (capture := self._open.get(capture_id)) is not None:
            capture.add(meter, first)
        return capture is not None

    def replayed(self, capture: Capture) -> None:
        capture.replays += 1
        self._unsettled.add(capture)

    def settle(self, ledger: Ledger) -> None:
        """Done now and then, so that a replay costs the same for any size of graph."""
        while self._unsettled:
            capture = self._unsettled.pop()
            replays, capture.settled = capture.replays - capture.settled, capture.replays
            for meter in capture.launches:
                meter.in_graphs += replays
                ledger.touch(meter)
