"""Shared memory is charged to the lines that asked for it, and adds up."""

import pytest

pytestmark = pytest.mark.versions

PROGRAM = """
import triton, triton.language as tl
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install("cuda:90")

@triton.jit
def tile_at(pointer, rows, columns):
    tile = tl.load(pointer + rows[:, None] * 64 + columns[None, :])
    return tile

@triton.jit
def product(left_ptr, right_ptr, total, depth):
    at = tl.arange(0, 64)
    for k in range(0, depth, 64):
        left = tile_at(left_ptr + k * 64, at, at)
        right = tile_at(right_ptr + k * 64, at, at)
        total = tl.dot(left, right, total)
    return total

@triton.jit
def two_loops(a_ptr, b_ptr, out_ptr, depth):
    total = product(a_ptr, b_ptr, tl.zeros((64, 64), tl.float32), depth)
    total = product(b_ptr, a_ptr, total, depth)
    tl.store(out_ptr + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], total.to(tl.float16))

@triton.jit
def sum_volume(in_ptr, out_ptr):
    volume = tl.make_tensor_descriptor(in_ptr, [32, 64, 64], [4096, 64, 1], [16, 64, 64])
    at = tl.arange(0, 64)
    tl.store(out_ptr + at[:, None] * 64 + at[None, :], tl.sum(volume.load([0, 0, 0]), 0))

half = Tensor(dtype="float16")
two_loops[(1,)](half, half, half, 256, num_stages=3)
try:
    sum_volume[(1,)](Tensor(), Tensor(), num_warps=16, num_stages=4)
except triton.OutOfResources:
    pass
"""


@pytest.fixture(scope="module", params=["from TTGIR", "replayed"])
def memory(request, make_job):
    job = make_job(replay=request.param == "replayed")
    job.run(PROGRAM)
    job.flush()
    with job.traces() as traces:
        return {row.kernel: traces.shared_memory(row.id) for row in traces.compiles()}


def test_a_helpers_buffers_go_to_its_calls_and_a_second_loop_adds_nothing(memory):
    found = memory["two_loops"]
    assert [(each.bytes, each.copies, each.source.text[:5]) for each in found.buffers] == [
        (24576, 3, "left "),
        (24576, 3, "right"),
    ]
    assert found.total_bytes == 2 * 24576
    assert [each.source.text[:5] for each in found.reusing[:2]] == ["left ", "right"]


def test_a_tile_of_three_dimensions_is_one_buffer_and_not_pipeline_stages(memory):
    found = memory["sum_volume"]
    tile = found.buffers[0]
    assert (tile.bytes, tile.shape, tile.copies) == (262144, [16, 64, 64], 1)
    assert 0 <= found.total_bytes - sum(each.bytes or 0 for each in found.buffers) < 1024
    assert (found.remedy, "num_stages" in found.advice) == ("smaller_blocks", False)
