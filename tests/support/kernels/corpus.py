from typing import NamedTuple

import triton
from triton.compiler import ASTSource

from tests.support.kernels import sources
from tests.support.kernels.tensors import Tensor
from triton_trace.nogpu import parse_target

TARGETS = ("cuda:90", "cuda:100", "hip:gfx942")
_POINTER_TYPES = {"float32": "*fp32", "float16": "*fp16"}


class Case(NamedTuple):
    kernel: object
    grid: tuple
    args: tuple
    constants: dict


_FLOATS, _HALVES = Tensor(4096), Tensor(256, 256, dtype="float16")
_CASES = {
    "add": Case(sources.add, (16,), (_FLOATS, _FLOATS, _FLOATS, 4096), {"BLOCK": 256}),
    "softmax": Case(sources.softmax, (8,), (_FLOATS, _FLOATS, 512), {"BLOCK": 512}),
    "gemm": Case(sources.gemm, (4, 4), (*[_HALVES] * 3, 256, 256, 256), {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32}),
    "attention": Case(sources.attention, (4,), (*[_HALVES] * 4, 256, 0.125), {"BLOCK": 64, "HEAD": 32}),
}
NAMES = tuple(_CASES)


def case(name):
    return _CASES[name]


def launch(name, **meta):
    """Launches on the active driver, and returns the compiled kernel. `meta` holds constexprs and options."""
    kernel, grid, args, constants = case(name)
    return kernel[grid](*args, **{**constants, **meta})


def compile_ahead(name, target="cuda:90", **meta):
    """Calls triton.compile on an ASTSource. `meta` holds constexprs and options."""
    kernel, _, args, constants = case(name)
    constants = {key: meta.pop(key, value) for key, value in constants.items()}
    signature = dict(zip(kernel.arg_names, [*map(_type_of, args), *["constexpr"] * len(constants)], strict=True))
    aligned = {(index,): [["tt.divisibility", 16]] for index, arg in enumerate(args) if not isinstance(arg, float)}
    source = ASTSource(kernel, signature, constants, aligned)
    return triton.compile(source, target=parse_target(target).for_triton(), options=meta)


def _type_of(arg):
    if isinstance(arg, Tensor):
        return _POINTER_TYPES[arg.dtype]
    return "fp32" if isinstance(arg, float) else "i32"
