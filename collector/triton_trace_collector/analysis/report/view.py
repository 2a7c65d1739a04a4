"""A job's compiles, read once and grouped in the ways that findings need."""

from collections.abc import Iterable
from functools import cached_property
from operator import attrgetter

from triton_trace_collector.analysis import configs
from triton_trace_collector.analysis.jobs import grouped, job_compiles
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import Reader

_EXAMPLES = 5


class JobView:
    def __init__(self, reader: Reader, job: str | None) -> None:
        self.reader = reader
        self.job, everything = job_compiles(reader, job)
        self.rows = [row for row in everything if row.frontend != "interpreter"]
        self.interpreted = len(everything) - len(self.rows)
        self.not_ok = [row for row in everything if row.status != "ok"]
        self.misses = [row for row in self.rows if row.cache != "hit"]
        self.by_kernel = grouped(self.rows, attrgetter("kernel"))
        self.by_rank = grouped(self.rows, attrgetter("rank"))
        self.misses_by_hash = grouped(self.misses, attrgetter("hash"))
        self.misses_by_hash.pop(None, None)
        self.autotunes = reader.autotunes(job=self.job)

    @cached_property
    def _losers(self) -> set[str]:
        return configs.losers(self.autotunes)

    def is_used(self, row: Compile) -> bool:
        """False for a config that an autotuner tried and put aside: its spills and warnings harm nobody."""
        return row.status == "ok" and (bool(row.launches) or row.id not in self._losers)


def seconds(rows: Iterable[Compile]) -> float:
    return sum(map(attrgetter("duration_ms"), rows)) / 1000


def examples(rows: list[Compile]) -> list[str]:
    return [row.id for row in rows[:_EXAMPLES]]


def few(lines: list[str], limit: int = _EXAMPLES) -> list[str]:
    return lines if len(lines) <= limit + 1 else [*lines[:limit], f"and {len(lines) - limit:,} more"]


def rank_words(ranks: Iterable[int | None]) -> str:
    """`rank 3`, `ranks 0-2, 5`; empty outside a distributed job."""
    numbers = sorted({rank for rank in ranks if rank is not None})
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    spans = few([str(first) if first == last else f"{first}-{last}" for first, last in runs])
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(spans)}" if numbers else ""
