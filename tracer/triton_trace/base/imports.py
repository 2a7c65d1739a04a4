"""Runs code once a module has been imported, without importing it: Triton and torch take seconds to load."""

from __future__ import annotations

import _thread
import sys

from triton_trace.base.guard import call, transparent

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    Callback = Callable[[ModuleType], object]

_waiting: dict[str, list[Callback]] = {}
_executed: set[str] = set()  # modules whose code has run to its end, though importlib may still hold them as loading


def when_imported(name: str, callback: Callback) -> Callable[[], None]:
    """Calls `callback(module)` now or after the module's import, guarded. Returns a function that cancels the wait."""
    module = sys.modules.get(name)
    if module is not None and (name in _executed or not _watch_if_loading(module)):
        call(callback, module)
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


def reset_after_fork() -> None:
    """In a forked child, undoes the imports of our modules that other threads had begun, or it would wait for ever.

    The same goes for the standard library's modules that those threads were importing.
    """
    locks = sys.modules["_frozen_importlib"]._module_locks
    owners = {name: getattr(lock(), "owner", None) for name, lock in list(locks.items())}
    threads = {owner for name, owner in owners.items() if name.startswith("triton_trace")} - {None, _thread.get_ident()}
    for name, owner in owners.items():
        if owner in threads and (name.startswith("triton_trace") or name.partition(".")[0] in sys.stdlib_module_names):
            del locks[name]
            sys.modules.pop(name, None)


def _watch_if_loading(module: ModuleType) -> bool:
    """If `module` is still being imported, arranges for its callbacks to run at the end, and returns True."""
    spec = getattr(module, "__spec__", None)
    if spec is None or not getattr(spec, "_initializing", False):
        return False
    plain: Any = type(spec)

    def set_attribute(spec: ModuleSpec, name: str, value: object) -> None:
        plain.__setattr__(spec, name, value)
        if name == "_initializing" and not value:  # importlib's last step
            plain.__setattr__(spec, "__class__", plain)
            if spec.name in sys.modules:
                _run_callbacks(spec.name, module)

    if plain.__module__ != __name__:
        spec.__class__ = type(plain.__name__, (plain,), {"__setattr__": set_attribute, "__module__": __name__})
    return True


def _run_callbacks(name: str, module: ModuleType) -> None:
    _executed.add(name)
    for callback in _waiting.pop(name, ()):
        call(callback, sys.modules.get(name, module))


class _Loader:
    """Wraps a module's loader, to run the callbacks after the module's code."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec: Any = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    @transparent
    def exec_module(self, module: ModuleType) -> None:
        if self._spec.loader is self:
            module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        _run_callbacks(self._spec.name, module)


class _Finder:
    """An import finder that gives the awaited modules a _Loader."""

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
