"""Looks up an autotuning's configs, and formats them for display and as Python."""

from collections.abc import Iterable
from typing import Any

from triton_trace_collector.model.launches import Autotune, AutotuneConfig

_DEFAULTS: dict[str, Any] = {"num_ctas": 1}


def tuned_names(autotunes: Iterable[Autotune]) -> frozenset[str]:
    """Return the arguments and options that the configs of these autotunings set."""
    return frozenset(name for autotune in autotunes for tried in autotune.configs for name in _settings(tried))


def winner(autotune: Autotune) -> AutotuneConfig | None:
    """Return the config that the autotuner chose."""
    return next((tried for tried in autotune.configs if tried.index == autotune.winner), None)


def losing_compiles(autotunes: list[Autotune]) -> set[str]:
    """Return the ids of the compiles that were tried, and that no autotuning chose."""
    tried = {config.compile_id for autotune in autotunes for config in autotune.configs}
    chosen = {config.compile_id for config in map(winner, autotunes) if config}
    return {compile_id for compile_id in tried - chosen if compile_id}


def words(tried: AutotuneConfig) -> str:
    """Format a config as `BLOCK=64, num_warps=4`."""
    return ", ".join(f"{name}={value}" for name, value in _settings(tried).items() if _is_set(name, value))


def as_python(tried: AutotuneConfig) -> str:
    """Format a config as a `triton.Config(...)` call to paste."""
    options = (
        f", {name}={value!r}"
        for name, value in tried.config.items()
        if name != "kwargs" and name.isidentifier() and _is_set(name, value)
    )
    return f"triton.Config({_kwargs(tried)!r}{''.join(options)})"


def _kwargs(tried: AutotuneConfig) -> dict[str, Any]:
    kwargs = tried.config.get("kwargs")
    return kwargs if isinstance(kwargs, dict) else {}


def _settings(tried: AutotuneConfig) -> dict[str, Any]:
    return _kwargs(tried) | {name: value for name, value in tried.config.items() if name != "kwargs"}


def _is_set(name: str, value: Any) -> bool:
    return value is not None and value != _DEFAULTS.get(name)
