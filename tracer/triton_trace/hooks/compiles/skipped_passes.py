"""Leaves passes out of the job's compiles. It is installed only under `bisect` and `recompile --skip-pass`."""

import os
import sys
import threading
from collections.abc import Mapping
from typing import Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of, facts
from triton_trace.passes import skipping
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import compiles as names
from triton_trace_proto.skipped_passes import PLAN_VARIABLE, VARIABLE, Selection, read_plan


class _Thread(threading.local):
    selection: Selection | None = None


def install(tracer: Tracer) -> None:
    compiles, thread = compiles_of(tracer), _Thread()
    default, plan = read_plan(os.environ[PLAN_VARIABLE])

    def choose_passes(original: Function) -> Function:
        def compile(src: Any, target: Any = None, options: Mapping[str, Any] | None = None, **_: Any) -> Any:
            # An async compile passes the variables of the cache key. Without them, Triton asks `keyed_variables`.
            key = _variant_key(src, target, options)
            value, outer = plan.get(key, default), thread.selection
            thread.selection = Selection(value) if value else None
            try:
                with compiles.with_attributes({names.VARIANT_KEY: key}):
                    return original(src, target, options)
            finally:
                thread.selection = outer

        return compile

    def selection() -> Selection | None:
        compile = compiles.current()
        return thread.selection if compile and compile.recorded else None

    def selection_in_stage() -> Selection | None:
        # The front end runs small pipelines of its own, which are not the compile's passes.
        compile = compiles.current()
        return selection() if compile and compile.stage not in (None, "source") else None

    def add_to_cache_key(original: Function) -> Function:
        def keyed_variables() -> Any:
            chosen = selection()
            return {**original(), VARIABLE: chosen.value} if chosen else original()

        return keyed_variables

    tracer.patches.wrap(compat.compiler_module(), "get_cache_invalidating_env_vars", add_to_cache_key)
    tracer.patches.divert(compat.compile_function(), choose_passes)
    skipping.install(sys.modules["triton._C.libtriton"], selection_in_stage, tracer.patches.replace)


def _variant_key(source: Any, target: Any, options: Mapping[str, Any] | None) -> str:
    """Return a key for a compile that is the same in each run. Triton's hash is not, as it holds the skipped passes."""
    if hasattr(source, "fn"):
        what = [source.fn.cache_key, facts.argument_attributes(source)[names.SIGNATURE], str(source.attrs)]
    else:
        what = [os.path.basename(str(source))]
    return ids.digest(facts.as_json([what, str(target), dict(options or {})]).encode(errors="replace"))[:16]
