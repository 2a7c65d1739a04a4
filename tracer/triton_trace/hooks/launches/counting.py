"""The fast path: a wrapper around a kernel's launcher that counts the launch and adds it to the history."""

from __future__ import annotations

import builtins
import functools
import weakref
from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

from triton_trace.base.guard import hide_frames
from triton_trace.recording.patches import Function

if TYPE_CHECKING:
    from triton_trace.hooks.launches.history import Entry
    from triton_trace.hooks.launches.recorder import Recorder
    from triton_trace.hooks.launches.stats import Signature

BUILTINS = dict(vars(builtins))
"""Only counting wrappers have these `__builtins__`, which makes them cheap to recognize."""

_originals: weakref.WeakKeyDictionary[Function, Function] = weakref.WeakKeyDictionary()

_ABSENT = object()
# Generated for each signature, since passing the arguments on with `*` would double the wrapper's cost. a0 to a2 are
# the grid, and a3 is the stream. Each wrapper keeps the sizes of its last launch in globals of its own: comparing
# with those calls no C function, and touches little memory. Inductor's launchers share these globals, hence the prefix.
_WRAPPER = """
def launch({all}, /, *more):
    global _traced_entry, _traced_permits, {last_sizes}
    permitted = False
    try:
        if {last_parameter} is _traced_absent or more:
            return _traced_slow(None, {all}, *more)
        try:
            if {same_sizes}:
                for permitted in _traced_permits:
                    _traced_remember(_traced_entry)
                    return _traced_run({all})
        except Exception:
            if permitted:  # otherwise a size could not be compared, and the launcher will probably refuse it too
                raise
        try:
            entry = (_traced_stats, {sizes})
            if (limit := _traced_stats.unranked_limit) and len(_traced_unranked) < limit and {needs_no_admitting}:
                _traced_unranked.append(entry)
            else:
                entry = _traced_lookup(entry) or _traced_admit(entry)
        except (TypeError, LookupError):
            entry = None
        if entry is not None:
            _, {last_sizes} = _traced_entry = entry
            _traced_permits = _traced_stats.permits
            for permitted in _traced_permits:
                _traced_remember(entry)
                return _traced_run({all})
        return _traced_slow(entry, {all})
    except BaseException as error:
        if permitted:
            _traced_failed(_traced_entry)
        _traced_hide_frames(error)
        raise
"""


def counting(
    launcher: Function, recorder: Recorder, signature: Signature, scope: dict[str, Any] | None = None
) -> Function:
    """Wraps `launcher`. With `scope`, the wrapper keeps its state there, for code that repeats its first test."""
    # Binding __call__ once saves a lookup in each launch, which pays for part of this wrapper.
    run = launcher.__call__ if isinstance(type(launcher).__call__, FunctionType) else launcher  # type: ignore[operator]
    stats, names, first, integers = signature
    stats.integer_names = [names[position] + _subscripts(indices) for position, *indices in integers]
    sizes = ("a3", "a0", "a1", "a2", *(f"a{first + position}{_subscripts(indices)}" for position, *indices in integers))
    state: dict[str, Any] = {"__builtins__": BUILTINS} if scope is None else scope
    state.update(
        _traced_absent=_ABSENT,
        _traced_permits=iter(()),
        _traced_entry=None,
        _traced_remember=recorder.history.remember,
        _traced_run=run,
        **dict.fromkeys(map(last_size, range(len(sizes)))),
        _traced_lookup=recorder.history.lookup,
        _traced_stats=stats,
        _traced_admit=recorder.history.admit,
        _traced_unranked=recorder.history.unranked,
        _traced_slow=_slow_path(run, recorder, signature),
        _traced_failed=recorder.failed,
        _traced_hide_frames=hide_frames,
    )
    count = first + len(names)
    code = _wrapper_code(count, sizes).replace()  # a copy, since Python specializes code for one set of globals
    wrapper = FunctionType(code, state, argdefs=(_ABSENT,) * count)
    return disguise(wrapper, launcher) if scope is None else wrapper


def last_size(index: int) -> str:
    """The global that has the last launch's stream (0), grid (1 to 3) or an integer argument (from 4)."""
    return f"_traced_size{index}"


def _subscripts(indices: Sequence[int]) -> str:
    return "".join(f"[{index}]" for index in indices)


@functools.lru_cache(maxsize=512)
def _wrapper_code(count: int, sizes: Sequence[str]) -> CodeType:
    arguments = ", ".join(f"a{index}" for index in range(count))
    text = _WRAPPER.format(
        all=arguments,
        last_parameter=f"a{count - 1}",
        sizes=", ".join(sizes),
        last_sizes=", ".join(map(last_size, range(len(sizes)))),
        same_sizes=" and ".join(f"{size} == {last_size(index)}" for index, size in enumerate(sizes)),
        # Plain integers, the stream of the last launch, and a grid that is not empty.
        needs_no_admitting="".join(f"type({size}) is " for size in sizes)
        + f"int and a3 == {last_size(0)} and a0 and a1 and a2",
    )
    made: dict[str, FunctionType] = {}
    exec(compile(text, f"{__file__}:wrapper", "exec"), {}, made)
    return made["launch"].__code__


def _slow_path(run: Function, recorder: Recorder, signature: Signature) -> Function:
    """Returns the handler for launches with no permit. It calls `run` exactly once, and only that can raise."""

    def launch(entry: Entry | None, *args: Any) -> Any:
        if args[-1] is _ABSENT:
            args = tuple(value for value in args if value is not _ABSENT)
        if not signature.stats.ref.id:  # not traced
            return run(*args)
        timed = recorder.before(entry, signature.stats, args)
        try:
            result = run(*args)
        except BaseException:
            recorder.abandon(signature.stats, entry, timed)
            raise
        if not recorder.after(signature, entry, args, timed):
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
