"""An autotuner's configs, in words and as Python."""

from typing import Any

from triton_trace_collector.model.launches import Autotune, AutotuneConfig

_DEFAULTS: dict[str, Any] = {"num_ctas": 1}


def tuned_names(autotune: Autotune) -> frozenset[str]:
    """The arguments and options that an autotuner's configs set."""
    return frozenset(name for tried in autotune.configs for name in _settings(tried))


def winner(autotune: Autotune) -> AutotuneConfig | None:
    for tried in autotune.configs:
        if tried.index == autotune.winner:
            return tried
    return None


def losers(autotunes: list[Autotune]) -> set[str]:
    """The compiles that were tried, and that no autotuning chose."""
    tried = {config.compile_id for autotune in autotunes for config in autotune.configs}
    chosen = {config.compile_id for config in map(winner, autotunes) if config}
    return {compile_id for compile_id in tried - chosen if compile_id}


def words(tried: AutotuneConfig) -> str:
    return ", ".join(f"{name}={value}" for name, value in _settings(tried).items() if _is_set(name, value))


def python(tried: AutotuneConfig) -> str:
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
