"""Records an autotuner's choice with its key in Triton's tuning cache, whether or not the job uses that cache."""

import hashlib
import math
import sys
from collections.abc import Sequence
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles.facts import as_json
from triton_trace.hooks.encoded_values import UnsupportedValueError, encode
from triton_trace.journal import Attributes
from triton_trace.passes import triton_versions
from triton_trace_proto.names import launches as names
from triton_trace_proto.warmed_cache import SavedChoice, Uncacheable


@guarded
def choice_attributes(tuner: Any, key: Any, configs: Sequence[Any], has_usual_run: bool) -> Attributes:
    """Describes the choice for `key`. `configs` are those that were left after pruning."""
    if jit_function_of(tuner) is None:  # it is interpreted, so there is no cache key and perhaps no driver
        return {}
    try:
        # This comes first, since the keys below hold each value's text, and a tensor's would wait for the GPU.
        encoded_key = encode(key)
        encode([vars(config)["kwargs"] for config in (*configs, *tuner.configs)])
    except (UnsupportedValueError, RecursionError):
        return {}
    chosen, python = tuner.cache[key], tuner.base_fn
    saved = SavedChoice(
        module=python.__module__,
        function=python.__qualname__,
        tuner=tuner_digest(tuner),
        key=encoded_key,
        index=next((index for index, config in enumerate(tuner.configs) if vars(config) == vars(chosen)), None),
        fields=vars(chosen) if _is_json_config(chosen) else None,
    )
    return {
        names.CHOICE: as_json(vars(saved)),
        names.CACHE_KEY: cache_key(tuner, key, configs),
        names.UNCACHEABLE: _uncacheable(key, configs) if has_usual_run else "own_run",
        names.NO_GPU: is_without_gpu() or None,
    }


def cache_key(tuner: Any, key: object, configs: Sequence[Any]) -> str:
    """Returns the key that `Autotuner.check_disk_cache` computes, which is the same from Triton 3.4 to 3.9."""
    target = sys.modules["triton.runtime"].driver.active.get_current_target()
    variables = sys.modules["triton._C.libtriton"].get_cache_invalidating_env_vars()
    parts = [
        triton_versions.triton_key(),
        compat.compiler_module().make_backend(target).hash(),
        jit_function_of(tuner).cache_key,
        str(sorted(variables.items())),
        str(key),
        *map(str, configs),
    ]
    return hashlib.sha256("-".join(parts).encode(errors="replace")).hexdigest()


def tuner_digest(tuner: Any) -> str:
    """Returns a digest that is equal for two autotuners that would choose among the same configs for the same key."""
    pruning = [_code_of(tuner.early_config_prune), _code_of(tuner.perf_model), tuner.configs_top_k]
    return cache_key(tuner, (list(tuner.keys), pruning), tuner.configs)


def jit_function_of(tuner: Any) -> Any:
    function = tuner.fn
    while function is not None and not isinstance(function, compat.jit_function_class()):
        function = getattr(function, "fn", None)
    return function


def is_without_gpu() -> bool:
    no_gpu = sys.modules.get("triton_trace.nogpu.driver")
    return bool(no_gpu and no_gpu.is_active())


def _code_of(function: Any) -> object:
    """Returns what a function does, without its place in a file."""
    code = getattr(getattr(function, "func", function), "__code__", None)
    return code and _described(code)


def _described(value: Any) -> object:
    if hasattr(value, "co_code"):
        return value.co_code, value.co_names, [_described(each) for each in value.co_consts]
    return sorted(map(repr, value)) if isinstance(value, frozenset) else value  # a set's order differs by process


def _uncacheable(key: Any, configs: Sequence[Any]) -> Uncacheable | None:
    if any(config.pre_hook for config in configs):
        return "pre_hook"
    if not key:
        return "empty_key"
    return None if _is_json_key(key) and all(map(_is_json_config, configs)) else "not_json"


def _is_json_key(value: Any) -> bool:
    return all(map(_is_json_key, value)) if isinstance(value, tuple) else _is_scalar(value)


def _is_json_config(config: Any) -> bool:
    """Returns whether Triton can read the config back. A tuple would come back as a list, which it cannot hash."""
    fields = dict(vars(config))
    values = [*fields.pop("kwargs").values(), *fields.values()]
    return type(config) is sys.modules["triton"].Config and all(map(_is_scalar, values))


def _is_scalar(value: Any) -> bool:
    return type(value) in (str, int, bool, type(None)) or (type(value) is float and math.isfinite(value))
