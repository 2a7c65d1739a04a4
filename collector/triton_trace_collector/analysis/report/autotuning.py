"""Findings about autotuning: those that failed, what they cost, and where ranks chose different configs."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from triton_trace_collector.analysis.jobs import configs, grouped
from triton_trace_collector.analysis.jobs.warm_up import was_tuned_after_warm_up
from triton_trace_collector.analysis.report.job_view import JobView, first_few, format_ranks, total_seconds
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.findings import Finding, FindingKind, Severity
from triton_trace_collector.model.launches import Autotune, AutotuneConfig
from triton_trace_collector.model.remedies import Remedy
from triton_trace_proto.names.launches import CacheMiss

Choice = tuple[Autotune, AutotuneConfig]

_MAX_REASONS = 20
_NAMED_CONFIGS = 3
_CACHE_MISSES: dict[CacheMiss | None, str] = {
    "pre_hook": "A config has a pre_hook, which turns Triton's tuning cache off.",
    "empty_key": "The key is empty, which turns Triton's tuning cache off.",
    "no_gpu": "Without a GPU nothing is measured, so the tuning cache is not used.",
    "absent": "cache_results is on, and the tuning cache had no entry for this key, code and list of configs.",
}
_CACHE_ADVICE: dict[CacheMiss | None, tuple[Remedy, str]] = {
    "off": (
        "cache_results",
        "@triton.autotune(cache_results=True) keeps the choices on disk for later runs. "
        "`triton-trace warm` puts this job's choices there.",
    ),
    "pre_hook": (
        "remove_pre_hook",
        "If it is the same for all configs, do the hook's work before the launch, "
        "and name what it resets in reset_to_zero or restore_value.",
    ),
    "empty_key": ("extend_key", "Name an argument in the key."),
}


def _by_autotuner(autotunes: Iterable[Autotune]) -> Iterable[list[Autotune]]:
    """Group autotunings by the decorator that ran them."""
    return grouped(autotunes, lambda autotune: (autotune.kernel, autotune.file, autotune.line)).values()


def _finding(kind: FindingKind, severity: Severity, title: str, group: list[Autotune]) -> Finding:
    """Return a finding at the decorator of these autotunings."""
    first = group[0]
    return Finding(
        kind=kind,
        severity=severity,
        title=title,
        kernel=first.kernel,
        file=first.file,
        line=first.line,
        count=len(group),
    )


def find_overlapping_threads(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel that another thread launched while it was being autotuned."""
    for group in _by_autotuner(autotune for autotune in view.autotunes if autotune.overlapped):
        if failed := list(filter(_failed_by_overlap, group)):
            title = f"Autotuning {group[0].kernel} failed, because two threads overlapped"
            finding = _finding("failure", "error", title, failed)
            effect = first_few(f"The autotuning{_for_key(autotune)} raised {_error(autotune)}" for autotune in failed)
        else:
            title = f"Another thread launched {group[0].kernel} while it was being autotuned"
            finding = _finding("autotuning", "warning", title, group)
            effect = ["Its hooks, reset_to_zero and restore_value may have been given the other thread's tensors."]
        finding.details = [
            "An autotuner keeps one call's arguments in `nargs`, which the other thread replaced.",
            *effect,
        ]
        finding.advice = (
            "Hold a lock around this kernel's launches, or launch it with each key before the threads start."
        )
        finding.remedy = "lock_launches"
        yield finding


def find_failed_autotunings(view: JobView) -> Iterator[Finding]:
    """Yield a finding where no config worked, or where an error ended an autotuning that nothing else explains."""
    failed_compiles = grouped(view.not_ok, lambda row: row.autotune)
    failed = [autotune for autotune in view.autotunes if autotune.error_type and not _failed_by_overlap(autotune)]
    for group in _by_autotuner(filter(_has_no_working_config, failed)):
        first = group[0]
        finding = _finding("failure", "error", f"No config of {first.kernel} works{_for_key(first)}", group)
        reasons = list(map(_with_outcome, configs.tried(first)))
        finding.details = [*reasons[:_MAX_REASONS], *_pruning([first])]
        if len(reasons) > _MAX_REASONS:
            finding.details.append(f"{counted(len(reasons) - _MAX_REASONS, 'more config')} failed too.")
        finding.details.append("Triton then launched the first of them, and raised only its error.")
        finding.advice, finding.remedy = "Add a config that fails in none of these ways.", "add_config"
        finding.compiles = [config.compile_id for config in first.configs if config.compile_id][:5]
        rows = [row for autotune in group for row in failed_compiles.get(autotune.id, [])]
        finding.seconds_lost = total_seconds(rows)
        yield view.charge(finding, rows)
    explained = {*failed_compiles, *(row.autotune for row in view.rows if row.failed_launches)} if failed else ()
    for group in _by_autotuner(
        each for each in failed if not _has_no_working_config(each) and each.id not in explained
    ):
        finding = _finding("failure", "error", f"Autotuning {group[0].kernel} failed{_for_key(group[0])}", group)
        finding.details = [*first_few(map(_error, group)), *_pruning(group)]
        yield finding


def _failed_by_overlap(autotune: Autotune) -> bool:
    return autotune.overlapped and autotune.error_type == "TypeError"


def _has_no_working_config(autotune: Autotune) -> bool:
    tried = configs.tried(autotune)
    return len(tried) > 1 and all(config.failure for config in tried)


def _error(autotune: Autotune) -> str:
    return f"{autotune.error_type}: {autotune.error_message}".partition("\n")[0]


def _with_outcome(config: AutotuneConfig) -> str:
    """Format a config, followed by why it could not win."""
    return f"{configs.words(config)}: {configs.outcome(config)}"


def _for_key(autotune: Autotune) -> str:
    return autotune.key and f" for the key {autotune.key}"


def find_autotuning_costs(view: JobView) -> Iterator[Finding]:
    """Yield what each autotuner cost. It is a warning only if a choice was measured again, which can be avoided."""
    for group in _by_autotuner(autotune for autotune in view.autotunes if not autotune.cached):
        keys, declared = len({autotune.key for autotune in group}), max(len(autotune.configs) for autotune in group)
        title = f"Autotuning {group[0].kernel}: {counted(declared, 'config')} for {counted(keys, 'key')}"
        finding = _finding("autotuning", "info", title, group)
        finding.count = sum(len(configs.tried(autotune)) for autotune in group)
        finding.compiles = [each.compile_id for each in map(configs.winner, group[:5]) if each and each.compile_id]
        finding.details = _pruning(group) + first_few(
            f"{'failed on' if autotune.winner is None else 'skipped'} {_with_outcome(config)}"
            for autotune in group
            for config in autotune.configs
            if config.failure
        )
        if measured := [autotune for autotune in group if autotune.cache_miss and autotune.winner is not None]:
            _add_cache_advice(view, finding, measured)
        for autotune in group:
            if not was_tuned_after_warm_up(autotune):  # its time is counted in after_warm.py
                add_time(view, finding, autotune)
        yield finding


def _pruning(group: list[Autotune]) -> list[str]:
    """Return a line for each key that says what was pruned."""
    lines = []
    for autotune in (each for each in group if any(config.pruned_by for config in each.configs)):
        parts = []
        for pruner, dropped in grouped(autotune.configs, lambda config: config.pruned_by).items():
            if pruner and len(dropped) > _NAMED_CONFIGS:
                parts.append(f"{pruner} dropped {counted(len(dropped), 'config')}")
            elif pruner:
                parts.append(f"{pruner} dropped {' | '.join(configs.words(c, autotune.configs) for c in dropped)}")
        if configs.is_lone_survivor(autotune):
            parts.append(f"only {configs.words(configs.tried(autotune)[0], autotune.configs)} was left to choose")
        lines += [f"for {autotune.key}: " * bool(autotune.key) + "; ".join(parts)] if parts else []
    return first_few(lines)


def _add_cache_advice(view: JobView, finding: Finding, measured: list[Autotune]) -> None:
    """Say why the choices were not read from Triton's tuning cache, and what would let them be."""
    (key, rank), times = Counter((autotune.key, autotune.rank) for autotune in measured).most_common(1)[0]
    repeats = [autotune for autotune in measured if (autotune.key, autotune.rank) == (key, rank)]
    last = repeats[-1]
    if times > 1:
        finding.details.append(f"It was tuned {times:,} times{_for_key(last)}.")
    if last.cache_miss in _CACHE_MISSES and (times > 1 or last.cache_miss != "absent"):
        finding.details.append(_CACHE_MISSES[last.cache_miss])
    if last.cache_miss in _CACHE_ADVICE:
        finding.remedy, finding.advice = _CACHE_ADVICE[last.cache_miss]
        if last.cache_miss != "off":
            finding.name = "pre_hook" if last.cache_miss == "pre_hook" else "key"
            finding.advice += "" if last.cache_results else " Then set cache_results=True."
    elif last.cache_miss == "absent" and times > 1:
        chosen = [each.compile_id for each in map(configs.winner, repeats[-2:]) if each and each.compile_id]
        if len(folders := {inputs.cache_dir for inputs in view.reader.inputs(chosen).values()} - {None}) > 1:
            finding.details.append(f"The runs had different cache folders: {', '.join(sorted(map(str, folders)))}.")
            finding.name, finding.remedy = "TRITON_CACHE_DIR", "keep_cache"
            finding.advice = "Set TRITON_CACHE_DIR to one folder that outlives the run."
    if times > 1 and finding.remedy:
        finding.severity = "warning"


def add_time(view: JobView, finding: Finding, autotune: Autotune) -> None:
    """Add an autotuning's time to the finding, with that of its compiles before it began: Inductor compiles ahead."""
    compiles = view.by_autotune.get(autotune.id, [])
    ahead = [row for row in compiles if row.start_us < autotune.start_us and row.cache != "hit"]
    within = [row for row in compiles if 0 <= row.start_us - autotune.start_us < autotune.duration_ms * 1000]
    finding.seconds_lost = (finding.seconds_lost or 0) + autotune.duration_ms / 1000 + total_seconds(ahead)
    view.charge(finding, ahead + within)


def find_disagreeing_ranks(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel and key for which ranks chose different configs."""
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
            file=group[0].file,
            line=group[0].line,
            size=gap,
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
