"""Remembers the latest launches in order, and each kernel's largest ones. It holds only integers, never a tensor."""

from __future__ import annotations

import itertools
import math
import operator
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.launches.stats import KernelStats, Sizes
from triton_trace.journal.gpu_records import CallSiteFields, RecentLaunch
from triton_trace.recording.callers import CallSite

Entry = tuple[Any, ...]
"""A launch: its KernelStats, its stream, the grid's three sizes and its integer arguments."""

_LENGTH = 1024  # about as many launches as the driver queues before it makes the host wait
_MAX_KNOWN_PER_KERNEL = 256
_MAX_UNRANKED = 256  # few enough that they do not set off Python's garbage collector
_MAX_DESCRIBED = 64
_LARGEST_BY_PRODUCT = 4
_ONLY_INTEGERS = frozenset({KernelStats, int, bool}).issuperset


class Checkpoint:
    """A place in the history. While it is the last item, nothing has been launched since it was added."""

    finished = False  # the GPU is known to have finished every launch before it


class Replay:
    __slots__ = ("entries", "stream")

    def __init__(self, entries: Sequence[Entry], stream: int) -> None:
        self.entries, self.stream = entries, stream


Item = Entry | Replay | Checkpoint


class History:
    """The latest launches. The fast path adds one by `remember(lookup(launch) or admit(launch))`, mostly in C.

    If an argument such as a seed is new in every launch, `admit` gives the kernel an `unranked_limit`. Up to that
    length, the fast path then appends to `unranked` itself.
    """

    def __init__(self, on_new_stream: Callable[[int], object]) -> None:
        self.recent: deque[Item] = deque(maxlen=_LENGTH)
        self._known: dict[Entry, Entry] = {}
        self._known_counts: dict[KernelStats, int] = {}
        self.unranked: list[Entry] = []  # not yet compared with their kernels' largest launches
        self.remember, self.lookup = self.recent.append, self._known.get
        self._on_new_stream = on_new_stream
        self.reset()

    def reset(self) -> None:
        """Clears the history in place, since launchers hold `remember`, `lookup` and `unranked`."""
        self.recent.clear()
        self.forget_sizes()
        self._streams: set[int] = set()
        self.unranked.clear()
        self._grown: set[KernelStats] = set()
        self.lock = threading.RLock()  # a signal handler or a finalizer may launch in the middle of our work

    def forget_sizes(self) -> None:
        self._known.clear()
        counts, self._known_counts = self._known_counts, {}
        for stats in list(counts):
            stats.unranked_limit = 0

    @guarded
    def admit(self, entry: Entry) -> Entry | None:
        """Takes in a launch with new sizes. Returns None if its grid is empty, since that launches nothing."""
        if not _ONLY_INTEGERS(map(type, entry)):
            entry = (entry[0], _integer(entry[1]) or 0, *map(_integer, entry[2:]))
            if None in entry:
                return entry
        if not (entry[2] and entry[3] and entry[4]):
            return None
        if entry[1] not in self._streams:
            self._streams.add(entry[1])
            self._on_new_stream(entry[1])
        if (count := self._known_counts.get(entry[0], 0)) < _MAX_KNOWN_PER_KERNEL:
            self._known_counts[entry[0]], self._known[entry] = count + 1, entry
        else:
            entry[0].unranked_limit = _MAX_UNRANKED
            if len(self.unranked) >= _MAX_UNRANKED:
                self._rank()
        self.unranked.append(entry)
        return entry

    def withdraw(self, entry: Entry) -> None:
        """Takes back a launch that raised, and so never reached the GPU."""
        with self.lock:
            for back in range(1, len(self.recent) + 1):
                if self.recent[-back] is entry:
                    del self.recent[-back]
                    break
            if entry not in list(self.recent) and entry in self.unranked:
                self.unranked.remove(entry)
                self._known.pop(entry, None)

    def checkpoint(self) -> Checkpoint | None:
        """Returns the previous checkpoint if nothing was launched since. Otherwise adds one and returns None."""
        if self.recent and isinstance(last := self.recent[-1], Checkpoint):
            return last
        self.recent.append(Checkpoint())
        return None

    def take_grown(self) -> set[KernelStats]:
        """Updates each kernel's `largest`, and returns the kernels for which it has changed since the last call."""
        with self.lock:
            self._rank()
            grown, self._grown = self._grown, set()
        if _MAX_KNOWN_PER_KERNEL in list(self._known_counts.values()):  # makes room for the sizes in use now
            self.forget_sizes()
        return grown

    def _rank(self) -> None:
        with self.lock:
            new = defaultdict[KernelStats, list[Entry]](list)
            entries = self.unranked[:]
            del self.unranked[: len(entries)]  # another thread may have added more
            for entry in entries:
                new[entry[0]].append(entry)
            for stats, launches in new.items():
                if stats.ref.id and (largest := _largest([*stats.largest, *_candidates(launches)])) != stats.largest:
                    stats.largest = largest
                    self._grown.add(stats)


def describe_history(items: Iterable[Item]) -> tuple[list[RecentLaunch], list[int], int]:
    """Returns the `launches`, `order` and `finished` of a GpuEventRecord."""
    sequence: list[tuple[Entry, bool]] = []
    finished = 0
    for item in items:
        if isinstance(item, Checkpoint):
            finished = len(sequence) if item.finished else finished
        elif isinstance(item, Replay):
            sequence += [((entry[0], item.stream, *entry[2:]), True) for entry in item.entries if entry[0].ref.id]
        elif item[0].ref.id:
            sequence.append((item, False))
    indices: dict[tuple[Entry, bool], int] = {}
    order: list[int] = []
    for launch in reversed(sequence[-_LENGTH:]):
        if launch not in indices and len(indices) == _MAX_DESCRIBED:
            break
        order.append(indices.setdefault(launch, len(indices)))
    launches = [_describe(entry, in_graph) for entry, in_graph in indices]
    return launches, order[::-1], max(finished - (len(sequence) - len(order)), 0)


def _describe(entry: Entry, in_graph: bool) -> RecentLaunch:
    stats: KernelStats = entry[0]
    return RecentLaunch(
        compile_id=stats.ref.id,
        kernel=stats.ref.kernel,
        stream=entry[1],
        in_graph=in_graph,
        grid=entry[2:5],
        integers=dict(zip(stats.integer_names, entry[5:], strict=False)),
        call_sites=[source_line(site) for site in list(stats.call_sites)],
        sample=stats.sample,
    )


def source_line(site: CallSite) -> CallSiteFields:
    return CallSiteFields(file=site.file, line=site.line, function=site.function)


def _integer(value: Any) -> int | None:
    """None for what is no integer, and for a tensor: reading it would wait for the GPU."""
    return operator.index(value) if hasattr(value, "__index__") and not hasattr(value, "data_ptr") else None


def _candidates(launches: list[Entry]) -> list[Sizes]:
    """Returns the sizes of one kernel's launches, or only those of one that no other exceeds in any size."""
    _, _, *columns = zip(*launches, strict=False)
    changing = [column for column in columns if column.count(column[0]) < len(column)]
    if not changing:
        return [launches[0][2:]]
    if min(map(min, changing)) >= 0:
        highest = list(map(max, changing))
        place = changing[-1].index(highest[-1])
        if [column[place] for column in changing] == highest:
            return [launches[place][2:]]
    return [entry[2:] for entry in launches]


def _largest(launches: list[Sizes]) -> list[Sizes]:
    """The launches with the largest product of all sizes, and the one with the largest value of each size.

    Which product overflows depends on the kernel's code, which is not read here.
    """
    products = map(abs, map(math.prod, map(filter, itertools.repeat(None), launches)))  # of the sizes that are not 0
    launches = [sizes for _, sizes in sorted(zip(products, launches, strict=True), reverse=True)]
    chosen = launches[:_LARGEST_BY_PRODUCT]
    for column in zip(*launches, strict=False):
        magnitudes = list(map(abs, column))
        chosen.append(launches[magnitudes.index(max(magnitudes))])
    kept: list[Sizes] = []
    for sizes in chosen:
        if not any(all(map(operator.le, map(abs, sizes), map(abs, other))) for other in kept):
            kept.append(sizes)
    return kept
