"""Patches other packages' attributes, functions and environment variables, and undoes that on disable()."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable, Generator
from typing import Any

from triton_trace.base import imports
from triton_trace.base.guard import call, guarded, hide_frames, transparent

_ABSENT = object()
Function = Callable[..., Any]
Steps = Generator[None, None, None]


class Call:
    """The arguments of a watched call and, once it has ended, its result or error."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.result: Any = None
        self.error: BaseException | None = None

    def argument(self, position: int, name: str) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs[name]


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def replace(self, owner: Any, name: str, value: object) -> None:
        """Sets an attribute. Undoing leaves it alone if someone has replaced it since, perhaps wrapping ours."""
        before = vars(owner).get(name, _ABSENT)
        setattr(owner, name, value)

        def undo() -> None:
            if vars(owner).get(name) is not value:
                return
            if before is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

        self.on_undo(undo)

    def wrap(self, owner: Any, name: str, make_wrapper: Callable[[Function], Function], *, hot: bool = False) -> None:
        """Replaces a function or method by `make_wrapper(original)`, whose frames are hidden from tracebacks.

        `hot` saves the call that hides them, for a wrapper that runs at every launch and calls `hide_frames` itself.
        """
        original = getattr(owner, name)
        wrapper = functools.wraps(original)(make_wrapper(original) if hot else transparent(make_wrapper(original)))
        self.replace(owner, name, staticmethod(wrapper) if isinstance(vars(owner).get(name), staticmethod) else wrapper)

    def watch(self, owner: Any, name: str, watcher: Callable[[Call], Steps]) -> None:
        """Runs the generator `watcher`, guarded, around each call of a function. The call happens at its `yield`."""

        def watched(original: Function, /, *args: Any, **kwargs: Any) -> Any:
            call = Call(args, kwargs)
            steps = watcher(call)
            _advance(steps)
            try:
                call.result = original(*args, **kwargs)
            except BaseException as error:
                call.error = error
                raise
            finally:
                _advance(steps)
                steps.close()
                call.error = None  # or the frames of its traceback, with their tensors, would stay in a cycle
            return call.result

        self.wrap(owner, name, lambda original: functools.partial(watched, original))

    def divert(self, function: types.FunctionType, make_wrapper: Callable[[Function], Function]) -> None:
        """Wraps a function in place, for every module and object that already holds a reference to it."""
        code, keyword_defaults = function.__code__, function.__kwdefaults__
        original = types.FunctionType(code, function.__globals__, function.__name__, function.__defaults__)
        original.__kwdefaults__ = keyword_defaults
        function.__kwdefaults__ = {"_wrapper": make_wrapper(original), "_hide_frames": hide_frames}
        function.__code__ = _diverted.__code__
        self.replace(function, "__wrapped__", original)  # for inspect.signature and inspect.getsource

        def undo() -> None:
            if function.__code__ is _diverted.__code__:
                function.__code__, function.__kwdefaults__ = code, keyword_defaults

        self.on_undo(undo)

    def set_variable(self, name: str, value: str) -> None:
        before = os.environ.get(name)
        if before == value:
            return
        os.environ[name] = value

        def undo() -> None:
            if os.environ.get(name) == value:
                del os.environ[name]
                os.environ.update({} if before is None else {name: before})

        self.on_undo(undo)

    def when_imported(self, module: str, callback: Callable[[types.ModuleType], object]) -> None:
        self.on_undo(imports.when_imported(module, callback))

    def on_undo(self, callback: Callable[[], object]) -> None:
        self._undo.append(callback)

    def undo(self) -> None:
        while self._undo:
            call(self._undo.pop())


@guarded
def _advance(steps: Steps) -> None:
    next(steps, None)


def _diverted(*args: Any, _wrapper: Function, _hide_frames: Function, **kwargs: Any) -> Any:
    # This code runs with the globals of the diverted function, so all that it needs comes as defaults.
    try:
        return _wrapper(*args, **kwargs)
    except BaseException as error:
        _hide_frames(error)
        raise
