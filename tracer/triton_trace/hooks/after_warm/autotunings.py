"""Acts before `triton.autotune` benchmarks its configs or reads its choice from disk."""

import sys
from typing import Any

from triton_trace.base.errors import AfterWarmError
from triton_trace.base.guard import guarded
from triton_trace.hooks.after_warm import AfterWarm, Cause
from triton_trace.hooks.autotune import AutotuneHook
from triton_trace.hooks.autotune.open_tuning import OpenTuning, describe_key
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    hook = tracer.shared(AutotuneHook)

    def admit(tuner: Any) -> None:
        """Checks an autotuning once, so that one which began before the mark is finished."""
        tuning = guarded(hook.tuning)(tuner)
        if tuning is None or tuning.is_admitted:
            return
        try:
            tracer.shared(AfterWarm).check("autotuning", tuner.base_fn.__name__, lambda: _cause(tuning))
        except AfterWarmError:
            hook.discard(tuner)
            tuner.nargs = None  # as at the end of `run`, or it would keep the request's tensors
            raise
        tuning.is_admitted = True

    # This comes before the first benchmark, where a subclass may take any error for a bad config.
    def guard_pruning(original: Function) -> Function:
        def prune_configs(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            configs = original(tuner, *args, **kwargs)
            # One config is chosen without a benchmark, and `warmup` prunes but does not choose.
            if isinstance(configs, (list, tuple)) and len(configs) > 1 and hook.run_arguments(tuner) is not None:
                admit(tuner)
            return configs

        return prune_configs

    def guard_tuning(original: Function) -> Function:
        def tune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            admit(tuner)
            with context.allowed():
                return original(tuner, *args, **kwargs)

        return tune

    autotuner = sys.modules["triton.runtime.autotuner"].Autotuner
    tracer.patches.wrap(autotuner, "prune_configs", guard_pruning)
    tracer.patches.wrap(autotuner, "check_disk_cache", guard_tuning)
    tracer.patches.wrap(autotuner, "_bench", guard_tuning)


def _cause(tuning: OpenTuning) -> Cause:
    key, names = tuning.key, list(tuning.tuner.keys)
    if key is None:
        return Cause("its autotuner has no choice for these arguments")
    text = f"its tuning key ({describe_key(names, key)}) is new"
    known = [each for each in list(tuning.choices) if isinstance(each, tuple) and len(each) == len(key)]
    if not known:
        return Cause(text)
    nearest = min(reversed(known), key=lambda other: sum(map(_differs, other, key)))
    changed = [part for part in zip(tuning.key_parts, nearest, key, strict=True) if _differs(*part[1:])]
    changes = [
        f"{name} changed from {describe_key([], (old,))} to {describe_key([], (new,))}" for name, old, new in changed
    ]
    return Cause(f"{text}: {'; '.join(changes)}", changed[0][0]) if changed else Cause(text)


def _differs(old: object, new: object) -> bool:
    # A tensor in a key is compared by identity, and comparing its contents would wait for the GPU.
    return old is not new and (hasattr(type(new), "data_ptr") or hasattr(type(old), "data_ptr") or old != new)
