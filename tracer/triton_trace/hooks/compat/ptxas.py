"""Finds the ptxas that Triton uses for an architecture. From 3.6 there are two, and 3.9 moved the line between them."""

import functools
import sys
from types import FunctionType, SimpleNamespace
from typing import Any


def ptxas_for(arch: int) -> dict[str, str]:
    """Returns the `path` and `version` of that ptxas, and the `variable` that replaces it."""
    compiler = sys.modules["triton.backends.nvidia.compiler"]
    tool = _ask(compiler.get_ptxas, arch)
    return {"path": tool.path, "version": tool.version, "variable": _variable(compiler, arch)}


@functools.cache
def _variable(compiler: Any, arch: int) -> str:
    """Asks a copy of Triton's `get_ptxas` that sees the knobs' descriptors, which know their variables."""
    knobs = SimpleNamespace(nvidia=SimpleNamespace(**vars(type(compiler.knobs.nvidia))))
    return str(_ask(FunctionType(compiler.get_ptxas.__code__, {**vars(compiler), "knobs": knobs}), arch).key)


def _ask(get_ptxas: Any, arch: int) -> Any:
    return get_ptxas(arch) if get_ptxas.__code__.co_argcount else get_ptxas()
