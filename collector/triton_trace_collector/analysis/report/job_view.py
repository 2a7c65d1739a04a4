"""A job's compiles, read once and grouped in the ways that findings need, and helpers to word findings."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import attrgetter

from triton_trace_collector.analysis.cache.whole_job import CacheProblems, search_cache
from triton_trace_collector.analysis.jobs import configs, grouped, job_compiles
from triton_trace_collector.analysis.recompiles.whole_job import JobRecompiles, explain_recompiles
from triton_trace_collector.analysis.report.overflows import Overflows, search_for_overflows
from triton_trace_collector.analysis.report.time_lost import Charge
from triton_trace_collector.analysis.report.tuning_side_effects import TuningSideEffects, search_for_side_effects
from triton_trace_collector.model.compiles import Compile, PassesState, replay_state_of
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.jobs import GraphRecompile, SetupError
from triton_trace_collector.model.reader import Reader

_EXAMPLES = 5


class JobView:
    """The compiles and autotunings of one job. Work that several finders need is a cached property here."""

    def __init__(self, reader: Reader, job: str | None, *, only: Compile | None = None) -> None:
        """With `only`, the view has that one compile of the job, and no autotunings."""
        self.reader = reader
        self.job, everything = (job or "", [only]) if only else job_compiles(reader, job, may_be_empty=True)
        self.interpreted = [row for row in everything if row.frontend == "interpreter"]
        self.rows = [row for row in everything if row.frontend != "interpreter"] if self.interpreted else everything
        self.not_ok = [row for row in everything if row.status != "ok"]
        self.misses = [row for row in self.rows if row.cache != "hit"]
        self.by_kernel = grouped(self.rows, attrgetter("kernel"))
        self.ms_by_rank = defaultdict[int | None, float](float)
        for row in self.rows:
            self.ms_by_rank[row.rank] += row.duration_ms
        self.misses_by_hash = grouped(self.misses, attrgetter("hash"))
        self.misses_by_hash.pop(None, None)
        self.autotunes = [] if only else reader.autotunes(job=self.job)
        self._is_one_compile = only is not None
        self.is_recompiled = bool(self.rows) and all(row.recompiled_from for row in self.rows)
        self.charges: list[Charge] = []

    def charge(self, finding: Finding, rows: Sequence[Compile], each_ms: float = math.inf) -> Finding:
        """Return the finding, and note that its time lost includes these compiles, so that no second counts twice."""
        self.charges.append(Charge(finding, rows, each_ms))
        return finding

    @cached_property
    def by_rank(self) -> dict[int | None, list[Compile]]:
        return grouped(self.rows, attrgetter("rank"))

    @cached_property
    def by_autotune(self) -> dict[str | None, list[Compile]]:
        return grouped(self.rows, attrgetter("autotune"))

    @cached_property
    def recompiles(self) -> JobRecompiles:
        return explain_recompiles(self.reader, self.by_kernel, self.autotunes)

    @cached_property
    def cache(self) -> CacheProblems:
        return search_cache(self.reader, self.job, self.rows)

    @cached_property
    def graph_recompiles(self) -> dict[str, GraphRecompile]:
        """Dynamo's reason for each compile that has one, by the compile's id."""
        return {each.compile_id: each for each in self.reader.events(GraphRecompile, self.job)}

    @cached_property
    def setup_errors(self) -> list[SetupError]:
        return sorted(self.reader.events(SetupError, self.job), key=attrgetter("time_us"))

    @cached_property
    def overflows(self) -> Overflows:
        return search_for_overflows(self.reader, self.rows)

    @cached_property
    def tuning_side_effects(self) -> TuningSideEffects:
        return search_for_side_effects(self.reader, self.rows, self.autotunes)

    @cached_property
    def replay_states(self) -> Counter[PassesState]:
        """How many of the compiles that could be replayed are in each state."""
        return Counter(replay_state_of(row) for row in self.rows if row.recipe or row.status == "ok")

    @cached_property
    def trial_outcomes(self) -> Counter[str]:
        """How many trials of the job's recipes have each outcome."""
        recipes = {row.recipe for row in self.rows if row.recipe}
        return Counter(each.outcome for results in self.reader.trials(recipes).values() for each in results)

    @cached_property
    def _losing_compiles(self) -> set[str]:
        return configs.losing_compiles(self.autotunes)

    def is_used(self, row: Compile) -> bool:
        """Return False for a compile that failed, or that an autotuner only tried: its code does not affect the job."""
        if row.recompile_role and not self._is_one_compile:
            return row.status == "ok" and row.recompile_role == "used"
        return row.status == "ok" and (bool(row.launches) or row.id not in self._losing_compiles)


def total_seconds(rows: Iterable[Compile]) -> float:
    """Return the sum of the compiles' durations."""
    return sum(map(attrgetter("duration_ms"), rows)) / 1000


def example_ids(rows: list[Compile]) -> list[str]:
    """Return the ids of the first few compiles."""
    return [row.id for row in rows[:_EXAMPLES]]


def first_few(lines: Iterable[str]) -> list[str]:
    """Return the first few distinct lines, followed by "and N more" if there are more."""
    distinct = list(dict.fromkeys(lines))
    left_out = len(distinct) - _EXAMPLES
    return distinct if left_out <= 1 else [*distinct[:_EXAMPLES], f"and {left_out:,} more"]


def format_ranks(ranks: Iterable[int | None]) -> str:
    """Format ranks as `rank 3` or `ranks 0-2, 5`. The result is empty outside a distributed job."""
    numbers = sorted({rank for rank in ranks if rank is not None})
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    spans = first_few(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(spans)}" if numbers else ""
