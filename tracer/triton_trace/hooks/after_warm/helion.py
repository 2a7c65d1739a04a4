"""Acts before Helion reads its choice from disk, and before its search, which takes any error for a bad config."""

from typing import Any

from triton_trace.hooks.after_warm import AfterWarm, Cause
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    def guard_search(original: Function) -> Function:
        def autotune(search: Any, *args: Any, **kwargs: Any) -> Any:
            # A function that `helion.autotuner.external` tunes has no name here.
            name = getattr(getattr(getattr(search, "kernel", None), "kernel", None), "name", "external")
            cause = Cause("Helion has no config for these arguments")
            tracer.shared(AfterWarm).check("autotuning", f"_helion_{name}", lambda: cause)
            with context.allowed():
                return original(search, *args, **kwargs)

        return autotune

    def guard(module: str, owner: str) -> None:
        tracer.patches.when_imported(
            f"helion.autotuner.{module}",
            lambda loaded: tracer.patches.wrap(getattr(loaded, owner), "autotune", guard_search),
        )

    guard("base_search", "BaseSearch")
    guard("base_cache", "AutotuneCacheBase")
