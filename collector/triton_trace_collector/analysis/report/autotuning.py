"""What autotuning cost, and where ranks chose differently."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from triton_trace_collector.analysis import configs
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.view import JobView, few, rank_words
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.launches import Autotune, AutotuneConfig
from triton_trace_collector.model.report import Finding

Choice = tuple[Autotune, AutotuneConfig]


def costs(view: JobView) -> Iterator[Finding]:
    measured = (autotune for autotune in view.autotunes if not autotune.cached)
    ahead = _compiled_ahead_ms(view)
    for kernel, group in grouped(measured, lambda autotune: autotune.kernel).items():
        keys = len({autotune.key for autotune in group})
        tried = max(len(autotune.configs) for autotune in group)
        has_chosen = any(autotune.winner is not None for autotune in group)
        failed = {
            f"{'failed on' if autotune.winner is None else 'skipped'} {configs.words(c)}": c.failure
            for autotune in group
            for c in autotune.configs
            if c.failure
        }
        chosen = [config.compile_id for config in map(configs.winner, group[:5]) if config and config.compile_id]
        yield Finding(
            kind="autotuning",
            title=f"Autotuning {kernel}: {counted(tried, 'config')} for {counted(keys, 'key')}",
            kernel=kernel,
            seconds_lost=sum(autotune.duration_ms + ahead[autotune.id] for autotune in group) / 1000,
            count=sum(len(autotune.configs) for autotune in group),
            details=few([f"{config}: {failure.splitlines()[0]}" for config, failure in failed.items()]),
            advice="@triton.autotune(cache_results=True) keeps the choices on disk for later runs."
            if has_chosen and group[0].tuner == "triton"
            else None,
            compiles=chosen,
        )


def _compiled_ahead_ms(view: JobView) -> defaultdict[str, float]:
    """By autotuning. Inductor compiles its configs, in workers too, before it measures any."""
    starts = {autotune.id: autotune.start_us for autotune in view.autotunes}
    ahead = defaultdict[str, float](float)
    for row in view.misses:
        if row.autotune and row.start_us < starts.get(row.autotune, 0):
            ahead[row.autotune] += row.duration_ms
    return ahead


def disagreements(view: JobView) -> Iterator[Finding]:
    for (kernel, key), group in grouped(view.autotunes, lambda autotune: (autotune.kernel, autotune.key)).items():
        # A rank that tuned twice, as after a restart, runs its last choice.
        last = {tuning.rank: (tuning, config) for tuning in group if (config := configs.winner(tuning))}
        camps = grouped(last.values(), lambda choice: repr(choice[1].config))
        if len(camps) < 2:
            continue
        # Tuners with other configs to choose from belong to other kernels of the same name.
        first, *others = ([tried.config for tried in choices[0][0].configs] for choices in camps.values())
        if not any(all(config in menu for menu in others) for config in first):
            continue
        ordered = sorted(camps.values(), key=len, reverse=True)
        who = [rank_words([tuning.rank for tuning, _ in choices]) for choices in ordered]
        chosen = [choices[0][1] for choices in ordered]
        gap = _gap(list(last.values()), [config.config for config in chosen])
        yield Finding(
            kind="autotune_disagreement",
            title=f"Ranks disagree on the best config of {kernel}"
            + (f", by {_percent(gap)}" if gap is not None else ""),
            kernel=kernel,
            name=key,
            count=len(last),
            details=[f"for the key {key}"] * bool(key) + few(list(map(_camp, who, chosen))),
            advice="Other configs can round differently, so the ranks' results may differ."
            + (" Give all ranks one of these:" if group[0].tuner == "triton" else ""),
            snippet="\n".join(
                f"{configs.python(config)},  # {ranks}" for config, ranks in zip(chosen, who, strict=True)
            ),
            compiles=[config.compile_id for config in chosen[:5] if config.compile_id],
        )


def _camp(ranks: str, config: AutotuneConfig) -> str:
    time = "" if config.time_ms is None else f" ({duration(config.time_ms)})"
    return f"{ranks or 'a process'} chose {configs.words(config)}{time}"


def _gap(choices: list[Choice], winners: list[dict[str, Any]]) -> float | None:
    """The most that any rank, by its own times, would lose with another rank's choice."""
    gaps = [
        other.time_ms / own.time_ms - 1
        for tuning, own in choices
        for other in tuning.configs
        if other is not own and own.time_ms and other.time_ms and other.config in winners
    ]
    return max(gaps, default=None)


def _percent(fraction: float) -> str:
    return f"{fraction * 100:.2g}%" if fraction < 0.995 else f"{fraction:.0%}"
