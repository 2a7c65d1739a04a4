"""What should I fix first? Two ranks that tune, spill, straggle, and compile after warm-up."""

from types import SimpleNamespace

import pytest
import triton

PROGRAM = """
import os

import triton

import triton_trace
from tests.support import kernels, troubles
from triton_trace import nogpu

rank = int(os.environ["RANK"])
nogpu.install("cuda:86")
times = iter([2.00, 2.02] if rank == 0 else [2.02, 2.00])


def scripted(call, quantiles):
    call()
    return [next(times)] * len(quantiles)


configs = [
    triton.Config({"BLOCK_M": 32, "BLOCK_N": 32, "BLOCK_K": depth}, num_stages=stages)
    for depth, stages in [(16, 2), (32, 2), (128, 8)]
]
_, grid, arguments, _ = kernels.case("gemm")
triton.autotune(configs, key=["M"], do_bench=scripted)(kernels.gemm)[grid](*arguments)
triton_trace.mark("warm")
if rank == 1:
    troubles.unrolled[(1,)](kernels.Tensor(), 90)
"""
SPILLING = """
from tests.support import kernels
from triton_trace import nogpu

nogpu.install("cuda:90")
kernels.launch("gemm", BLOCK_M=128, BLOCK_N=256, BLOCK_K=32)
"""


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job(replay=True)
    program = job.script(PROGRAM)
    for rank in range(2):
        job.run(program, RANK=rank, TRITON_TRACE_JOB="tuned", TRITON_CACHE_DIR=job.home / f"cache{rank}")
    job.run(SPILLING, TRITON_TRACE_JOB="spilling")
    job.flush()
    with job.traces() as traces:
        yield SimpleNamespace(job=job, traces=traces, report=traces.report("tuned"))


def only(report, kind):
    (finding,) = [finding for finding in report.findings if finding.kind == kind]
    return finding


def test_ranks_that_chose_differently_get_configs_to_paste(run):
    finding = only(run.report, "autotune_disagreement")
    assert finding.title == "Ranks disagree on the best config of gemm, by 1%"
    pasted = eval(f"[{finding.snippet}\n]", {"triton": triton})
    assert [(config.kwargs["BLOCK_K"], config.num_stages) for config in pasted] == [(16, 2), (32, 2)]
    assert [line.rpartition("# ")[2] for line in finding.snippet.splitlines()] == ["rank 0", "rank 1"]


def test_a_config_that_the_autotuner_rejects_is_shown_there_and_is_no_alarm(run):
    assert [row.rejected for row in run.traces.compiles(job="tuned", status="failed")] == [True, True]
    assert not {"failure", "recompile"} & {finding.kind for finding in run.report.findings}
    (skipped,) = [line for line in only(run.report, "autotuning").details if line.startswith("skipped")]
    assert "BLOCK_K=128" in skipped and "shared memory" in skipped
    tried = run.traces.why(run.traces.compiles(job="tuned", rank=0)[1].id)
    assert [(reason.name, "autotuner" in reason.advice) for reason in tried.reasons] == [("BLOCK_K", True)]


def test_ranks_that_compiled_the_same_kernel(run):
    finding = only(run.report, "duplicate")
    again = run.traces.compiles(job="tuned", rank=1, kernel="gemm")
    assert (finding.title, finding.count) == ("2 ranks compiled the same kernel, gemm", 3)
    assert (finding.size or finding.seconds_lost) == pytest.approx(sum(row.duration_ms for row in again) / 1000)
    why = run.traces.why(again[1].id)
    assert (why.earlier.rank, why.reasons[0].kind, why.variant_reasons[0].name) == (0, "cache", "BLOCK_K")


def test_a_compile_after_warm_up_and_its_slow_pass(run):
    (late,) = run.traces.compiles(kernel="unrolled")
    assert only(run.report, "after_warm").compiles == [late.id]
    slow = [finding for finding in run.report.findings if (finding.kind, finding.kernel) == ("slow_pass", "unrolled")]
    assert slow[0].name == "tritongpu-coalesce"
    assert 0 < (slow[0].size or slow[0].seconds_lost) <= late.duration_ms / 1000


def test_findings_are_ranked_by_time_lost(run):
    order = [(finding.severity == "info", -(finding.seconds_lost or 0)) for finding in run.report.findings]
    assert order == sorted(order)
    assert (run.report.compiles, run.report.ranks, run.report.gpu_time) == (7, 2, [])


def test_spills_and_the_warning_of_ptxas(run):
    report, detail = run.traces.report(), run.traces.show("gemm")
    assert (report.job, detail.resources.registers) == ("spilling", 255)
    assert detail.resources.spill_store_bytes > 0
    assert f"{detail.resources.spill_store_bytes:,} bytes of spill stores, at 255" in only(report, "spill").title
    assert any("wgmma" in line for line in only(report, "warning").details)
    assert only(report, "shared_memory").shared_memory.buffers[0].source.function == "gemm"


def test_the_command_prints_what_is_worth_acting_on_and_what_it_examined(run):
    printed, everything = (run.job.cli("report", "spilling", *flags).stdout for flags in ([], ["--all"]))
    assert "spills registers" in printed and "bytes of shared memory" not in printed
    assert "bytes of shared memory" in everything
    assert "Examined: 1 compile, 1 replay, 1 trial, 1 launch.\nNo launch was timed" in printed


@pytest.mark.parametrize(
    ("job", "rule", "code"),
    [
        ("spilling", "error", 0),
        ("spilling", "warning", 1),
        ("spilling", "failure,spill", 1),
        ("spilling", "shared-memory", 1),
        ("spilling", "after_warm", 0),
        ("spilling", "spills", 2),
        ("missing", "error", 2),
    ],
)
def test_fail_on(run, job, rule, code):
    assert run.job.cli("report", job, "--fail-on", rule, check=False).returncode == code


def test_the_command(run):
    printed = run.job.cli("report", "tun").stdout
    assert "triton.Config({'BLOCK_M': 32, 'BLOCK_N': 32, 'BLOCK_K': 16}" in printed
    unknown = run.job.cli("report", "other", check=False)
    assert (unknown.returncode, unknown.stdout, len(unknown.stderr.splitlines())) == (1, "", 1)
    assert "No job is named 'other'" in unknown.stderr and "'tuned'" in unknown.stderr
