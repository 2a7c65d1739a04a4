"""Healthy kernels with their arguments, and the ways to spoil them.

A comment `way:cause` in a kernel names one spoiled variant of it, and marks a line that the spoiling affects.

| way | how it spoils |
|---|---|
| stride, mask | adds 1 to the argument |
| pointer | moves the tensor by one element |
| inner | doubles a stride of 1 |
| unspecialized | lists the argument in do_not_specialize |
| loop | `while` rewrites the loop, `num_stages` sets the option to 1, and `range` sets it on the loop |
| precision | replaces tf32 with ieee. It is left out on AMD, whose matrix cores take f32 |
"""

import inspect
import re
import runpy
from typing import NamedTuple

import triton

ELEMENT_BYTES = {"int8": 1, "float16": 2, "bfloat16": 2, "float32": 4}


class Case(NamedTuple):
    function: object  # before triton.jit
    dtype: str  # of each tensor that `arguments` does not name
    arguments: dict[str, int | str]  # an integer's value, or a tensor's dtype


def case(dtype="float16", **arguments):
    return lambda function: Case(function, dtype, arguments)


class Variant:
    """A kernel's source and arguments after one spoiling. The empty spoil leaves it healthy."""

    def __init__(self, case, spoil, **sizes):
        way, _, cause = spoil.partition(":")
        self.name = f"{case.function.__name__}__{spoil.replace(':', '_') or 'healthy'}"
        self.module = case.function.__module__
        self.healthy_source = inspect.getsource(case.function).replace(case.function.__name__ + "(", self.name + "(", 1)
        self.source = _spoiled(self.healthy_source, spoil)
        self.arguments = dict.fromkeys(inspect.signature(case.function).parameters, case.dtype) | case.arguments | sizes
        self.options = {"num_stages": 1} if spoil == "loop:num_stages" else {}
        self.unspecialized = {cause} if way == "unspecialized" else set()
        self.misaligned = {cause} if way == "pointer" else set()
        if way in ("stride", "mask", "inner"):
            self.arguments[cause] += 1

    def prepare(self, folder, tensor, grid):
        """Return a function that launches it. `tensor(name, dtype, offset)` makes a tensor, moved by some elements."""
        path = folder / f"{self.name}.py"
        path.write_text(f"from {self.module} import *\n{self.source}")
        kernel = triton.jit(runpy.run_path(str(path))[self.name].function, do_not_specialize=list(self.unspecialized))
        arguments = {
            name: tensor(name, value, int(name in self.misaligned)) if isinstance(value, str) else value
            for name, value in (self.arguments | self.options).items()
        }
        return lambda: kernel[grid](**arguments)


def _spoiled(source, spoil):
    loop = rf"( +)for (\w+) in range\((\w+), (.*), (\w+)\):(  #.*{spoil}.*\n)((?:\1 .*\n)+)"
    if spoil == "loop:while":
        return re.sub(loop, r"\1\2 = \3\n\1while \2 < \4:\6\7\1    \2 += \5\n", source)
    if spoil == "loop:range":
        return re.sub(loop, r"\1for \2 in tl.range(\3, \4, \5, num_stages=1):\6\7", source)
    return source.replace('"tf32"', '"ieee"') if spoil == "precision:ieee" else source
