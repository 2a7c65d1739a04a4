"""Kernels that can be launched in a fast and in a slow way. A comment marks each line that a finding should name."""

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

from tests.support.kernels.tensors import Tensor

HALF, FLOAT, INDEX = Tensor(dtype="float16"), Tensor(), Tensor(dtype="int32")


def line_of(mark):
    with open(__file__) as file:
        (number,) = (number for number, text in enumerate(file, 1) if text.endswith(f"# {mark}\n"))
    return number


@triton.jit
def fetch(at):
    return tl.load(at)  # callee


@triton.jit
def put(at, mask):
    tl.store(at, 0.0, mask)


@triton.jit
def matmul(A, B, C, k, lda, FORM: tl.constexpr = "for", PRECISION: tl.constexpr = None, BM: tl.constexpr = 64):
    inner, columns, rows = tl.arange(0, 32), tl.arange(0, 32), tl.arange(0, BM)
    a, b = A + rows[:, None] * lda + inner[None, :], B + inner[:, None] * 32 + columns[None, :]
    total = tl.zeros((BM, 32), tl.float32)
    if FORM == "while":
        done = 0
        while done < k:  # while
            total = tl.dot(tl.load(a + done), tl.load(b + done * 32), total)
            done += 32
    elif FORM == "if":
        for start in range(0, 4096, 32):  # if
            if start < k:
                total = tl.dot(tl.load(a + start), tl.load(b + start * 32), total)
    elif FORM == "range":
        for start in tl.range(0, k, 32, num_stages=1):  # range
            total = tl.dot(tl.load(a + start), tl.load(b + start * 32), total)
    else:
        for start in range(0, k, 32):  # for
            left = fetch(a + start)  # caller
            if FORM == "barrier":
                tl.debug_barrier()
            total = tl.dot(left, fetch(b + start * 32), total, input_precision=PRECISION)  # dot
    tl.store(C + rows[:, None] * 32 + columns[None, :], total.to(C.dtype.element_ty))


@triton.jit
def copy(X, Starts, Out, n, step, FORM: tl.constexpr = "", PITCH: tl.constexpr = 1024, BLOCK: tl.constexpr = 1024):
    at = tl.arange(0, BLOCK)
    mask = at <= n - 1 if FORM == "inclusive" else at <= tl.program_id(0) if FORM == "causal" else at < n
    if FORM == "gather":
        X += tl.load(Starts + at)
    elif FORM == "loaded":
        X += tl.load(Starts + tl.program_id(0))
    elif FORM == "hinted":
        X += tl.multiple_of(tl.load(Starts + tl.program_id(0)), 16)
    elif FORM == "shifted":
        X += 1
    x = tl.load(X + tl.program_id(0) * PITCH + at * step, mask=mask)  # copy
    tl.store(Out + at, x, mask=mask)


@triton.jit
def copy_with_edge(X, Out, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if (tl.program_id(0) + 1) * 1024 <= n:
        tl.store(Out + at, tl.load(X + at))
    else:
        tl.store(Out + at, tl.load(X + at, mask=at < n), mask=at < n)


@triton.jit
def row_sum(X, Out, row_stride, column_stride):
    x = tl.load(X + tl.program_id(0) * row_stride + tl.arange(0, 1024) * column_stride)  # row
    tl.store(Out + tl.program_id(0), tl.sum(x))


@triton.jit
def head_copy(X, Out, H, D, FORM: tl.constexpr, WIDTH: tl.constexpr = 1024, MASKED: tl.constexpr = False):
    row, at = tl.program_id(0), tl.arange(0, 1024)
    if FORM == "product":
        start = row * (H * D)
    elif FORM == "chain":
        start = row * H * D
    elif FORM == "sum":
        start = row * (H + 1)
    elif FORM == "split":
        start = row * tl.cdiv(D, H)
    elif FORM == "grid":
        start = row * (D // tl.num_programs(0))
    elif FORM == "half":
        start = WIDTH // 2
    else:
        start = row * tl.multiple_of(H * D, 16)
    x = tl.load(X + start + at)  # head
    if FORM == "chain":
        tl.store(Out + tl.program_id(1) * H * D + at, x, at < D if MASKED else None)
    else:
        tl.store(Out + at, x)


@triton.jit
def annotated_sum(X, Out, step: int):
    tl.store(Out, tl.sum(tl.load(X + tl.arange(0, 1024) * step)))  # annotated


@triton.jit
def stored_step_sum(X, Steps, Out):
    tl.store(Out, tl.sum(tl.load(X + tl.arange(0, 1024) * tl.load(Steps))))


@triton.jit
def unrolled_sum(X, Out, pitch, n, STRIDE: tl.constexpr = 1):
    at, total = tl.arange(0, 1024), tl.zeros((1024,), tl.float16)
    for row in tl.static_range(3):
        total += tl.load(X + row * pitch + at * STRIDE, at < n // 2)  # unrolled
    tl.store(Out + at, total)


@triton.jit
def copy_tile(tiles, Out):
    tl.store(Out + tl.arange(0, 1024), tiles.load([0]))


@triton.jit
def accumulate(X, Y, Out, n, FORM: tl.constexpr):
    index = tl.arange(0, 64)
    at, total = index[:, None] * 64 + index[None, :], tl.zeros((64, 64), tl.float32)
    for step in range(n):
        x = tl.load(X + step * 4096 + at)  # first tile
        if FORM == "transposed":
            total = tl.trans(total) + x  # trans
        elif FORM == "two orders":
            total += x * tl.load(Y + step * 4096 + index[:, None] + index[None, :] * 64)  # second tile
        else:
            total += x * tl.load(Y + step * 4096 + at)
    tl.store(Out + at, total)


def multiply(tensor=HALF, lda=1024, unspecialized=(), **options):
    return triton.jit(matmul.fn, do_not_specialize=unspecialized)[(1,)](tensor, tensor, tensor, 1024, lda, **options)


def move(x=HALF, n=1024, step=1, **options):
    return copy[(4,)](x, INDEX, HALF, n, step, **options)


def heads(form, H=16, D=1024, unspecialized=(), **options):
    return triton.jit(head_copy.fn, do_not_specialize=unspecialized)[(4,)](HALF, HALF, H, D, form, **options)


def tiles():
    import torch  # A descriptor reads the size of a real dtype.

    return TensorDescriptor.from_tensor(torch.zeros(1024, dtype=torch.float16), [1024])


def add_up(form):
    return accumulate[(1,)](HALF, HALF, HALF, 64, form)


LAUNCHES = {
    "matmul": multiply,
    "odd stride": lambda: multiply(lda=1025),
    "unspecialized": lambda: multiply(unspecialized=["lda"]),
    "while": lambda: multiply(FORM="while"),
    "while, one stage": lambda: multiply(FORM="while", num_stages=1),
    "one stage": lambda: multiply(num_stages=1),
    "three stages": lambda: multiply(num_stages=3),
    "range": lambda: multiply(FORM="range"),
    "short while": lambda: triton.jit(matmul.fn)[(1,)](HALF, HALF, HALF, tl.constexpr(64), 1024, "while"),
    "debug": lambda: multiply(debug=True),
    "if": lambda: multiply(FORM="if"),
    "barrier": lambda: multiply(FORM="barrier"),
    "ieee": lambda: multiply(FLOAT, PRECISION="ieee", BM=16),
    "tf32": lambda: multiply(FLOAT, PRECISION="tf32", BM=16),
    "tiny tile": lambda: multiply(BM=2),
    "copy": move,
    "odd bound": lambda: move(n=1000),
    "odd constexpr": lambda: move(PITCH=1025),
    "misaligned": lambda: move(Tensor(dtype="float16", offset=2)),
    "strided": lambda: move(step=2),
    "edge": lambda: copy_with_edge[(4,)](HALF, HALF, 4001),
    "rows": lambda: row_sum[(4,)](HALF, HALF, 1024, 1),
    "columns": lambda: row_sum[(4,)](HALF, HALF, 1, 1024),
    "annotated": lambda: annotated_sum[(1,)](HALF, HALF, 1),
    "annotated 2": lambda: annotated_sum[(1,)](HALF, HALF, 2),
    "hidden odd": lambda: triton.jit(row_sum.fn, do_not_specialize=["row_stride"])[(4,)](HALF, HALF, 1025, 1),
    "unrolled": lambda: unrolled_sum[(1,)](HALF, HALF, 1024, 2048),
    "unrolled odd": lambda: unrolled_sum[(1,)](HALF, HALF, 1032, 2048),
    "halved bound": lambda: unrolled_sum[(1,)](HALF, HALF, 1024, 2040),
    "constant stride": lambda: unrolled_sum[(1,)](HALF, HALF, 1024, 2048, STRIDE=48),
    "hidden 1": lambda: triton.jit(row_sum.fn, do_not_specialize=["column_stride"])[(4,)](HALF, HALF, 1024, 1),
    "heads": lambda: heads("product"),
    "odd product": lambda: heads("product", 12, 1001),
    "odd chain": lambda: heads("chain", 12, 1001),
    "odd factor": lambda: heads("chain", 12, 1001, MASKED=True),
    "hidden factor": lambda: heads("chain", 12, unspecialized=["D"]),
    "even product": lambda: heads("product", 12, 1004, WIDTH=0),
    "hinted product": lambda: heads("hinted", 12, 1004),
    "odd sum": lambda: heads("sum", 1024),
    "split": lambda: heads("split", 4, 4096),
    "grid split": lambda: heads("grid", 4, 4096),
    "odd half": lambda: heads("half", WIDTH=2050),
    "stored step": lambda: stored_step_sum[(1,)](HALF, INDEX, HALF),
    "descriptor": lambda: copy_tile[(1,)](tiles(), HALF),
    "small block": lambda: move(n=1001, BLOCK=64),
    **{
        form: lambda form=form: move(FORM=form)
        for form in ("inclusive", "causal", "gather", "loaded", "hinted", "shifted")
    },
    **{form: lambda form=form: add_up(form) for form in ("one order", "two orders", "transposed")},
}
