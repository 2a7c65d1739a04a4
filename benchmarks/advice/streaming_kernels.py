"""Healthy kernels without dots. cases.py explains the comments, which say how each can be spoiled."""

import triton.language as tl

from benchmarks.advice.cases import case


@case(n=1 << 20, BLOCK=1024)
def add(X, Y, Out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + at, mask=at < n)  # mask:n
    y = tl.load(Y + at, mask=at < n)  # mask:n pointer:Y
    tl.store(Out + at, x + y, mask=at < n)  # mask:n


@case("float32", n=1 << 20, step=1, BLOCK=1024)
def strided_scale(X, Out, n, step, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + at * step, mask=at < n)  # inner:step
    tl.store(Out + at, 2 * x, mask=at < n)


@case(n=4096, pitch=4096, BLOCK=4096)
def softmax(X, Out, n, pitch, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    x = tl.load(X + tl.program_id(0) * pitch + columns, mask=columns < n, other=-1e4)  # stride:pitch mask:n
    e = tl.exp(x.to(tl.float32) - tl.max(x))
    tl.store(Out + tl.program_id(0) * BLOCK + columns, e / tl.sum(e), mask=columns < n)  # mask:n


@case("bfloat16", n=8192, pitch=8192, BLOCK=1024)
def layer_norm(X, W, Out, n, pitch, BLOCK: tl.constexpr):
    X += tl.program_id(0) * pitch
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        total += tl.load(X + columns, mask=columns < n, other=0)  # stride:pitch
    mean = tl.sum(total) / n
    for start in range(0, n, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(X + columns, mask=columns < n)  # stride:pitch
        tl.store(Out + tl.program_id(0) * n + columns, (x - mean) * tl.load(W + columns), mask=columns < n)


@case("bfloat16", out_pitch=2048, WIDTH=2048)
def rms_norm(X, W, Out, out_pitch, WIDTH: tl.constexpr):
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, WIDTH)
    x = tl.load(X + row * WIDTH + columns).to(tl.float32)
    w = tl.load(W + columns)  # pointer:W
    tl.store(Out + row * out_pitch + columns, x * tl.rsqrt(tl.sum(x * x) / WIDTH) * w)  # stride:out_pitch


@case(rows=1024, columns=1024, in_pitch=1024, out_pitch=1024, TILE=64)
def transpose(X, Out, rows, columns, in_pitch, out_pitch, TILE: tl.constexpr):
    r, c = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.program_id(1) * TILE + tl.arange(0, TILE)
    x = tl.load(X + r[:, None] * in_pitch + c[None, :], mask=c[None, :] < columns)  # stride:in_pitch
    tl.store(Out + c[:, None] * out_pitch + r[None, :], x.T, mask=r[None, :] < rows)  # stride:out_pitch mask:rows


@case(Ids="int32", pitch=1024, WIDTH=1024)
def embedding(Ids, Table, Out, pitch, WIDTH: tl.constexpr):
    columns = tl.arange(0, WIDTH)
    row = tl.load(Table + tl.load(Ids + tl.program_id(0)) * pitch + columns)  # stride:pitch
    tl.store(Out + tl.program_id(0) * WIDTH + columns, row)


@case(Ids="int64", pitch=128, ROWS=32, WIDTH=128)
def gather_rows(Ids, Table, Out, pitch, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDTH)
    ids = tl.load(Ids + rows)
    x = tl.load(Table + ids[:, None] * pitch + columns[None, :])  # stride:pitch
    tl.store(Out + rows[:, None] * WIDTH + columns[None, :], x)


@case("float32", Ids="int32", n=1 << 20, BLOCK=1024)
def gather_elements(Ids, X, Out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + tl.load(Ids + at))
    tl.store(Out + at, x, mask=at < n)  # mask:n


@case("bfloat16", half=4096, BLOCK=1024)
def swiglu(X, Out, half, BLOCK: tl.constexpr):
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(X + columns).to(tl.float32)
    up = tl.load(X + half + columns)  # stride:half
    tl.store(Out + columns, gate * tl.sigmoid(gate) * up)


@case("bfloat16", token_pitch=4096, head_pitch=128, HEADS=32, HALF=64)
def rope(Q, Cos, token_pitch, head_pitch, HEADS: tl.constexpr, HALF: tl.constexpr):
    at = Q + tl.program_id(0) * token_pitch + tl.arange(0, HEADS)[:, None] * head_pitch + tl.arange(0, HALF)[None, :]
    cos = tl.load(Cos + tl.program_id(0) * HALF + tl.arange(0, HALF))[None, :]
    first, second = tl.load(at), tl.load(at + HALF)  # stride:head_pitch unspecialized:token_pitch
    tl.store(at, first * cos - second)
    tl.store(at + HALF, second * cos + first)


@case("float32", Labels="int64", classes=32000, pitch=32768, BLOCK=4096)
def cross_entropy(Logits, Labels, Loss, classes, pitch, BLOCK: tl.constexpr):
    row = Logits + tl.program_id(0).to(tl.int64) * pitch
    total = 0.0
    for start in range(0, classes, BLOCK):
        at = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.exp(tl.load(row + at, mask=at < classes, other=-1e9)))  # mask:classes
    tl.store(Loss + tl.program_id(0), tl.log(total) - tl.load(row + tl.load(Labels + tl.program_id(0))))


@case("float32", rows=4096, pitch=1024, ROWS=16, COLUMNS=128)
def column_sums(X, Out, rows, pitch, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    at = X + tl.arange(0, ROWS)[:, None] * pitch + columns[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(0, rows, ROWS):
        total += tl.load(at)  # stride:pitch
        at += ROWS * pitch
    tl.store(Out + columns, tl.sum(total, 0))


@case("float32", steps=512, step_pitch=4096, BLOCK=512)
def recurrence(X, Out, steps, step_pitch, BLOCK: tl.constexpr):
    columns = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at, state = X + columns, tl.zeros((BLOCK,), tl.float32)
    for _ in range(steps):
        state = 0.9 * state + tl.load(at)  # stride:step_pitch
        at += step_pitch
    tl.store(Out + columns, state)


@case("float32", n=1 << 20, BLOCK=2048)
def adam(P, G, M, V, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    live = n > at
    g = tl.load(G + at, mask=live)  # pointer:G unspecialized:n
    m = 0.9 * tl.load(M + at, mask=live) + 0.1 * g
    v = 0.99 * tl.load(V + at, mask=live) + 0.01 * g * g
    tl.store(P + at, tl.load(P + at, mask=live) - m * tl.rsqrt(v), mask=live)


@case(Out="int8", out_pitch=4096, WIDTH=4096)
def quantize(X, Out, Scales, out_pitch, WIDTH: tl.constexpr):
    x = tl.load(X + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    scale = tl.max(tl.abs(x)) / 127
    tl.store(Scales + tl.program_id(0), scale)
    tl.store(Out + tl.program_id(0) * out_pitch + tl.arange(0, WIDTH), (x / scale).to(tl.int8))  # stride:out_pitch


@case(Codes="int8", n=1 << 20, BLOCK=2048)
def dequantize(Codes, Scales, Out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    codes = tl.load(Codes + at, mask=at < n)  # mask:n
    tl.store(Out + at, codes * tl.load(Scales + at // 64), mask=at < n)  # mask:n


@case(n=1 << 20, first=4096, BLOCK=1024)
def dropout(X, Out, n, first, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(X + first + at, mask=at < n)  # stride:first
    tl.store(Out + at, tl.where(tl.rand(7, at) > 0.1, x, 0), mask=at < n)


@case(width=1024, BLOCK=1024)
def wrapped_bias(X, Bias, width, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    bias = tl.load(Bias + at % width)  # stride:width
    tl.store(X + at, tl.load(X + at) + bias)


@case(k=4096, pitch=4096, ROWS=8, BLOCK=512)
def matrix_vector(A, X, Out, k, pitch, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, total = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.zeros((ROWS, BLOCK), tl.float32)
    for step in range(tl.cdiv(k, BLOCK)):
        inner = tl.arange(0, BLOCK)[None, :]
        at = A + rows[:, None] * pitch + step * BLOCK + inner
        a = tl.load(at, mask=inner < k - step * BLOCK, other=0)  # stride:pitch mask:k
        total += a * tl.load(X + step * BLOCK + inner)
    tl.store(Out + rows, tl.sum(total, 1))


@case(plane=65536, line=256, channel=1)
def copy_3d(X, Out, plane, line, channel):
    a, b, c = tl.arange(0, 4)[:, None, None], tl.arange(0, 16)[None, :, None], tl.arange(0, 64)[None, None, :]
    x = tl.load(X + a * plane + b * line + c * channel)  # stride:plane inner:channel
    tl.store(Out + a * 1024 + b * 64 + c, x)


@case("float32", n=1 << 24, BLOCK=1024)
def grid_stride_relu(X, n, BLOCK: tl.constexpr):
    block = tl.program_id(0)
    while block * BLOCK < n:
        at = block * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(X + at, mask=at < n)  # mask:n
        tl.store(X + at, tl.maximum(x, 0), mask=at < n)  # mask:n
        block += tl.num_programs(0)


@case(Slots="int32", slot_pitch=1024, WIDTH=1024)
def write_cache(New, Cache, Slots, slot_pitch, WIDTH: tl.constexpr):
    slot = tl.load(Slots + tl.program_id(0))
    if slot < 0:
        return
    new = tl.load(New + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH))
    tl.store(Cache + slot * slot_pitch + tl.arange(0, WIDTH), new)  # stride:slot_pitch


@case("float32", PITCH=2048, LENGTH=2000, BLOCK=2048)
def running_sum(X, Out, PITCH: tl.constexpr, LENGTH: tl.constexpr, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    x = tl.load(X + tl.program_id(0) * PITCH + columns)  # stride:PITCH
    tl.store(Out + tl.program_id(0) * BLOCK + columns, tl.cumsum(x), mask=columns < LENGTH)  # mask:LENGTH


@case(left_pitch=1024, right_pitch=1024, WIDTH=1024)
def concatenate(Left, Right, Out, left_pitch, right_pitch, WIDTH: tl.constexpr):
    row, side = tl.program_id(0), tl.program_id(1)
    start = Left + row * left_pitch if side == 0 else Right + row * right_pitch
    x = tl.load(start + tl.arange(0, WIDTH))  # stride:right_pitch
    tl.store(Out + (2 * row + side) * WIDTH + tl.arange(0, WIDTH), x)


@case("float32", pitch=1024, begin=64, ROWS=8, COLUMNS=256)
def vertical_blur(X, Out, pitch, begin, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    total = tl.zeros((ROWS, COLUMNS), tl.float32)
    for tap in tl.static_range(3):
        total += tl.load(X + (rows + tap) * pitch + columns, mask=columns >= begin, other=0)  # stride:pitch mask:begin
    tl.store(Out + rows * COLUMNS + columns, total / 3)
