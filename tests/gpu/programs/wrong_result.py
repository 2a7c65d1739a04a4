"""A numerical check that fails: because of a fault put into the named pass, or else because of tf32."""

import sys

import torch
import triton
import triton.language as tl

from tests.support import faulty_pass


@triton.jit
def scale(X, Y, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + i, tl.load(X + i) * 3)


@triton.jit
def square(X, Y, SIDE: tl.constexpr):
    tile = tl.arange(0, SIDE)[:, None] * SIDE + tl.arange(0, SIDE)[None, :]
    tl.store(Y + tile, tl.dot(tl.load(X + tile), tl.load(X + tile)))


for name in sys.argv[1:]:
    faulty_pass.inject(name, lambda ptx: ptx.replace("mul.f32", "add.f32"))
x = torch.randn(32, 32, generator=torch.manual_seed(0))
y = torch.empty(32, 32, device="cuda")
scale[(4,)](x.cuda(), y, BLOCK=256)
torch.testing.assert_close(y.cpu(), x * 3)
square[(1,)](x.cuda(), y, SIDE=32)
torch.testing.assert_close(y.cpu(), x @ x, atol=0.1 if sys.argv[1:] else 1e-4, rtol=0)
