"""A job whose kernels use all that `recompile` must rebuild, and a way to compare two jobs' code."""

HELPERS = """
import collections
import dataclasses
import enum

import triton
import triton.language as tl

SCALE = tl.constexpr(3.0)
Pair = collections.namedtuple("Pair", "data step")


class Mode(enum.Enum):
    ADD = "add"
    SUBTRACT = "subtract"


@dataclasses.dataclass(frozen=True)
class Shape:
    block: int
    kind: tl.dtype


class Computed:
    @property
    def block(self):
        return 32


ADD = tl.constexpr(Mode.ADD)


@triton.jit
def squash(x):
    return tl.exp(x) * SCALE


def adder(amount):
    AMOUNT = tl.constexpr(amount)

    @triton.jit(noinline=True)
    def add(x):
        return x + AMOUNT

    return add
"""
PROGRAM = """
import sys

import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.tools.tensor_descriptor import TensorDescriptor

import helpers
from helpers import ADD
from tests.support.kernels import Tensor
from triton_trace import nogpu

SCALE = tl.constexpr(5.0)


@triton.jit
def squash(x):
    return helpers.squash(x) * SCALE


@triton.jit
def mixed(small, large, pair, n, one, MODE: tl.constexpr, SHAPE: tl.constexpr, FIRST: tl.constexpr):
    lanes = tl.arange(0, SHAPE.block)
    values = squash(tl.load(small + lanes * pair.step, mask=lanes < n)) + tl.load(large + lanes * one)
    if MODE == ADD:
        values += FIRST(n)
    tl.store(pair.data + lanes, values.to(SHAPE.kind).to(tl.float32))


@triton.jit(do_not_specialize=["unspecialized"])
def staged(data, unspecialized, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK >= 32, "BLOCK is too small")
    for start in range(0, n, BLOCK):
        lanes = start + tl.arange(0, BLOCK)
        tl.store(data + lanes, tl.load(unspecialized + lanes) * 2.0 + 1.0)


@triton.jit
def described(descriptor):
    descriptor.store([0, 0], descriptor.load([0, 0]) + 1)


@gluon.jit
def laid_out(data, LAYOUT: gl.constexpr):
    places = data + gl.arange(0, 256, layout=LAYOUT)
    gl.store(places, gl.load(places) + 1)


@triton.jit
def opaque(data, SHAPE: tl.constexpr):
    tl.store(data + tl.arange(0, SHAPE.block), 1.0)


class Tile(Tensor):
    def __init__(self):
        super().__init__(64, 64, dtype=tl.float32)


target = nogpu.install(sys.argv[1]).target
small, large = Tensor(1024), Tensor(2**30)
shape = helpers.Shape(64, tl.bfloat16)
mixed[(1,)](small, large, helpers.Pair(Tensor(64, offset=4), 2), 64, 1, helpers.Mode.ADD, shape, helpers.adder(2))
staged[(1,)](small, small, 1024, 128, num_warps=2)
if "all" in sys.argv:
    staged[(1,)](small, small, 1024, 64, num_stages=3, enable_fp_fusion=False)
    opaque[(1,)](small, helpers.Computed())
    described[(1,)](TensorDescriptor(Tile(), [64, 64], [64, 1], [16, 16]))
    if target.backend == "cuda":
        laid_out[(1,)](small, gl.BlockedLayout([1], [32], [4], [0]))
"""
