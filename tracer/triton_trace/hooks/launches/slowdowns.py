"""Notices when a kernel takes longer than it used to, for launches of the same sizes."""

import json
from typing import Any, NamedTuple

from triton_trace.base import clock

_IN_A_ROW = 8  # readings that begin or end a slowdown. A fleet takes billions a day, and some are outliers.
_SLOW, _RECOVERED = 1.25, 1.1  # times the 90th percentile of the usual readings
_NOISE_NS = 2000
_FEWEST_USUAL, _MOST_USUAL = 8, 32
_MAX_SIZES = 16


class Slowdown(NamedTuple):
    number: int  # counts the kernel's slowdowns in this process, from 1
    start_ns: int
    end_ns: int | None
    usual_ns: int
    slow_ns: int

    def to_json(self) -> str:
        return json.dumps(self._asdict(), separators=(",", ":"))


class _Reading(NamedTuple):
    ratio: float
    usual_ns: int
    nanoseconds: int
    read_at_ns: int


class SlowdownDetector:
    """Compares each GPU time of one kernel with the earlier ones."""

    __slots__ = ("_streak", "_usual", "latest", "suspicion")

    def __init__(self) -> None:
        self.latest: Slowdown | None = None
        self.suspicion = 0  # above 0 if another reading is wanted soon: how many in a row speak of a change
        self._usual: dict[int, list[int]] = {}  # by the hash of the launch's sizes
        self._streak: list[_Reading] = []

    @property
    def is_slow(self) -> bool:
        return self.latest is not None and self.latest.end_ns is None

    def add(self, nanoseconds: int, sample: dict[str, Any]) -> bool:
        """Takes a reading, and its launch's grid and arguments. Returns whether a slowdown began or ended."""
        sizes, self.suspicion = _hash_sizes(sample), 0
        usual = sorted(self._usual.get(sizes, ()))
        if len(usual) >= _FEWEST_USUAL:
            limit = usual[len(usual) * 9 // 10] * (_RECOVERED if self.is_slow else _SLOW) + _NOISE_NS
            if (nanoseconds > limit) != self.is_slow:
                median = max(usual[len(usual) // 2], 1)
                return self._extend_streak(_Reading(nanoseconds / median, median, nanoseconds, clock.now_ns()))
            # A streak that broke off was part of the usual spread, which would otherwise seem narrower than it is.
            if self._streak and not self.is_slow:
                self._learn(sizes, int(usual[len(usual) // 2] * self._streak[0].ratio))
            self._streak = []
        if not self.is_slow:
            self._learn(sizes, nanoseconds)
        return False

    def _learn(self, sizes: int, nanoseconds: int) -> None:
        if sizes not in self._usual and len(self._usual) >= _MAX_SIZES:
            del self._usual[min(self._usual, key=lambda each: len(self._usual[each]))]
        usual = self._usual.setdefault(sizes, [])
        usual.append(nanoseconds)
        del usual[:-_MOST_USUAL]

    def _extend_streak(self, reading: _Reading) -> bool:
        self._streak.append(reading)
        if len(self._streak) < _IN_A_ROW:
            self.suspicion = len(self._streak)
            return False
        since_ns, middle = self._streak[0].read_at_ns, sorted(self._streak)[_IN_A_ROW // 2]
        if self.latest and self.is_slow:
            self.latest = self.latest._replace(end_ns=since_ns)
        else:
            number = self.latest.number + 1 if self.latest else 1
            self.latest = Slowdown(number, since_ns, None, middle.usual_ns, middle.nanoseconds)
        self._streak = []
        return True


def _hash_sizes(sample: dict[str, Any]) -> int:
    """Hashes a launch's grid and arguments, apart from floats: a learning rate does not decide how long it takes."""
    arguments = [each for each in sample["arguments"] if not isinstance(each.get("value"), float)]
    return hash(repr((sample["grid"], arguments)))
