"""Looks up an autotuning's configs, and formats them for display and as Python."""

from collections.abc import Iterable, Sequence
from typing import Any

from triton_trace_collector.model.launches import Autotune, AutotuneConfig

_DEFAULTS: dict[str, Any] = {"num_ctas": 1}


def tuned_names(autotunes: Iterable[Autotune]) -> frozenset[str]:
    """Return the arguments and options that the configs of these autotunings set."""
    return frozenset(name for autotune in autotunes for config in autotune.configs for name in settings(config))


def winner(autotune: Autotune) -> AutotuneConfig | None:
    """Return the config that the autotuner chose."""
    return next((config for config in autotune.configs if config.index == autotune.winner), None)


def tried(autotune: Autotune) -> list[AutotuneConfig]:
    """Return the configs that were not pruned."""
    return [config for config in autotune.configs if not config.pruned_by]


def is_lone_survivor(autotune: Autotune) -> bool:
    """Return whether pruning left one config, so that there was nothing to compare."""
    return len(tried(autotune)) == 1 < len(autotune.configs)


def outcome(config: AutotuneConfig) -> str | None:
    """Return in one line why a config could not win: what pruned it, or how it failed."""
    return f"pruned by {config.pruned_by}" if config.pruned_by else config.failure and config.failure.partition("\n")[0]


def losing_compiles(autotunes: list[Autotune]) -> set[str]:
    """Return the ids of the compiles that were tried, and that no autotuning chose."""
    compiled = {config.compile_id for autotune in autotunes for config in autotune.configs}
    chosen = {config.compile_id for config in map(winner, autotunes) if config}
    return {compile_id for compile_id in compiled - chosen if compile_id}


def words(config: AutotuneConfig, among: Sequence[AutotuneConfig] = ()) -> str:
    """Format a config as `BLOCK=64, num_warps=4`, without the settings that all configs of `among` share."""
    shown = {name: value for name, value in settings(config).items() if _is_set(name, value)}
    differing = [name for name in shown if any(settings(other).get(name) != shown[name] for other in among)]
    return ", ".join(f"{name}={shown[name]}" for name in differing or shown)


def as_python(config: AutotuneConfig) -> str:
    """Format a config as a `triton.Config(...)` call to paste."""
    options = (
        f", {name}={value!r}"
        for name, value in config.config.items()
        if name != "kwargs" and name.isidentifier() and _is_set(name, value)
    )
    return f"triton.Config({_kwargs(config)!r}{''.join(options)})"


def _kwargs(config: AutotuneConfig) -> dict[str, Any]:
    kwargs = config.config.get("kwargs")
    return kwargs if isinstance(kwargs, dict) else {}


def settings(config: AutotuneConfig) -> dict[str, Any]:
    """Return the arguments and options that a config sets, by name."""
    return _kwargs(config) | {name: value for name, value in config.config.items() if name != "kwargs"}


def _is_set(name: str, value: Any) -> bool:
    """Return whether a setting has a value other than None and its default."""
    return value is not None and value != _DEFAULTS.get(name)
