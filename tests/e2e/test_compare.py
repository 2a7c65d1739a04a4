"""What changed between two runs? The same program on Triton 3.6 and on 3.9."""

import json
import re
from types import SimpleNamespace

import pytest

PROGRAM = """
import sys

from tests.support import kernels

kernels.compile_ahead("gemm", num_stages=int(sys.argv[1]))
kernels.compile_ahead("add", BLOCK=128)
kernels.compile_ahead("add", BLOCK=1024)
if sys.argv[2:]:
    kernels.compile_ahead("softmax")
"""


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job(replay=True, triton="3.9")
    old = make_job(triton="3.6").variables["PYTHONPATH"]
    program = job.script(PROGRAM)
    job.run(program, 3, TRITON_TRACE_JOB="old", PYTHONPATH=old)
    job.run(program, 3, TRITON_TRACE_JOB="new")
    job.run(program, 4, "more", TRITON_TRACE_JOB="deeper")
    for stages in (3, 4):
        job.run(program, stages, TRITON_TRACE_JOB="reused")
    job.flush()
    with job.traces() as traces:
        yield SimpleNamespace(job=job, traces=traces)


def test_kernels_are_matched_across_versions(run):
    result = run.traces.compare("old", "new")
    assert (result.triton_before[0][:3], result.triton_after[0][:3]) == ("3.6", "3.9")
    assert sorted((change.kernel, change.variant) for change in result.kernels) == [
        ("add", "BLOCK=1024"),
        ("add", "BLOCK=128"),
        ("gemm", ""),
    ]
    assert (result.added, result.removed) == ([], [])
    for change in result.kernels:
        before, after = run.traces.show(change.before), run.traces.show(change.after)
        assert before.signature == after.signature and before.hash != after.hash
        assert [(reason.kind, reason.name) for reason in change.inputs] == [("version", "triton")]
        assert {metric: (measure.before, measure.after) for metric, measure in change.measures.items()} == {
            "compile-time": (before.duration_ms, after.duration_ms),
            "registers": (before.resources.registers, after.resources.registers),
            "spills": (0, 0),
            "shared-memory": (before.resources.shared_bytes, after.resources.shared_bytes),
            "launch-time": (None, None),
        }
        assert before.resources.registers > 0
        assert (change.parting is None) == change.same_assembly == (change.kernel == "add")


def test_a_changed_option_is_followed_to_the_first_pass_that_it_changes(run):
    result = run.traces.compare("new", "deeper")
    gemm, *adds = result.kernels
    assert [(reason.name, reason.before, reason.after) for reason in gemm.inputs] == [("num_stages", "3", "4")]
    assert (gemm.parting.at, gemm.parting.pass_name) == ("pass", "tritongpu-assign-latencies")
    assert [(add.identical_code, add.parting, add.measures["compile-time"].after) for add in adds] == [
        (True, None, None)
    ] * 2
    assert [kernel.kernel for kernel in result.added] == ["softmax"]


def test_a_name_that_was_used_before_is_compared_by_its_newest_run(run):
    (broken,) = run.traces.compare("new", "reused", "code").violations
    assert run.traces.show(broken.compile_id).inputs.options["num_stages"] == 4
    (broken,) = run.traces.compare("reused", "new", "code").violations
    assert run.traces.show(broken.compile_id).inputs.options["num_stages"] == 3


@pytest.mark.parametrize(
    ("jobs", "rule", "code"),
    [
        (("new", "deeper"), "shared-memory", 1),
        (("new", "reused"), "any", 1),
        (("deeper", "new"), "shared-memory,spills", 0),
        (("new", "deeper"), "launch-time", 2),
        (("new", "absent"), "spills", 2),
    ],
)
def test_the_gate_has_a_meaningful_exit_code(run, jobs, rule, code):
    finished = run.job.cli("compare", *jobs, "--fail-on", rule, *["--json"] * (code == 0), check=False)
    assert finished.returncode == code
    assert len(finished.stderr.splitlines()) == (code == 2)
    if code == 0:
        assert json.loads(finished.stdout)["violations"] == []
    if code == 1:
        assert re.search(r"gemm (\(num_stages=4\) )?grew in shared-memory from 24,576 to 32,768", finished.stdout)
