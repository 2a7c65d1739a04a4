import triton
import triton.language as tl


@triton.jit
def add(x_ptr, y_ptr, out_ptr, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < n
    x = tl.load(x_ptr + offsets, mask=inside)
    y = tl.load(y_ptr + offsets, mask=inside)
    tl.store(out_ptr + offsets, x + y, mask=inside)


@triton.jit
def shifted_exp(values):
    return tl.exp(values - tl.max(values, axis=0))


@triton.jit
def softmax(x_ptr, out_ptr, columns, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * columns + lanes
    inside = lanes < columns
    weights = shifted_exp(tl.load(x_ptr + offsets, mask=inside, other=-float("inf")))
    tl.store(out_ptr + offsets, weights / tl.sum(weights, axis=0), mask=inside)


@triton.jit
def gemm(a_ptr, b_ptr, c_ptr, M, N, K, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr):
    rows = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    columns = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    depth = tl.arange(0, BLOCK_K)
    a_tile = a_ptr + rows * K + depth[None, :]
    b_tile = b_ptr + depth[:, None] * N + columns
    total = tl.zeros((BLOCK_M, BLOCK_N), dtype=tl.float32)
    for _ in range(tl.cdiv(K, BLOCK_K)):
        a = tl.load(a_tile, mask=rows < M, other=0.0)
        b = tl.load(b_tile, mask=columns < N, other=0.0)
        total += tl.dot(a, b)
        a_tile += BLOCK_K
        b_tile += BLOCK_K * N
    tl.store(c_ptr + rows * N + columns, total.to(tl.float16), mask=(rows < M) & (columns < N))


@triton.jit
def attention(q_ptr, k_ptr, v_ptr, out_ptr, length, scale, BLOCK: tl.constexpr, HEAD: tl.constexpr):
    tile = tl.arange(0, BLOCK)[:, None] * HEAD + tl.arange(0, HEAD)[None, :]
    own = tl.program_id(0) * BLOCK * HEAD + tile
    queries = tl.load(q_ptr + own)
    peak = tl.full((BLOCK,), -float("inf"), dtype=tl.float32)
    mass = tl.zeros((BLOCK,), dtype=tl.float32)
    mixed = tl.zeros((BLOCK, HEAD), dtype=tl.float32)
    for start in range(0, length, BLOCK):
        keys = tl.load(k_ptr + start * HEAD + tile)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        next_peak = tl.maximum(peak, tl.max(scores, axis=1))
        decay = tl.exp(peak - next_peak)
        weights = tl.exp(scores - next_peak[:, None])
        values = tl.load(v_ptr + start * HEAD + tile)
        mixed = mixed * decay[:, None] + tl.dot(weights.to(tl.float16), values)
        mass = mass * decay + tl.sum(weights, axis=1)
        peak = next_peak
    tl.store(out_ptr + own, (mixed / mass[:, None]).to(tl.float16))
