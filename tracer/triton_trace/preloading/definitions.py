"""Finds this process's kernels and autotuners by name, and imports the modules that define them."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import sources
from triton_trace.preloading.outcomes import LeftOutError

_MAIN_MODULES = ("__main__", "__mp_main__")


class Definitions:
    """The JITFunctions and Autotuners that are alive. A name only narrows the search: Triton's hash decides."""

    def __init__(self, wanted: Iterable[tuple[str, str]]) -> None:
        """`wanted` are pairs of a module and a function's qualified name, as they were in the recorded job."""
        wanted = list(dict.fromkeys(wanted))
        self._import_errors: dict[str, str] = {}
        modules = list(dict.fromkeys(module for module, _ in wanted))
        script = os.path.splitext(getattr(sys.modules["__main__"], "__file__", None) or "")[0]
        for module in modules:
            # A module that is now the main script must not run a second time.
            if module not in _MAIN_MODULES and not script.endswith(os.sep + module.replace(".", os.sep)):
                try:
                    importlib.import_module(module)
                except Exception as error:
                    self._import_errors[module] = f"{type(error).__name__}: {error}"
        self._by_name: dict[str, dict[int, Any]] = {}
        # The modules are searched too, since gc does not list what a server has frozen before its fork.
        self._add(_members_of([*modules, *_MAIN_MODULES]))
        self._add(gc.get_objects())

    def _add(self, values: Iterable[Any]) -> None:
        interface = sys.modules["triton.runtime.jit"].KernelInterface
        for value in values:
            layers = []
            while issubclass(type(value), interface) and "fn" in vars(value):  # autotune, heuristics, jit
                layers.append(value)
                value = value.fn
            # Inductor takes the Python function out of the kernels that it pickles.
            if layers and isinstance(layers[-1], compat.jit_function_class()) and value is not None:
                self._by_name.setdefault(value.__qualname__, {}).update({id(each): each for each in layers})

    def put_into_each(self, kind: type, module: str, name: str, put: Callable[[Any], None]) -> None:
        """Calls `put` with each kernel or autotuner of this name. If it fits none, raises the first one's error."""
        found = [each for each in self._by_name.get(name, {}).values() if isinstance(each, kind)]
        if not found:
            raise LeftOutError("not_found", self._why_not_found(module, name))
        errors = []
        for each in sorted(found, key=lambda each: _function_in(each).fn.__module__ != module):
            try:
                with _unhashed_on_error(_function_in(each)):
                    put(each)
            except LeftOutError as error:
                errors.append(error)
        if len(errors) == len(found):
            raise errors[0]

    def _why_not_found(self, module: str, name: str) -> str:
        if module in self._import_errors:
            return f"Importing its module {module} raised {self._import_errors[module]}"
        return f"{module}.{name} is not defined in this process. If it is defined later, call preload after that."


def _members_of(modules: Iterable[str]) -> Iterator[object]:
    for name in modules:
        for value in list(getattr(sys.modules.get(name), "__dict__", {}).values()):
            yield value
            if issubclass(type(value), type) and value.__module__ == name:
                yield from [each.__func__ if type(each) is staticmethod else each for each in vars(value).values()]


def _function_in(kernel: Any) -> Any:
    return kernel if isinstance(kernel, compat.jit_function_class()) else _function_in(kernel.fn)


@contextlib.contextmanager
def _unhashed_on_error(kernel: Any) -> Iterator[None]:
    """Forgets the hashes that the block computed, if it fails. A hash fixes globals that the job may yet set."""
    fresh = [each.jit for each in sources.functions_of(kernel) if each.jit.hash is None]
    try:
        yield
    except Exception:
        for function in fresh:
            function.hash, function.used_global_vals = None, {}
        raise
