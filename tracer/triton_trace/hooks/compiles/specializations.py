"""Records under which key a launch keeps its kernel in memory, and what it compiled, for `preload`."""

import itertools
import sys
import traceback
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compiles.facts import as_json
from triton_trace.hooks.encoded_values import UnsupportedValueError, encode
from triton_trace.journal import Attributes
from triton_trace_proto import ids
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import rebuilding

_MAX_FRAMES = 24  # from here to JITFunction.run, through our wrappers and those of other tools
_MAX_CHARACTERS = 32_000


@guarded
def launch_attributes(source: Any = None) -> Attributes:
    """Describes the launch on this thread that is asking for a compile, if there is one. It must be that of `source`.

    Triton passes neither the key nor the launch's own options on, so they are read from the frames of its JIT.
    """
    jit = vars(sys.modules["triton.runtime.jit"])
    compiling = None
    for frame, _ in itertools.islice(traceback.walk_stack(sys._getframe(1)), _MAX_FRAMES):
        if frame.f_globals is jit and frame.f_code.co_name in ("_do_compile", "run"):
            local = frame.f_locals
            compiling = compiling or local
            if frame.f_code.co_name == "run":
                asked = compiling.get("src")
                if asked is None or (source is not None and asked is not source):
                    return {}
                given = {name: value for name, value in local["kwargs"].items() if name in vars(compiling["options"])}
                return _attributes(asked, compiling["key"], given)
    return {}


def _attributes(source: Any, key: str, options: dict[str, Any]) -> Attributes:
    python = source.fn.fn
    try:
        compiled = encode((source.signature, source.constants, source.attrs, options))
    except (UnsupportedValueError, RecursionError):
        compiled = None
    text = as_json([python.__module__, python.__qualname__, key, compiled])
    if compiled is None or len(text) > _MAX_CHARACTERS:
        return {rebuilding.GIVEN: as_json({"options": list(options), "specialized": list(source.attrs)})}
    return specialization_attributes(text)


def direct_call_attributes(options: object) -> Attributes:
    """Names the options that a caller of triton.compile gave, unless Triton had filled in its defaults before."""
    given = {} if options is None else options
    if type(given) is not dict or "backend_name" in given:
        return {}
    return {rebuilding.GIVEN: as_json({"options": list(given)})}


def specialization_attributes(text: str) -> Attributes:
    return {names.SPECIALIZATION: text, names.SPECIALIZATION_ID: ids.digest(text.encode(errors="replace"))[:12]}
