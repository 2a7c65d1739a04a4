"""The fast path: a wrapper around a kernel's launcher that only counts, unless the recorder wants the launch."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from triton_trace.base.guard import hide_frames
from triton_trace.hooks.launches.stats import KernelStats
from triton_trace.recording.patches import Function

if TYPE_CHECKING:
    from triton_trace.hooks.launches.recorder import Recorder

GLOBALS = globals()
"""Only counting wrappers have these `__globals__`, which makes them cheap to recognize."""

_originals: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()

_ABSENT = object()
# Written out for each number of arguments, since passing them on with `*` would double the wrapper's cost.
# a0 to a2 are the grid, and an empty one launches nothing.
_WRAPPER = """
def make(run, stats, slow, uncount):
    def launch({parameters}, /, *more):
        permitted = False
        try:
            if {last} is _ABSENT or more:
                return slow(run, *_given({all}), *more)
            if a0 and a1 and a2:
                for permitted in stats.permits:
                    return run({all})
            return slow(run, {all})
        except BaseException as error:
            if permitted:
                uncount(stats)
            hide_frames(error)
            raise
    return launch
"""


class Signature(NamedTuple):
    """What a launcher takes: the grid's three sizes, the stream, and from `first_argument` on the kernel's `names`."""

    stats: KernelStats
    names: Sequence[str]
    first_argument: int


def counting(launcher: Function, recorder: Recorder, signature: Signature) -> Function:
    # Binding __call__ once saves a lookup in each launch, which pays for part of this wrapper.
    run = launcher.__call__ if isinstance(type(launcher).__call__, FunctionType) else launcher  # type: ignore[operator]
    make = _wrapper_factory(signature.first_argument + len(signature.names))
    slow = slow_path(recorder, signature) if signature.stats.ref.id else _untraced
    return disguise(make(run, signature.stats, slow, recorder.uncount), launcher)


@functools.cache
def _wrapper_factory(count: int) -> Callable[..., Function]:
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


def slow_path(recorder: Recorder, signature: Signature) -> Function:
    """Returns the handler for launches with no permit. It calls `run` exactly once, and only that can raise."""

    def launch(run: Function, *args: Any) -> Any:
        timed = recorder.before(signature.stats, args)
        try:
            result = run(*args)
        except BaseException as error:
            recorder.abandon(timed)
            hide_frames(error)
            raise
        if not recorder.after(signature, args, timed):
            signature.stats.complete = False
        return result

    return launch


def disguise(wrapper: Function, launcher: Function) -> Function:
    """Gives `wrapper` the attributes that other libraries expect on `launcher`."""
    if hasattr(launcher, "__self__"):
        wrapper.__self__ = launcher.__self__  # type: ignore[attr-defined]  # Inductor finds its kernel there
    elif type(launcher).__dictoffset__:
        # Libraries that cache launchers read and set their attributes. The dict is copied because the one
        # that CPython builds for `vars` slows the launcher's own attribute lookups, by 2% of a launch.
        wrapper.__dict__ = launcher.__dict__ = dict(vars(launcher).items())
    _originals[wrapper] = launcher
    return wrapper


def original_of(launcher: Function) -> Function:
    return _originals.get(launcher, launcher) if isinstance(launcher, FunctionType) else launcher
