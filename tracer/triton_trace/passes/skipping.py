"""Leaves chosen passes out of Triton's pipelines, by not adding them. The job and replay share it."""

import functools
from collections.abc import Callable
from typing import Any

from triton_trace.passes import splitter, triton_versions
from triton_trace_proto.skipped_passes import Selection


def install(
    libtriton: Any, selection: Callable[[], Selection | None], replace: Callable[[Any, str, Any], object] = setattr
) -> None:
    """Patch Triton's functions that add a pass. Install this after the splitter, which then sees only kept passes."""

    def wrap_adder(add: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(add)
        def add_unless_skipped(manager: Any, *arguments: Any, **named: Any) -> Any:
            if (chosen := selection()) is not None:
                context = libtriton.ir.context()
                triton_versions.use_one_thread(context)
                scratch = libtriton.ir.pass_manager(context)  # Only a manager that holds the pass can tell its name.
                add(scratch, *arguments, **named)
                passes = splitter.parse_pipeline(scratch.get_pipeline_str())
                if passes and chosen.skips_next(splitter.step_name(passes)):
                    return None
            return add(manager, *arguments, **named)

        return add_unless_skipped

    for owner, name in list(splitter.pass_adders(libtriton)):
        replace(owner, name, wrap_adder(getattr(owner, name)))
