"""Healthy jobs have no error and no warning, with a cold cache and with a warm one."""

import sys

import pytest

PLAIN = """
import triton, triton.language as tl
from tests.support import kernels
from triton_trace import nogpu

nogpu.install("cuda:90")

def bench(launch, quantiles):
    launch()
    return [1.0] * len(quantiles)

@triton.jit
def scale(x_ptr, NEGATE: tl.constexpr):
    at = x_ptr + tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(at, tl.load(at) * (-2 if NEGATE else 2))

@triton.autotune([triton.Config({"BLOCK": size}) for size in (128, 256)], key=[], do_bench=bench)
@triton.jit
def copy(x_ptr, y_ptr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y_ptr + at, tl.load(x_ptr + at))

for dtype in ("float16", "bfloat16"):
    x, y = kernels.Tensor(dtype=dtype), kernels.Tensor(dtype=dtype, offset=4096)
    copy[(4,)](x, y)
    for negate in (False, True):
        scale[(8,)](y, negate)
kernels.launch("gemm")
"""
LIGER = """
import torch
from liger_kernel.ops.cross_entropy import LigerCrossEntropyFunction
from liger_kernel.ops.rms_norm import LigerRMSNormFunction
from liger_kernel.ops.rope import LigerRopeFunction
from liger_kernel.ops.swiglu import LigerSiLUMulFunction

def tensor(*shape):
    return torch.ones(shape, dtype=torch.bfloat16, device="cuda", requires_grad=True)

for length in (32, 25):  # the last batch is shorter
    hidden = LigerRMSNormFunction.apply(tensor(length, 2048), tensor(2048), 1e-5)
    gated = LigerSiLUMulFunction.apply(tensor(length, 5632), tensor(length, 5632))
    angles = tensor(1, length, 64).detach()
    query, key = LigerRopeFunction.apply(tensor(1, 32, length, 64), tensor(1, 4, length, 64), angles, angles)
    loss = LigerCrossEntropyFunction.apply(tensor(length, 32000), torch.zeros(length, dtype=torch.long), None)[0]
    (hidden.sum() + gated.sum() + query.sum() + key.sum() + loss / 4).backward()
"""
GPT2 = """
from tests.support import gpt2

gpt2.LAYERS, gpt2.BATCH, gpt2.LENGTH, gpt2.VOCABULARY = 2, 1, 64, 2048  # the matmuls run on the CPU
gpt2.training_step()()
"""
FLEX = """
import torch
from torch.nn.attention.flex_attention import flex_attention

projection, slopes = torch.nn.Linear(128, 384, dtype=torch.bfloat16).cuda(), torch.rand(2, device="cuda")

@torch.compile
def layer(x):
    query, key, value = projection(x).view(1, 256, 3, 2, 64).permute(2, 0, 3, 1, 4)
    return flex_attention(query, key, value, lambda score, b, head, i, j: score + slopes[head] * (j - i))

layer(torch.ones(1, 256, 128, dtype=torch.bfloat16, device="cuda")).sum().backward()
"""


def reports(job, program):
    """Runs the program twice on one cache, and checks that neither run has anything to act on."""
    script = job.script(program, "job.py")
    for name in ("cold", "warm"):
        command = ["--target", "cuda:90", "--", sys.executable, script]
        job.cli("run", *command, TRITON_TRACE_JOB=name, TORCHINDUCTOR_COMPILE_THREADS=1)
    job.flush()
    cold, warm = found = [job.json("report", name) for name in ("cold", "warm")]
    for report in found:
        print(report["job"], *((each["kind"], each["title"]) for each in report["findings"]), report["notes"], sep="\n")
        assert [each["title"] for each in report["findings"] if each["severity"] != "info"] == []
    assert (cold["cache_hits"], warm["cache_hits"]) == (0, warm["compiles"])
    assert warm["compiles"] > 0
    return cold


@pytest.mark.replay
def test_a_tuned_kernel_two_types_and_a_flag(job):
    cold = reports(job, PLAIN)
    with job.traces() as traces:
        untuned = sum(row.duration_ms for row in traces.compiles(job="cold") if not row.autotune)
        spent = (untuned + sum(each.duration_ms for each in traces.autotunes(job="cold"))) / 1000
        first_variants = traces.compiles(job="cold", kernel="scale")[0].duration_ms / 1000
        first_variants += traces.compiles(job="cold", kernel="gemm")[0].duration_ms / 1000
    lost = sum(each["seconds_lost"] or 0 for each in cold["findings"] if each["kernel"] != "gemm")
    assert lost == pytest.approx(spent - first_variants, abs=1e-3)
    assert "No findings to act on." in job.cli("report", "cold", "--fail-on", "warning").stdout


@pytest.mark.replay
@pytest.mark.long
def test_ligers_operations_which_are_called_at_the_users_lines(job):
    reports(job, LIGER)
    sites = {(each.kernel, each.call_site.file, each.call_site.line) for each in job.details(job="cold")}
    assert {file for _, file, _ in sites} == {str(job.home / "job.py")}
    assert {line for kernel, _, line in sites if "backward" in kernel} == {len(LIGER.strip().splitlines())}


@pytest.mark.long
@pytest.mark.replay
def test_a_compiled_gpt2(job):
    assert reports(job, GPT2)["kernels"] > 10


@pytest.mark.long
@pytest.mark.replay
def test_flex_attention_which_compiles_forward_and_backward_as_on_a_gpu(job):
    cold = reports(job, FLEX)
    found = {each["kernel"]: each["shared_memory"] for each in cold["findings"] if each["kind"] == "shared_memory"}
    assert sorted("backward" in kernel for kernel in found if kernel.startswith("triton_tem")) == [False, True]
    for memory in found.values():
        buffers = memory["buffers"]
        assert 0 <= memory["total_bytes"] - sum(each["bytes"] or 0 for each in buffers) <= 1024
        assert len({each["source"]["line"] for each in buffers}) == len(buffers)
        assert all(each["source"]["text"] for each in buffers)
        assert buffers[0]["copies"] > 1
