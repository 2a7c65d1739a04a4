"""Offsets that overflow, from a job on the no-GPU driver to the report."""

import re
import sys

import pytest

from tests.support.jobs import wait_until

ROWS = """
import triton
import triton.language as tl

from tests.support import kernels
from tests.support.kernels import Tensor


@triton.jit
def row_of(logits, row, stride):
    return logits + row * stride


@triton.jit
def clear_rows(logits, one, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0) * one
    tl.store(row_of(logits, row, stride) + tl.arange(0, BLOCK), 0)


@triton.jit
def clear_rows_wide(logits, one, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64) * one
    tl.store(row_of(logits, row, stride) + tl.arange(0, BLOCK), 0)


for name in ("add", "softmax"):
    kernels.launch(name)
# The one launch that is too large is late, and only a little larger than those around it.
for rows in [*range(14_000, 16_745), 16_745, *[1024] * 100]:
    for kernel in (clear_rows, clear_rows_wide):
        kernel[(rows,)](Tensor(rows, 128_256), 1, 128_256, BLOCK=128)
"""


def overflows(job):
    return [finding for finding in job.json("report")["findings"] if finding["kind"] == "index_overflow"]


def run(job, script, target="cuda:90"):
    job.cli("run", "--target", target, "--", sys.executable, script)


@pytest.fixture(scope="module")
def rows(make_job):
    job = make_job()
    job.path = job.script(ROWS, "rows.py")
    run(job, job.path)
    return job


@pytest.mark.versions
def test_a_late_launch_that_overflows_is_an_error_with_its_line_program_and_cast(rows):
    [finding] = overflows(rows)
    assert finding["title"] == "clear_rows: a 32-bit offset overflows at rows.py:10, from program 16744"
    assert (finding["severity"], finding["remedy"], finding["count"]) == ("error", "cast_int64", 1)
    assert (finding["file"], finding["line"]) == (str(rows.path), 10)
    assert finding["details"][-3:] == [
        "called at rows.py:16",
        "With grid (16745,), stride=128256, this gives 2,147,518,464, which wraps to -2,147,448,832.",
        "The store at rows.py:16 then uses a wrong address: program 16744, lane 0.",
    ]
    assert finding["snippet"] == "return logits + tl.cast(row, tl.int64) * stride  # rows.py:10"
    assert not [note for note in rows.json("report")["notes"] if "overflow" in note]


def test_show_has_the_finding_and_the_launch(rows):
    shown = rows.json("show", "clear_rows")
    assert shown["findings"] == overflows(rows)
    assert shown["largest_launches"] == [{"grid": [16_745, 1, 1], "integers": {"stride": 128_256}}]
    assert "from program 16744" in rows.cli("show", "clear_rows").stdout
    assert rows.json("show", "clear_rows_wide")["findings"] == []


def test_a_report_says_how_many_compiles_it_left_out(rows, monkeypatch):
    monkeypatch.setattr("triton_trace_collector.analysis.report.overflows._MAX_VARIANTS", 2)
    with rows.traces() as traces:
        report = traces.report()
    assert [finding.kernel for finding in report.findings if finding.kind == "index_overflow"] == ["clear_rows"]
    assert any(re.match("2 launched compiles .* index overflow", note) for note in report.notes)


@pytest.mark.remedy("cast_int64")
def test_the_suggested_line_removes_the_finding(rows, job):
    [finding] = overflows(rows)
    run(job, job.script(ROWS.replace("return logits + row * stride", finding["snippet"])))
    assert len(job.compiles()) == 4
    assert overflows(job) == []


def test_a_job_that_is_killed_on_amd_has_the_finding(job):
    start = "from triton_trace import nogpu; nogpu.install('hip:gfx942')\n"
    end = "print(flush=True); input()"
    process = job.start(start + ROWS + end)
    process.stdout.readline()
    wait_until(lambda: any(b"[16745,1,1]" in content for content in job.files().values()), "a draft")
    process.kill()
    process.communicate()
    assert len(overflows(job)) == 1


LIGER = """
import torch
import liger_kernel.transformers.functional as liger


def empty(*shape):
    return torch.empty(*shape, dtype=torch.bfloat16, device="meta", requires_grad=True)


def step(outputs):
    torch.autograd.backward(outputs, [torch.empty_like(each) for each in outputs])


for tokens in (4096, 131_072):
    step([liger.liger_rms_norm(empty(8, tokens, 4096), empty(4096), 1e-6)])
    step([liger.liger_layer_norm(empty(8, tokens, 4096), empty(4096), empty(4096), 1e-6)])
    step([liger.liger_swiglu(empty(8, tokens, 14_336), empty(8, tokens, 14_336))])
    step([liger.liger_kl_div(empty(8 * tokens, 128_256), empty(8 * tokens, 128_256).detach())])
    angles = empty(1, tokens, 128).detach()
    step(liger.liger_rope(empty(8, 32, tokens, 128), empty(8, 8, tokens, 128), angles, angles))
"""


@pytest.mark.long
def test_ligers_kernels_are_right_at_billions_of_elements(job):
    run(job, job.script(LIGER))
    assert len({row.kernel for row in job.compiles() if row.launch_size}) == 9
    assert overflows(job) == []
    assert not [note for note in job.json("report")["notes"] if "overflow" in note]


INDUCTOR = """
import torch
from torch._inductor.codegen.simd import SIMDScheduling

x = torch.empty_strided((3000, 256), (2**20, 1), dtype=torch.int8, device="cuda")
torch.compile(lambda x: x + x[:, :1])(x)
SIMDScheduling.can_use_32bit_indexing = staticmethod(lambda *_: True)  # as when Inductor misjudges a size
torch.compile(lambda x: x * x[:, :1])(x)
"""


@pytest.mark.long
def test_inductors_kernel_overflows_only_with_32_bit_indices(job):
    job.variables["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    run(job, job.script(INDUCTOR))
    [finding] = overflows(job)
    assert "_mul_" in finding["kernel"]
    assert any("_add_" in row.kernel and row.launch_size for row in job.compiles())
    assert "1048576*x1" in finding["details"][0]
