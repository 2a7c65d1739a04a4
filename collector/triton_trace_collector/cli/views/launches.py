"""A compile's launches, and the autotuning that asked for it."""

from collections.abc import Iterator

from rich.console import RenderableType

from triton_trace_collector.analysis.jobs import configs
from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.launches import Autotune, LaunchArgument, LaunchTimes, Slowdown

_READINGS = {
    "exact": "device times from CUPTI",
    "held": "held events, less their own cost",
    "busy": "plain events on a busy stream, so an upper bound: a few µs too high",
    "idle": "plain events on an idle stream, so an upper bound: they include the launch itself",
}
_SHOWN_CONFIGS = 12


def launches(detail: CompileDetail) -> Iterator[RenderableType]:
    if detail.launches is None:
        count = "unknown: they were not counted"
    else:
        count = f"{detail.launches:,}" if detail.launches_complete else f"at least {detail.launches:,}"
    if detail.benchmark_launches:
        count += f", and {detail.benchmark_launches:,} more while autotuning"
    pairs: list[tuple[str, str | None]] = [("count", count)]
    if detail.launch_times:
        pairs += _times(detail.launch_times, detail.gpu_total_ms)
    elif detail.launches:
        pairs.append(("GPU time", "not measured"))
    if detail.slowdown:
        pairs.append(("slowdown", _slowdown(detail.slowdown)))
    first = min(detail.first_launches, key=lambda launch: (launch.benchmark, launch.index), default=None)
    if first:
        pairs.append(("first grid", " × ".join(map(str, first.grid))))
        pairs.append(("arguments", ", ".join(map(_argument, first.arguments))))
    yield from output.section("Launches", output.fields(pairs))


def autotune(tuning: Autotune, compile_id: str) -> Iterator[RenderableType]:
    verdict = "read from a cache" if tuning.cached else f"took {units.duration(tuning.duration_ms)}"
    if tuning.margin is not None:
        verdict += f"; the winner leads by {tuning.margin:.1%}"
    if configs.is_lone_survivor(tuning):
        verdict += "; pruning left one, so nothing was compared"
    if tuning.overlapped:
        verdict += "; another thread called the autotuner meanwhile"
    if tuning.error_type:
        verdict += f"; it ended with {tuning.error_type}" + (" and no winner" if tuning.winner is None else "")
    yield output.heading("Autotuning")
    key = tuning.key and f" for key {tuning.key}"
    yield output.indented(f"{units.counted(len(tuning.configs), 'config')}{key}, {verdict}")
    ranked = sorted(
        tuning.configs, key=lambda c: (c.index != tuning.winner, c.time_ms is None, c.time_ms, bool(c.pruned_by))
    )
    shown = [c for place, c in enumerate(ranked) if place < _SHOWN_CONFIGS or c.compile_id == compile_id]
    rows = []
    for config in shown:
        remarks = ["winner"] * (config.index == tuning.winner) + ["this one"] * (config.compile_id == compile_id)
        rows.append(
            (
                config.compile_id and output.styled(units.short_id(config.compile_id), "cyan"),
                None if config.time_ms is None else units.duration(config.time_ms),
                configs.words(config),
                "; ".join(filter(None, [*remarks, configs.outcome(config)])),
            )
        )
    yield output.indented(output.table(["compile", ">time", "*config", "*"], rows))
    if len(shown) < len(ranked):
        yield output.indented(output.styled(f"and {len(ranked) - len(shown):,} more", "dim"))


def _times(times: LaunchTimes, total_ms: float | None) -> list[tuple[str, str | None]]:
    median, p90, p99 = (units.duration(time / 1000) for time in (times.p50_us, times.p90_us, times.p99_us))
    return [
        ("GPU time", f"median {median}, p90 {p90}, p99 {p99}"),
        ("in all", None if total_ms is None else f"about {units.duration(total_ms)}"),
        ("from", f"{units.counted(times.samples, 'sample')}: {_READINGS[times.reading]}"),
    ]


def _slowdown(slowdown: Slowdown) -> str:
    usual, slow = (units.duration(time / 1000) for time in (slowdown.usual_us, slowdown.slow_us))
    text = f"{usual} → {slow} ({slowdown.factor:.1f} times) at {units.moment(slowdown.start_us)}"
    text += f", until {units.moment(slowdown.end_us)}" if slowdown.end_us else ""
    return text + (f"; the latest of {slowdown.number:,}" if slowdown.number > 1 else "")


def _argument(argument: LaunchArgument) -> str:
    if argument.shape is not None:
        return f"{argument.name}: {argument.dtype or ''}[{','.join(map(str, argument.shape))}]"
    if argument.value is not None:
        return f"{argument.name}={argument.value}"
    return f"{argument.name}: {argument.dtype}" if argument.dtype else argument.name
