"""Who asked for a compile: the line in the job's code, its labels, and the span that the application has open."""

import functools
import os
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Literal, NamedTuple

from triton_trace.base.guard import is_ours, warn
from triton_trace.journal import Attributes
from triton_trace.recording import context
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import context as context_names

_MACHINERY = frozenset({"triton", "torch", "jax", "jax_triton", "helion", "tritonparse", "triton_trace"})
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_INSTALLED_COMMANDS = os.path.join(sys.prefix, "bin", "")
_TRACEPARENT = r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}"


class Caller(NamedTuple):
    attributes: Attributes
    links: list[tuple[str, str]]


class CallSite(NamedTuple):
    file: str
    line: int
    function: str


# Machinery is Python, Triton, torch and the tracer, and is never worth showing. A library is an installed package.
_Owner = Literal["machinery", "library", "user"]


def caller() -> Caller:
    site = call_site()
    keys = (names.CALL_FILE, names.CALL_LINE, names.CALL_FUNCTION)
    attributes: Attributes = {**(dict(zip(keys, site, strict=True)) if site else {}), **label_attributes()}
    if request := _current_request():
        attributes[context_names.REQUEST_TRACE_ID], attributes[context_names.REQUEST_SPAN_ID] = request
    if context.is_warm:
        attributes[context_names.AFTER_WARM] = True
    return Caller(attributes, _links(request))


def label_attributes() -> dict[str, str]:
    """Returns the labels in force, within their limits, as attributes."""
    if not (pairs := list(context.labels().items())):
        return {}
    from triton_trace_proto import labels

    if len(pairs) > labels.MAX_LABELS:
        warn(f"only {labels.MAX_LABELS} labels are recorded at once, so {pairs[labels.MAX_LABELS][0]!r:.80} is not.")
    return {
        context_names.LABEL_PREFIX + labels.name_text(name): labels.value_text(value)
        for name, value in pairs[: labels.MAX_LABELS]
    }


def call_site() -> CallSite | None:
    """Return the innermost line of the user's own code, or else of an installed library, that led to this call."""
    top = sys._getframe(1)  # a frame that refers to itself would keep the job's frames and tensors until a collection
    frame = _innermost(top, "user") or _caller_of_backward(top) or _innermost(top, "library")
    return frame and CallSite(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def _caller_of_backward(top: FrameType) -> FrameType | None:
    """In one of autograd's GPU threads, return the user's frame that waits for it, if only one thread does."""
    *_, outermost = _stack(top)
    if outermost.f_globals.get("__name__") != "torch.autograd.function":
        return None
    waiting = [
        frame
        for thread_top in sys._current_frames().values()
        if any(each.f_code.co_name == "_engine_run_backward" for each in _stack(thread_top))
        and (frame := _innermost(thread_top, "user"))
    ]
    return waiting[0] if len(waiting) == 1 else None


def _innermost(top: FrameType, owner: _Owner) -> FrameType | None:
    for frame in _stack(top):
        if _owner(frame.f_code.co_filename, frame.f_code.co_name, str(frame.f_globals.get("__name__"))) == owner:
            return frame
    return None


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


@functools.lru_cache(maxsize=4096)
def _owner(file: str, function: str, module: str) -> _Owner:
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:
        if file.startswith((_STANDARD_LIBRARY, "<frozen")):  # or the job has a module of that name, such as `test`
            return "machinery"
    elif package in _MACHINERY or is_ours(file) or (file, function) == ("<string>", "launcher"):  # Inductor's
        return "machinery"
    is_generated = file.startswith("<") and module != "__main__"  # by FX or a decorator, not typed at a prompt
    is_installed = file.startswith(_INSTALLED_COMMANDS) or any(folder in file for folder in _INSTALLED)
    return "library" if is_generated or is_installed else "user"


def _current_request() -> tuple[str, str] | None:
    if "opentelemetry.trace" not in sys.modules:
        return None
    from triton_trace.recording import requests

    return requests.current()


def _links(request: tuple[str, str] | None) -> list[tuple[str, str]]:
    links = [request] if request else []
    if (parent := os.environ.get("TRACEPARENT")) and (match := re.match(_TRACEPARENT, parent.strip().lower())):
        links.append((match[1], match[2]))
    return list(dict.fromkeys(links))
