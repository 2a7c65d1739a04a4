"""Hides the differences between the launchers and drivers of Triton 3.4 to 3.9."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any

# After the grid's three sizes, the stream, the function, two kinds of metadata and two hooks.
FIRST_KERNEL_ARGUMENT = 9


class Slot:
    """Where a CompiledKernel keeps its launcher. `read` does what Triton does for `kernel.run`."""

    def __init__(self, name: str, read: Callable[[Any], Any], write: Callable[[Any, Any], None]) -> None:
        self.name, self.read, self.write = name, read, write


def launcher_slot(kernel_class: type) -> Slot:
    run = vars(kernel_class).get("run")
    if isinstance(run, property) and run.fget is not None:
        return Slot("_run", run.fget, lambda kernel, launcher: setattr(kernel, "_run", launcher))
    if "__getattribute__" in vars(kernel_class):  # 3.4 loads the kernel there, and sets a plain attribute
        return Slot(
            "run", lambda kernel: vars(kernel).get("run"), lambda kernel, launcher: vars(kernel).update(run=launcher)
        )
    raise AttributeError("CompiledKernel has no `run`")


def launches_nothing() -> bool:
    """Returns whether the driver is the no-GPU one or a mock, without starting it, which would run a C compiler."""
    config = vars(sys.modules["triton.runtime.driver"].driver)
    active = config.get("_active") or config.get("active")
    if type(active).__name__ == "LazyProxy":  # 3.4
        active = active._obj
    if active is None:
        return False
    is_real = isinstance(active, sys.modules["triton.backends.driver"].GPUDriver)
    return bool(getattr(active, "launches_nothing", not is_real))


def argument_names(kernel: Any) -> list[str]:
    """What a CompiledKernel's launcher takes, constexprs included. A kernel from an IR file has only positions."""
    function = getattr(kernel.src, "fn", None)
    return [f"arg{index}" for index in kernel.src.signature] if function is None else list(function.arg_names)


def integer_arguments(kernel: Any) -> list[tuple[int, ...]]:
    """Where a CompiledKernel takes integers at run time: a position in `argument_names`, then indices in tuples."""

    def find(kind: object, path: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
        if isinstance(kind, tuple):
            for index, element in enumerate(kind):
                yield from find(element, (*path, index))
        elif isinstance(kind, str) and kind[:1] in "iu" and kind[1:].isdigit():
            yield path

    types = kernel.src.signature
    keys = types if getattr(kernel.src, "fn", None) is None else argument_names(kernel)
    return list(find(tuple(map(types.get, keys)), ()))
