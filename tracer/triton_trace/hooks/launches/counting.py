"""The wrapper that every launch goes through."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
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

_ABSENT = object()
# Written out for each number of arguments, since passing them on with `*` would double the wrapper's cost.
# a0 to a2 are the grid, and an empty one launches nothing.
_WRAPPER = """
def make(run, meter, visit, uncount):
    def launch({parameters}, /, *more):
        permitted = False
        try:
            if {last} is _ABSENT or more:
                return visit(run, *_given({all}), *more)
            if a0 and a1 and a2:
                for permitted in meter.permits:
                    return run({all})
            return visit(run, {all})
        except BaseException as error:
            if permitted:
                uncount(meter)
            hide_frames(error)
            raise
    return launch
"""


class Site(NamedTuple):
    """A launcher takes the grid's three sizes, the stream, perhaps more of its own, and the kernel's arguments."""

    meter: Meter
    names: Sequence[str]
    first_argument: int


def counting(launcher: Function, recorder: Recorder, site: Site) -> Function:
    # Calling the method saves what Python would spend on finding it, and that pays for part of this wrapper.
    run = launcher.__call__ if isinstance(type(launcher).__call__, FunctionType) else launcher  # type: ignore[operator]
    make = _maker(site.first_argument + len(site.names))
    visit = visiting(recorder, site) if site.meter.ref.id else _untraced
    return stand_in(make(run, site.meter, visit, recorder.uncount), launcher)


@functools.cache
def _maker(count: int) -> Callable[..., Function]:
    names = [f"a{index}" for index in range(count)]
    text = _WRAPPER.format(
        parameters=", ".join(f"{name}=_ABSENT" for name in names), all=", ".join(names), last=names[-1]
    )
    made: dict[str, Callable[..., Function]] = {}
    exec(compile(text, f"{__file__}:wrapper", "exec"), GLOBALS, made)
    return made["make"]


def _given(*values: object) -> list[object]:
    return [value for value in values if value is not _ABSENT]


def _untraced(run: Function, *args: Any) -> Any:
    return run(*args)


def visiting(recorder: Recorder, site: Site) -> Function:
    """Makes a launch that has no permit, or an empty grid. Only `run` can raise, and it is called once."""

    def launch(run: Function, *args: Any) -> Any:
        visit = recorder.before(site.meter, args)
        try:
            result = run(*args)
        except BaseException as error:
            recorder.abandon(visit)
            hide_frames(error)
            raise
        if not recorder.after(site, args, visit):
            site.meter.complete = False
        return result

    return launch


def stand_in(wrapper: Function, launcher: Function) -> Function:
    if hasattr(launcher, "__self__"):
        wrapper.__self__ = launcher.__self__  # type: ignore[attr-defined]  # Inductor finds its kernel there
    elif type(launcher).__dictoffset__:
        # Libraries that cache launchers read and set their attributes. The dict is made anew, since the one that
        # CPython improvises for `vars` would slow each of the launcher's own lookups: 2% of a launch in all.
        wrapper.__dict__ = launcher.__dict__ = dict(vars(launcher).items())
    _originals[wrapper] = launcher
    return wrapper


def original_of(launcher: Function) -> Function:
    return _originals.get(launcher, launcher) if isinstance(launcher, FunctionType) else launcher
