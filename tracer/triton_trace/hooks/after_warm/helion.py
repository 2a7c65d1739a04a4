"""Acts before Helion's search, which would take a refused compile for a bad config."""

from typing import Any

from triton_trace.hooks.after_warm import AfterWarm, Cause
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    def guard_search(original: Function) -> Function:
        def autotune(search: Any, *args: Any, **kwargs: Any) -> Any:
            name = getattr(getattr(search.kernel, "kernel", None), "name", None)
            cause = Cause("Helion has no config for these arguments")
            tracer.shared(AfterWarm).check("autotuning", f"_helion_{name}", lambda: cause)
            with context.allowed():
                return original(search, *args, **kwargs)

        return autotune

    tracer.patches.when_imported(
        "helion.autotuner.base_search", lambda module: tracer.patches.wrap(module.BaseSearch, "autotune", guard_search)
    )
