"""Stands in for Triton's tuning cache, from which a real GPU must never read a choice that was not measured."""

import json
import os
from collections.abc import Callable, Sequence
from typing import Any

import triton


def check_disk_cache(tuner: Any, key: object, configs: Sequence[Any], benchmark: Callable[[], None]) -> bool:
    """Reads only what `triton-trace warm` wrote for a job without a GPU, and writes nothing."""
    from triton_trace.hooks.autotune import choices
    from triton_trace_proto import warmed_cache

    folder = warmed_cache.entry_folder(choices.cache_key(tuner, key, configs))
    name = warmed_cache.choice_file(tuner.base_fn.__name__, no_gpu=True)
    try:
        with open(os.path.join(triton.knobs.cache.dir, folder, name), "rb") as file:
            listed = json.load(file)["configs_timings"]
    except OSError:
        benchmark()
        return False
    tuner.configs_timings = {triton.Config(**fields): timing for fields, timing in listed}
    tuner.cache[key] = min(tuner.configs_timings, key=tuner.configs_timings.get)
    return True
