"""Changes to other people's modules, each of which can be undone."""

from __future__ import annotations

import functools
import os
import types
from collections.abc import Callable
from typing import Any

from triton_trace.base import imports
from triton_trace.base.guard import call, hide_frames

_ABSENT = object()
Function = Callable[..., Any]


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

    def wrap(self, owner: Any, name: str, make_wrapper: Callable[[Function], Function]) -> None:
        """Replaces a function or a plain method by `make_wrapper(original)`."""
        original = getattr(owner, name)
        self.replace(owner, name, functools.wraps(original)(make_wrapper(original)))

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


def _diverted(*args: Any, _wrapper: Function, _hide_frames: Function, **kwargs: Any) -> Any:
    # This code runs with the globals of the diverted function, so all that it needs comes as defaults.
    try:
        return _wrapper(*args, **kwargs)
    except BaseException as error:
        _hide_frames(error)
        raise
