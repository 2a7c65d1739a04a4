"""Finds the line of the user's source that the interpreter is running."""

import linecache
import sys
import traceback

from triton_trace.recording.callers import CallSite

_MACHINERY = ("triton.", "triton_trace.", "numpy.")
_LONGEST_TEXT = 200


def describe(place: CallSite) -> dict[str, object]:
    return {**place._asdict(), "text": linecache.getline(place.file, place.line).strip()[:_LONGEST_TEXT]}


def is_machinery(module_globals: dict[str, object]) -> bool:
    """Returns whether a module belongs to Triton, NumPy or the tracer, and so is not the user's."""
    return str(module_globals.get("__name__")).startswith(_MACHINERY)


def current() -> CallSite:
    frame = sys._getframe(1)
    while frame.f_back is not None and is_machinery(frame.f_globals):
        frame = frame.f_back
    return CallSite(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def of_error(error: BaseException) -> CallSite | None:
    """Returns the innermost line of the user's code in the traceback of an error's innermost cause."""
    found = None
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        for frame, line in traceback.walk_tb(cause.__traceback__):
            if not is_machinery(frame.f_globals):
                found = CallSite(frame.f_code.co_filename, line, frame.f_code.co_name)
        cause = cause.__cause__
    return found
