"""Writes a recorded autotuning into Triton's tuning cache."""

import json
import math
from typing import Any

from triton_trace_collector.actions.trust import TrustedRecord
from triton_trace_collector.actions.warm.cache_folder import CacheFolder, NotWarmedError
from triton_trace_collector.model.launches import AutotuneConfig
from triton_trace_proto import warmed_cache
from triton_trace_proto.names import common
from triton_trace_proto.names import launches as names
from triton_trace_proto.warmed_cache import ManifestChoice, SavedChoice, Uncacheable

_OF_A_CHOICE = (common.KERNEL_NAME, names.KEY, names.WINNER, *warmed_cache.CHOICE_ATTRIBUTES)
_OF_A_CONFIG = (names.CONFIG, names.CONFIG_TIME_MS, names.CONFIG_FAILURE, names.CONFIG_PRUNED_BY)
_UNCACHEABLE: dict[Uncacheable, str] = {
    "pre_hook": "A config has a pre_hook, which turns Triton's tuning cache off.",
    "empty_key": "Its key is empty, which turns Triton's tuning cache off.",
    "not_json": "Its key or a config has a value that Triton's tuning cache cannot hold, such as a dtype or a tuple.",
    "own_run": "It is a subclass whose own `run` does not read Triton's tuning cache.",
}


def read_choice(record: TrustedRecord) -> tuple[SavedChoice, list[AutotuneConfig]]:
    """Return an autotuning's choice and its configs in order. They are checked, since `preload` relies on them."""
    saved = record.attributes.json(names.CHOICE, SavedChoice)
    configs = sorted(
        (AutotuneConfig(**each.fields_of(AutotuneConfig)) for each in record.configs), key=lambda c: c.index
    )
    indices = [config.index for config in configs if config.config]
    if saved is None or indices != list(range(len(configs))) or record.attributes.count(names.WINNER) not in indices:
        raise NotWarmedError("missing", "The store lacks its choice or some of its configs.")
    return saved, configs


def for_manifest(record: TrustedRecord, winner_hash: str | None) -> ManifestChoice:
    """Return only what `preload` reads. A cache goes into images, so it must not hold a label or a request's id."""
    configs = sorted(record.configs, key=lambda each: each.count(names.CONFIG_INDEX) or 0)
    return ManifestChoice(
        attributes={name: record.attributes[name] for name in _OF_A_CHOICE if name in record.attributes},
        configs=[{name: each[name] for name in _OF_A_CONFIG if name in each} for each in configs],
        winner_hash=winner_hash,
    )


def write_choice(cache: CacheFolder, record: TrustedRecord) -> bool | None:
    """Write the file that makes Triton take the winner. Return False if it is there, None if none is needed."""
    known, (saved, configs) = record.attributes, read_choice(record)
    winner = configs[known[names.WINNER]]
    cause: Uncacheable | None = known.choice(names.UNCACHEABLE, Uncacheable)
    if cause or saved.fields is None:
        if not known.flag(names.CACHED) and not any(config.ran or config.failure for config in configs):
            return None  # pruning left one config, which Triton takes without measuring
        cause = cause or "not_json"
        raise NotWarmedError(cause, f"{_UNCACHEABLE[cause]} Call triton_trace.preload, which needs no such cache.")
    key = known.text(names.CACHE_KEY) or ""
    file = warmed_cache.choice_file(known.text(common.KERNEL_NAME) or "", no_gpu=bool(known.flag(names.NO_GPU)))
    if (present := _choice_in(cache.read(key, file))) is not None:
        if present != saved.fields:
            path = f"{cache.path}/{warmed_cache.entry_folder(key)}/{file}"
            raise NotWarmedError(
                "other_choice", f"The cache has another choice, which was kept. To replace it, delete {path}."
            )
        return False
    # Triton takes the first of the quickest, so the winner leads. A time that was not measured is NaN.
    timings = [(saved.fields, [_time(winner)])]
    timings += [
        ({**dict.fromkeys(saved.fields), **config.config}, [_time(config)])
        for config in configs
        if config is not winner and not config.pruned_by and not _time(config) < _time(winner)
    ]
    cache.write(key, file, json.dumps({"key": known.text(names.KEY), "configs_timings": timings}).encode())
    return True


def _time(config: AutotuneConfig) -> float:
    if config.time_ms is None:
        return math.inf if config.failure else math.nan
    return config.time_ms


def _choice_in(content: bytes | None) -> Any:
    """Return the config that Triton would take from a file of its tuning cache, or None if it could not read it."""
    try:
        return min(json.loads(content or b"")["configs_timings"], key=lambda pair: pair[1])[0]
    except (ValueError, LookupError, TypeError):
        return None
