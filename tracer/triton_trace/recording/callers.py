"""Who asked for a compile: the line in the job's code, and the span that the application has open."""

import os
import re
import sys
from types import FrameType
from typing import NamedTuple

from triton_trace.base.guard import is_ours
from triton_trace.journal import Attributes
from triton_trace_proto.names import compiles as names

_MACHINERY = frozenset(
    {"triton", "torch", "jax", "jax_triton", "helion", "tritonparse", "triton_trace", *sys.stdlib_module_names}
)
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_TRACEPARENT = r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}"


class Caller(NamedTuple):
    attributes: Attributes
    links: list[tuple[str, str]]


class CallSite(NamedTuple):
    file: str
    line: int
    function: str


def caller() -> Caller:
    site = call_site()
    keys = (names.CALL_FILE, names.CALL_LINE, names.CALL_FUNCTION)
    return Caller(dict(zip(keys, site, strict=True)) if site else {}, _links())


def call_site() -> CallSite | None:
    """The innermost frame of this thread that is the job's own code."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and _is_machinery(frame):
        frame = frame.f_back
    return frame and CallSite(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _is_machinery(frame: FrameType) -> bool:
    file, package = frame.f_code.co_filename, str(frame.f_globals.get("__name__")).partition(".")[0]
    if package in sys.stdlib_module_names:  # unless the job has a module of the same name, such as `test`
        return file.startswith((_STANDARD_LIBRARY, "<frozen"))
    is_inductor_launcher = (file, frame.f_code.co_name) == ("<string>", "launcher")
    return package in _MACHINERY or is_ours(file) or is_inductor_launcher


def _links() -> list[tuple[str, str]]:
    links = []
    get_current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if get_current_span is not None and (context := get_current_span().get_span_context()).is_valid:
        links.append((f"{context.trace_id:032x}", f"{context.span_id:016x}"))
    if (parent := os.environ.get("TRACEPARENT")) and (match := re.match(_TRACEPARENT, parent.strip().lower())):
        links.append((match[1], match[2]))
    return list(dict.fromkeys(links))
