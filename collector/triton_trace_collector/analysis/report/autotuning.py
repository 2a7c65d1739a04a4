"""Findings about autotuning: what it cost, and where ranks chose different configs."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from triton_trace_collector.analysis.jobs import configs, grouped
from triton_trace_collector.analysis.report.job_view import JobView, first_few, format_ranks
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import Autotune, AutotuneConfig

Choice = tuple[Autotune, AutotuneConfig]


def find_autotuning_costs(view: JobView) -> Iterator[Finding]:
    measured = (autotune for autotune in view.autotunes if not autotune.cached)
    ahead = _compiled_ahead_ms(view)
    for kernel, group in grouped(measured, lambda autotune: autotune.kernel).items():
        keys = len({autotune.key for autotune in group})
        tried = max(len(autotune.configs) for autotune in group)
        can_cache = group[0].tuner == "triton" and any(autotune.winner is not None for autotune in group)
        is_repeated = len({(autotune.key, autotune.rank) for autotune in group}) < len(group)
        failed = {
            f"{'failed on' if autotune.winner is None else 'skipped'} {configs.words(c)}": c.failure
            for autotune in group
            for c in autotune.configs
            if c.failure
        }
        chosen = [config.compile_id for config in map(configs.winner, group[:5]) if config and config.compile_id]
        yield Finding(
            kind="autotuning",
            severity="warning" if can_cache and is_repeated else "info",
            title=f"Autotuning {kernel}: {counted(tried, 'config')} for {counted(keys, 'key')}",
            kernel=kernel,
            seconds_lost=sum(autotune.duration_ms + ahead[autotune.id] for autotune in group) / 1000,
            count=sum(len(autotune.configs) for autotune in group),
            details=first_few([f"{config}: {failure.splitlines()[0]}" for config, failure in failed.items()]),
            advice="@triton.autotune(cache_results=True) keeps the choices on disk for later runs."
            if can_cache
            else None,
            remedy="cache_results" if can_cache else None,
            compiles=chosen,
        )


def _compiled_ahead_ms(view: JobView) -> defaultdict[str, float]:
    """Return, by autotuning id, the time of its compiles that came before it began. Inductor compiles ahead."""
    starts = {autotune.id: autotune.start_us for autotune in view.autotunes}
    ahead = defaultdict[str, float](float)
    for row in view.misses:
        if row.autotune and row.start_us < starts.get(row.autotune, 0):
            ahead[row.autotune] += row.duration_ms
    return ahead


def find_disagreeing_ranks(view: JobView) -> Iterator[Finding]:
    for (kernel, key), group in grouped(view.autotunes, lambda autotune: (autotune.kernel, autotune.key)).items():
        # A rank that tuned twice, as after a restart, runs its last choice.
        last = {tuning.rank: (tuning, config) for tuning in group if (config := configs.winner(tuning))}
        by_config = grouped(last.values(), lambda choice: repr(choice[1].config))
        if len(by_config) < 2:
            continue
        # Tuners with other configs to choose from belong to other kernels of the same name.
        first, *others = ([tried.config for tried in choices[0][0].configs] for choices in by_config.values())
        if not any(all(config in offered for offered in others) for config in first):
            continue
        ordered = sorted(by_config.values(), key=len, reverse=True)
        who = [format_ranks([tuning.rank for tuning, _ in choices]) for choices in ordered]
        chosen = [choices[0][1] for choices in ordered]
        gap = _largest_slowdown(list(last.values()), [config.config for config in chosen])
        yield Finding(
            kind="autotune_disagreement",
            severity="warning",
            title=f"Ranks disagree on the best config of {kernel}"
            + (f", by {_percent(gap)}" if gap is not None else ""),
            kernel=kernel,
            name=key,
            count=len(last),
            details=[f"for the key {key}"] * bool(key) + first_few(list(map(_describe_choice, who, chosen))),
            advice="Other configs can round differently, so the ranks' results may differ."
            + (" Give all ranks one of these:" if group[0].tuner == "triton" else ""),
            remedy="pin_config" if group[0].tuner == "triton" else None,
            snippet="\n".join(
                f"{configs.as_python(config)},  # {ranks}" for config, ranks in zip(chosen, who, strict=True)
            ),
            compiles=[config.compile_id for config in chosen[:5] if config.compile_id],
        )


def _describe_choice(ranks: str, config: AutotuneConfig) -> str:
    time = "" if config.time_ms is None else f" ({duration(config.time_ms)})"
    return f"{ranks or 'a process'} chose {configs.words(config)}{time}"


def _largest_slowdown(choices: list[Choice], winners: list[dict[str, Any]]) -> float | None:
    """Return the largest fraction that any rank, by its own times, would lose with another rank's choice."""
    gaps = [
        other.time_ms / own.time_ms - 1
        for tuning, own in choices
        for other in tuning.configs
        if other is not own and own.time_ms and other.time_ms and other.config in winners
    ]
    return max(gaps, default=None)


def _percent(fraction: float) -> str:
    return f"{fraction * 100:.2g}%" if fraction < 0.995 else f"{fraction:.0%}"
