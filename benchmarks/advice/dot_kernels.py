"""Healthy kernels with dots. cases.py explains the comments, which say how each can be spoiled."""

import triton
import triton.language as tl

from benchmarks.advice.cases import case

TILES = {"BM": 64, "BN": 64, "BK": 32}


@triton.jit
def block(axis: tl.constexpr, SIZE: tl.constexpr):
    return tl.program_id(axis) * SIZE + tl.arange(0, SIZE)


@triton.jit
def load_tile(Base, rows, columns, pitch):
    return tl.load(Base + rows[:, None] * pitch + columns[None, :])  # callee


@triton.jit
def store_tile(Base, rows, columns, tile):
    tl.store(Base + rows[:, None] * 4096 + columns[None, :], tile.to(Base.dtype.element_ty))


@case(k=1024, lda=1024, ldb=1024, **TILES)
def matmul(A, B, C, k, lda, ldb, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns, inner = block(0, BM), block(1, BN), tl.arange(0, BK)
    a, b = A + rows[:, None] * lda + inner[None, :], B + inner[:, None] * ldb + columns[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):  # loop:while loop:num_stages
        left = tl.load(a + start)  # stride:lda
        right = tl.load(b + start * ldb)  # stride:ldb
        total = tl.dot(left, right, total)
    store_tile(C, rows, columns, total)


@case(m=1024, n=1024, k=1024, sam=1024, sak=1, sbk=1024, sbn=1, BM=128, BN=64, BK=32)
def wrapped_matmul(A, B, C, m, n, k, sam, sak, sbk, sbn, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns, inner = block(0, BM) % m, block(1, BN) % n, tl.arange(0, BK)
    a, b = A + (rows[:, None] * sam + inner[None, :] * sak), B + (inner[:, None] * sbk + columns[None, :] * sbn)
    total = tl.zeros((BM, BN), tl.float32)
    for step in range(0, tl.cdiv(k, BK), 1):  # loop:while
        left = tl.load(a, mask=inner[None, :] < k - step * BK, other=0.0)  # mask:k inner:sak
        right = tl.load(b, mask=inner[:, None] < k - step * BK, other=0.0)  # mask:n unspecialized:sbn
        total = tl.dot(left, right, total)
        a, b = a + BK * sak, b + BK * sbk
    store_tile(C, block(0, BM), block(1, BN), total)


@case("bfloat16", k=1024, ldx=1024, ldw=1024, **TILES)
def linear(X, W, Bias, Out, k, ldx, ldw, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns, total = block(0, BM), block(1, BN), tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):  # loop:num_stages
        inner = start + tl.arange(0, BK)
        x = load_tile(X, rows, inner, ldx)
        w = load_tile(W, columns, inner, ldw)  # stride:ldw
        total = tl.dot(x, w.T, total)
    store_tile(Out, rows, columns, tl.maximum(total + tl.load(Bias + columns)[None, :], 0))


@case("float32", k=1024, lda=1024, BM=32, BN=32, BK=32)
def single_precision(A, B, C, k, lda, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns, total = block(0, BM), block(1, BN), tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):  # loop:while
        inner = start + tl.arange(0, BK)
        a = tl.load(A + rows[:, None] * lda + inner[None, :])  # stride:lda
        total = tl.dot(a, load_tile(B, inner, columns, 1024), total, input_precision="tf32")  # precision:ieee
    store_tile(C, rows, columns, total)


@case(k=512, batch_pitch=1 << 18, **TILES)
def batched(A, B, C, k, batch_pitch, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    A += tl.program_id(2).to(tl.int64) * batch_pitch
    rows, columns, total = block(0, BM), block(1, BN), tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):  # loop:range
        inner = start + tl.arange(0, BK)
        a = tl.load(A + rows[:, None] * 512 + inner[None, :])  # stride:batch_pitch pointer:A
        total += tl.dot(a, load_tile(B, inner, columns, 512))
    store_tile(C, rows, columns, total)


@case(C="float32", part=1024, lda=4096, **TILES)
def split_k(A, B, C, part, lda, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns, total = block(0, BM), block(1, BN), tl.zeros((BM, BN), tl.float32)
    first = tl.program_id(2) * part
    for start in range(first, first + part, BK):  # loop:while
        inner = start + tl.arange(0, BK)
        a = tl.load(A + rows[:, None] * lda + inner[None, :])  # stride:part
        total = tl.dot(a, load_tile(B, inner, columns, 1024), total)
    tl.atomic_add(C + rows[:, None] * 1024 + columns[None, :], total, sem="relaxed")


@case(tiles=256, k=1024, ldc=1024, **TILES)
def persistent(A, B, C, tiles, k, ldc, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    for tile in range(tl.program_id(0), tiles, tl.num_programs(0)):
        rows, columns = tile // 16 * BM + tl.arange(0, BM), tile % 16 * BN + tl.arange(0, BN)
        total = tl.zeros((BM, BN), tl.float32)
        for start in range(0, k, BK):  # loop:while loop:num_stages
            inner = start + tl.arange(0, BK)
            total = tl.dot(load_tile(A, rows, inner, 1024), load_tile(B, inner, columns, 1024), total)
        tl.store(C + rows[:, None] * ldc + columns[None, :], total.to(tl.float16))  # stride:ldc


@case("int8", C="int32", k=2048, ldb=2048, BM=64, BN=64, BK=64)
def integers(A, B, C, k, ldb, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns, total = block(0, BM), block(1, BN), tl.zeros((BM, BN), tl.int32)
    for start in range(0, k, BK):  # loop:range
        inner = start + tl.arange(0, BK)
        b = tl.load(B + columns[None, :] * ldb + inner[:, None])  # stride:ldb
        total += tl.dot(load_tile(A, rows, inner, 2048), b)
    store_tile(C, rows, columns, total)


@case(W="int8", k=1024, n=1024, **TILES)
def weight_only(X, W, Scales, Out, k, n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns, total = block(0, BM), block(1, BN), tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):  # loop:num_stages
        inner = start + tl.arange(0, BK)
        w = tl.load(W + inner[:, None] * 1024 + columns[None, :], mask=columns[None, :] < n, other=0)  # mask:n
        total = tl.dot(load_tile(X, rows, inner, 1024), w.to(tl.float16), total)
    store_tile(Out, rows, columns, total * tl.load(Scales + columns)[None, :])


@case(Tokens="int32", Experts="int32", k=1024, token_pitch=1024, expert_pitch=1 << 20, **TILES)
def experts(
    X, W, Out, Tokens, Experts, k, token_pitch, expert_pitch, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr
):
    tokens, columns = tl.load(Tokens + block(0, BM)), block(1, BN)
    W += tl.load(Experts + tl.program_id(0)) * expert_pitch
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):  # loop:while
        inner = start + tl.arange(0, BK)
        x = tl.load(X + tokens[:, None] * token_pitch + inner[None, :])  # stride:token_pitch
        w = tl.load(W + inner[:, None] * 1024 + columns[None, :])  # stride:expert_pitch
        total = tl.dot(x, w, total)
    store_tile(Out, tokens, columns, total)


@case("bfloat16", k=1024, ldu=1024, **TILES)
def gated(X, G, U, Out, k, ldu, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, columns = block(0, BM), block(1, BN)
    gate, up = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):  # loop:num_stages
        inner = start + tl.arange(0, BK)
        x = load_tile(X, rows, inner, 1024)
        gate = tl.dot(x, load_tile(G, inner, columns, 1024), gate)
        up = tl.dot(x, load_tile(U, inner, columns, ldu), up)  # stride:ldu
    store_tile(Out, rows, columns, gate * tl.sigmoid(gate) * up)


@case(length=2048, ldk=64, ldv=64, BM=64, BN=64, D=64)
def attention(Q, K, V, Out, length, ldk, ldv, BM: tl.constexpr, BN: tl.constexpr, D: tl.constexpr):
    rows, d = block(0, BM), tl.arange(0, D)
    q = load_tile(Q, rows, d, D)
    top, weight, total = tl.full((BM,), -1e9, tl.float32), tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):  # loop:while loop:num_stages
        keys = start + tl.arange(0, BN)
        scores = tl.dot(q, tl.load(K + keys[None, :] * ldk + d[:, None]))  # stride:ldk
        new_top = tl.maximum(top, tl.max(scores, 1))
        p, fade = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        v = tl.load(V + keys[:, None] * ldv + d[None, :], mask=keys[:, None] < length, other=0)  # stride:ldv
        total, weight, top = tl.dot(p.to(tl.float16), v, total * fade[:, None]), weight * fade + tl.sum(p, 1), new_top
    store_tile(Out, rows, d, total / weight[:, None])


@case(Pages="int32", pages=64, page_pitch=4096, head=64, HEADS=16, PAGE=64, D=64)
def paged_scores(Q, K, Pages, Out, pages, page_pitch, head, HEADS: tl.constexpr, PAGE: tl.constexpr, D: tl.constexpr):
    d, top = tl.arange(0, D), tl.full((HEADS, PAGE), -1e9, tl.float32)
    q = load_tile(Q, block(0, HEADS), d, D)
    for page in range(0, pages, 1):  # loop:while
        at = K + tl.load(Pages + page) * page_pitch + tl.arange(0, PAGE)[:, None] * D + d[None, :]
        k = tl.load(at, mask=d[None, :] < head, other=0)  # stride:page_pitch mask:head
        top = tl.maximum(top, tl.dot(q, k.T))
    store_tile(Out, block(0, HEADS), tl.arange(0, PAGE), top)


@case("float32", length=2048, token_pitch=256, CHUNK=32, D=32)
def linear_attention_state(K, V, State, length, token_pitch, CHUNK: tl.constexpr, D: tl.constexpr):
    d, state = tl.arange(0, D), tl.zeros((D, D), tl.float32)
    for start in range(0, length, CHUNK):  # loop:range
        tokens = start + tl.arange(0, CHUNK)
        k = tl.load(K + tokens[None, :] * token_pitch + d[:, None])  # unspecialized:token_pitch
        state = tl.dot(k, load_tile(V, tokens, d, D), 0.9 * state, input_precision="tf32")  # precision:ieee
    store_tile(State, d, d, state)


@case("float32", pitch=32, POINTS=32, D=32)
def distances(X, Y, Out, pitch, POINTS: tl.constexpr, D: tl.constexpr):
    x = load_tile(X, block(0, POINTS), tl.arange(0, D), D)
    y = load_tile(Y, block(1, POINTS), tl.arange(0, D), pitch)  # stride:pitch
    products = tl.dot(x, y.T, input_precision="tf32")  # precision:ieee
    store_tile(Out, block(0, POINTS), block(1, POINTS), tl.sum(x * x, 1)[:, None] - 2 * products)


@case(taps=9, channels=64, pixel_pitch=64, **TILES)
def convolution(X, W, Out, taps, channels, pixel_pitch, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    pixels, filters, total = block(0, BM), block(1, BN), tl.zeros((BM, BN), tl.float32)
    for step in range(0, 2 * taps, 1):  # loop:num_stages
        inner = step % 2 * BK + tl.arange(0, BK)
        at = X + (pixels + step // 2)[:, None] * pixel_pitch + inner[None, :]
        x = tl.load(at, mask=inner[None, :] < channels, other=0)  # stride:pixel_pitch mask:channels
        total = tl.dot(x, load_tile(W, step * BK + tl.arange(0, BK), filters, 256), total)
    store_tile(Out, pixels, filters, total)


@case(k=1024, RANK=16, **TILES)
def low_rank(X, Down, Up, Out, k, RANK: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, ranks, small = block(0, BM), tl.arange(0, RANK), tl.zeros((BM, RANK), tl.float32)
    for start in range(0, k, BK):  # loop:while
        inner = start + tl.arange(0, BK)
        small = tl.dot(load_tile(X, rows, inner, 1024), load_tile(Down, inner, ranks, RANK), small)
    up = load_tile(Up, ranks, block(1, BN), 1024).to(tl.float32)
    store_tile(Out, rows, block(1, BN), tl.dot(small, up, input_precision="tf32"))  # precision:ieee
