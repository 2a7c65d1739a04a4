"""Runs code once a module has been imported, without importing it: Triton and torch take seconds to load."""

from __future__ import annotations

import _thread
import sys

from triton_trace.guard import guarded, hide_frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Callback = Callable[[ModuleType], object]

_waiting: dict[str, list[Callback]] = {}


def when_imported(name: str, callback: Callback) -> Callable[[], None]:
    """Calls `callback(module)` now or after the module's import, guarded. Returns a function that cancels the wait."""
    module = sys.modules.get(name)
    if module is not None and not (name in _waiting and _is_loading(module)):
        _call(callback, module)
        return lambda: None
    _waiting.setdefault(name, []).append(callback)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)

    def cancel() -> None:
        if callback in _waiting.get(name, ()):
            _waiting[name].remove(callback)
        if not any(_waiting.values()):
            # A new list, since another thread's import may be walking the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not _FINDER]

    return cancel


def _is_loading(module: ModuleType) -> bool:
    return bool(getattr(getattr(module, "__spec__", None), "_initializing", False))


@guarded
def _call(callback: Callback, module: ModuleType) -> None:
    callback(module)


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec: Any = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:
            module.__loader__ = self._spec.loader = self._loader
        try:
            self._loader.exec_module(module)
        except BaseException as error:
            hide_frames(error)
            raise
        for callback in _waiting.pop(self._spec.name, ()):
            _call(callback, sys.modules.get(self._spec.name, module))


class _Finder:
    def __init__(self) -> None:
        # Other import hooks ask all finders again, this one included.
        self._asking: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        if not _waiting.get(name) or (key := (_thread.get_ident(), name)) in self._asking:
            return None
        self._asking.add(key)
        try:
            for finder in list(sys.meta_path):
                spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = _Loader(spec)  # type: ignore[assignment]
                    return spec
            return None
        finally:
            self._asking.discard(key)


_FINDER = _Finder()
