"""The wrapper that every launch goes through."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from triton_trace.guard import hide_frames
from triton_trace.hooks.launches.meter import Meter
from triton_trace.hooks.patches import Function

if TYPE_CHECKING:
    from triton_trace.hooks.launches.recorder import Recorder

GLOBALS = globals()
"""The `__globals__` of a counting launcher, and of no other."""

_originals: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()


class Site(NamedTuple):
    """A launcher takes the grid's three sizes, the stream, perhaps more of its own, and the kernel's arguments."""

    meter: Meter
    names: Sequence[str]
    first_argument: int


def counting(launcher: Function, recorder: Recorder, site: Site) -> Function:
    meter = site.meter
    # Calling the method saves what Python would spend on finding it, and that pays for part of this wrapper.
    run = launcher.__call__ if isinstance(type(launcher).__call__, FunctionType) else launcher  # type: ignore[operator]

    def launch(*args: Any) -> Any:
        # Nothing here but `run` can raise, and each path calls it once. An empty grid launches nothing.
        if args[0] and args[1] and args[2] and next(meter.permits, False):
            try:
                return run(*args)
            except BaseException as error:
                recorder.uncount(meter)
                hide_frames(error)
                raise
        visit = recorder.before(meter, args)
        try:
            result = run(*args)
        except BaseException as error:
            recorder.abandon(visit)
            hide_frames(error)
            raise
        if not recorder.after(site, args, visit):
            meter.complete = False
        return result

    return stand_in(launch, launcher)


def stand_in(wrapper: Function, launcher: Function) -> Function:
    if hasattr(launcher, "__self__"):
        wrapper.__self__ = launcher.__self__  # type: ignore[attr-defined]  # Inductor finds its kernel there
    elif hasattr(launcher, "__dict__"):
        wrapper.__dict__ = launcher.__dict__  # libraries that cache launchers read and set their attributes
    _originals[wrapper] = launcher
    return wrapper


def original_of(launcher: Function) -> Function:
    return _originals.get(launcher, launcher) if isinstance(launcher, FunctionType) else launcher
