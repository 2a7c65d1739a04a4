"""Failures that only replay explains, and the remedies for a kernel that needs too much."""

from pathlib import Path

import pytest

from tests.support.launching import program

pytestmark = pytest.mark.replay

INVALID = """
@triton.jit
def count_down(values):
    while values > 0:  # a block is no condition
        values -= 1
    return values

@triton.jit
def invalid(data):
    tl.store(data + tl.arange(0, 32), count_down(tl.arange(0, 32)))

nogpu.install("cuda:90")
invalid[(1,)](x)
"""

RESOURCES = """
from tests.support import kernels
nogpu.install("cuda:90")

@triton.jit
def total(data, SIDE: tl.constexpr):
    tiles = tl.make_tensor_descriptor(data, [512, 512], [512, 1], [SIDE, 256])
    tl.store(data, tl.sum(tiles.load([0, 0])))

@triton.jit
def normalize(data):
    places = data + tl.arange(0, 16384)
    values = tl.load(places)
    tl.store(places, values / tl.sum(values))

fixed = sys.argv[1] == "fixed"
for step in (
    lambda: kernels.launch("gemm", BLOCK_M=64, BLOCK_N=64, BLOCK_K=128, num_stages=int(sys.argv[2])),
    lambda: total[(1,)](x, 16 if fixed else 256, num_warps=32),
    lambda: normalize[(1,)](x, num_warps=8 if fixed else 2),
):
    try:
        step()
    except triton.OutOfResources:
        pass
"""


def findings(job, name=None):
    job.flush()
    with job.traces() as traces:
        return [finding for finding in traces.report(name).findings if finding.severity != "info"]


@pytest.mark.versions
def test_the_verifiers_diagnostic_is_given_at_its_line(job):
    script = job.script(program(INVALID))
    traced = job.run(script, check=False)
    (finding,) = findings(job)
    diagnostic = next(line for line in traced.stderr.splitlines() if ": error: " in line).partition(": error: ")[2]
    assert "'scf.condition' op" in diagnostic and diagnostic in "\n".join(finding.details)
    assert Path(finding.file).read_text().splitlines()[finding.line - 1].endswith("# a block is no condition")
    (detail,) = job.details()
    assert (detail.error.stage, detail.passes_state, detail.error.last_ir) == ("source", "verified", None)
    untraced = job.run(script, check=False, traced=False)
    assert (traced.stdout, traced.stderr) == (untraced.stdout, untraced.stderr)


@pytest.mark.long
@pytest.mark.parametrize("version", ["3.4", "3.5", "3.8"])
def test_the_verifiers_diagnostic_on_other_versions(make_job, version):
    job = make_job(triton=version)
    job.run(program(INVALID), check=False)
    (finding,) = findings(job)
    assert "'scf.condition' op" in "\n".join(finding.details)
    assert Path(finding.file).read_text().splitlines()[finding.line - 1].endswith("# a block is no condition")


def test_the_ahead_of_time_tool_is_replayed(job):
    script = job.script(program(""))
    flags = ["--kernel-name", "touch", "--signature", "*fp32:16, i32, 1", "--grid", "1, 1, 1", "--target", "cuda:90:32"]
    job.run(
        ["-m", "triton.tools.compile", script, *flags, "--out-path", job.home / "out"], TRITON_TRACE_TARGET="cuda:90"
    )
    job.flush()
    assert [(row.target, row.passes_state) for row in job.compiles()] == [("cuda:90", "verified")]


@pytest.mark.remedy("fewer_stages", "smaller_blocks", "more_warps")
def test_the_remedies_for_shared_memory_and_spills(job):
    script = job.script(program(RESOURCES))
    job.run(script, "broken", 8, TRITON_TRACE_JOB="broken")
    found = {finding.remedy: finding for finding in findings(job, "broken") if finding.remedy}
    assert {remedy: finding.kernel for remedy, finding in found.items()} == {
        "fewer_stages": "gemm",
        "smaller_blocks": "total",
        "more_warps": "normalize",
    }
    stages = found["fewer_stages"].shared_memory.advice.partition("num_stages=")[2].split()[0]
    job.run(script, "fixed", stages, TRITON_TRACE_JOB="fixed")
    assert [finding.title for finding in findings(job, "fixed") if finding.kind in ("failure", "spill")] == []
