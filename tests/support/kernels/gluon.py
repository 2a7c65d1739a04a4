"""A Gluon kernel. Kept apart, since importing Gluon takes time."""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl


@gluon.jit
def double(x_ptr, out_ptr, BLOCK: gl.constexpr, WARP: gl.constexpr):
    layout: gl.constexpr = gl.BlockedLayout([1], [WARP], [4], [0])
    offsets = gl.arange(0, BLOCK, layout=layout)
    values = gl.load(x_ptr + offsets)
    gl.store(out_ptr + offsets, values + values)
