# mypy: ignore-errors
# Triton reads a kernel's annotations, and they would change how it specializes.
import triton
import triton.language as tl


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, mask=inside) + tl.load(y + at, mask=inside), mask=inside)


@triton.jit
def softmax(x, out, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(x + at)
    weights = tl.exp(row - tl.max(row, axis=0))
    tl.store(out + at, weights / tl.sum(weights, axis=0))


@triton.autotune(
    [triton.Config({"TILE": 64, "DEPTH": 32}), triton.Config({"TILE": 128, "DEPTH": 32}, num_warps=8)], key=["size"]
)
@triton.jit
def matmul(a, b, out, size, TILE: tl.constexpr, DEPTH: tl.constexpr):
    """Multiply square matrices whose size is a multiple of the tile's."""
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)[:, None]
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)[None, :]
    total = tl.zeros((TILE, TILE), dtype=tl.float32)
    for start in range(0, size, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows * size + inner[None, :])
        right = tl.load(b + inner[:, None] * size + columns)
        total = tl.dot(left, right, total)
    tl.store(out + rows * size + columns, total.to(tl.float16))


@triton.jit
def triton_trace_probe(out, NONCE: tl.constexpr):
    tl.store(out + tl.arange(0, 128), NONCE)
