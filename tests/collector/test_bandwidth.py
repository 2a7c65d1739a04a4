"""Bandwidth is given only for launches that go through whole tensors. The TTIR is the real compiler's."""

import math
from types import SimpleNamespace

import pytest
import triton
import triton.language as tl

from tests.support.kernels import sources
from tests.support.overflow.examine import to_ttir
from triton_trace_collector.analysis.explain.bandwidth import bandwidth
from triton_trace_collector.analysis.explain.traffic import traffic
from triton_trace_collector.model.compiles import Argument, Stage
from triton_trace_collector.model.launches import Launch, LaunchArgument
from triton_trace_proto.code.mlir import Module

N, ROWS, COLUMNS = 1 << 26, 1 << 14, 3000
BYTES = 4 * ROWS * COLUMNS


@triton.jit
def normalize(X, W, Y, pitch, columns, BLOCK: tl.constexpr):
    row, total = X + tl.program_id(0) * pitch, 0.0
    for start in range(0, columns, BLOCK):
        i = start + tl.arange(0, BLOCK)
        total += tl.sum(tl.load(row + i, i < columns, 0.0))
    for start in range(0, columns, BLOCK):
        i = start + tl.arange(0, BLOCK)
        scaled = tl.load(row + i, i < columns) * tl.load(W + i, i < columns) / total
        tl.store(Y + tl.program_id(0) * columns + i, scaled, i < columns)


@triton.jit
def copy(X, Index, Y, HOW: tl.constexpr):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    if HOW == "gather":
        values = tl.load(X + tl.load(Index + i))
    elif HOW == "gather within a block":
        values = tl.load(X + tl.program_id(0) * 1024 + tl.load(Index + i))
    elif HOW == "again and again":
        values, left = tl.zeros([1024], tl.float32), tl.num_programs(0)
        while left > 1:
            values += tl.load(X + i, volatile=True)
            left //= 2
    elif HOW == "first half twice":
        values = tl.load(X + i // 2)
    elif HOW == "where the data says":
        values = tl.load(X + i, tl.load(Index + i) > 0)
    else:
        values = tl.load(X + i)
    tl.store(Y + i, values)


def tensor(*shape, strides=None):
    return {"shape": list(shape), "strides": strides or [math.prod(shape[at + 1 :]) for at in range(len(shape))]}


def launch(grid, time_us=None, reading="held", **arguments):
    described = [
        LaunchArgument(name=name, **value) if isinstance(value, dict) else LaunchArgument(name=name, value=value)
        for name, value in arguments.items()
    ]
    return Launch(start_us=0, grid=list(grid), arguments=described, gpu_time_us=time_us, reading=reading)


def moved(kernel, grid, types=(), **arguments):
    scalars = {name: value for name, value in arguments.items() if not isinstance(value, dict)}
    compiled = to_ttir(kernel, scalars | dict(types))
    return traffic(Module(compiled.text), compiled.names, launch(grid, **arguments))


def adding(n, size=N):
    return {"x_ptr": tensor(size), "y_ptr": tensor(size), "out_ptr": tensor(size), "n": n}


def test_a_kernel_that_goes_through_its_tensors_moves_their_bytes():
    assert moved(sources.add, [N // 1024], **adding(N), BLOCK=1024) == (8 * N, 4 * N)


@pytest.mark.parametrize(("programs", "n"), [(N // 2048, N), (N // 1024, N // 2), (N // 1024, N * 3 // 4), (1, 1024)])
def test_a_slice_of_a_tensor_says_nothing(programs, n):
    assert moved(sources.add, [programs], **adding(n), BLOCK=1024) is None


@pytest.mark.parametrize("pitch", [COLUMNS, 2 * COLUMNS])
def test_rows_that_are_read_twice_count_once_and_small_weights_not_at_all(pitch):
    x, y = tensor(ROWS, COLUMNS, strides=[pitch, 1]), tensor(ROWS, COLUMNS)
    found = moved(normalize, [ROWS], X=x, W=tensor(COLUMNS), Y=y, pitch=pitch, columns=COLUMNS, BLOCK=1024)
    assert found == (BYTES, BYTES)


def test_half_of_each_row_read_twice_is_not_the_whole_tensor():
    x, y = tensor(ROWS, 2 * COLUMNS), tensor(ROWS, COLUMNS)
    assert moved(normalize, [ROWS], X=x, W=tensor(COLUMNS), Y=y, pitch=2 * COLUMNS, columns=COLUMNS, BLOCK=1024) is None


@pytest.mark.parametrize(
    "how", ["plain", "gather", "gather within a block", "again and again", "first half twice", "where the data says"]
)
def test_only_a_plain_copy_has_known_traffic(how):
    found = moved(copy, [N // 1024], {"Index": "*i32"}, X=tensor(N), Index=tensor(N), Y=tensor(N), HOW=how)
    assert found == ((4 * N, 4 * N) if how == "plain" else None)


def test_a_matmul_reads_its_tensors_many_times():
    sizes = dict.fromkeys("MNK", 8192) | dict.fromkeys(("BLOCK_M", "BLOCK_N", "BLOCK_K"), 64)
    tensors = dict.fromkeys(("a_ptr", "b_ptr", "c_ptr"), tensor(8192, 8192))
    assert moved(sources.gemm, [128, 128], dict.fromkeys(tensors, "*fp16"), **tensors, **sizes) is None


def estimate(*launches, peak=3_000_000_000_000):
    text = to_ttir(sources.add, {"n": N, "BLOCK": 1024}).text.encode()
    arguments = [Argument(name=name, type="i32" if name == "n" else "*fp32") for name in adding(N)]
    detail = SimpleNamespace(
        first_launches=launches,
        stages=[Stage(name="ttir", duration_ms=None, ir="ttir")],
        inputs=SimpleNamespace(arguments=arguments),
        overridden=[],
        gpu_peak_bytes_per_second=peak,
        gpu_l2_bytes=50 << 20,
    )
    return bandwidth(SimpleNamespace(attachment={"ttir": text}.get), detail)


def timed(size, time_us, reading="held"):
    return launch([size // 1024], time_us, reading, **adding(size, size))


def test_a_launchs_bytes_go_with_its_own_time_when_sizes_vary():
    found = estimate(timed(1024, 2), timed(N, 900), timed(N, 400), timed(N, 400), timed(1024, 2))
    assert (found.estimate, found.launches, found.gpu_time_us) == (True, 3, 400)
    assert found.gb_per_second == pytest.approx(12 * N / 400e3)
    assert found.fraction == pytest.approx(found.gb_per_second / 3000)


def test_there_is_no_estimate_from_an_upper_bound_of_the_time_from_the_cache_or_without_the_peak():
    assert estimate(timed(N, 400, "busy")) is None
    assert estimate(timed(1 << 22, 30)) is None
    assert estimate(timed(N, 200)) is None
    assert estimate(timed(N, 400), peak=None) is None
