"""What `report` says of real GPU faults, and of stalls of a few seconds. These may run side by side."""

from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

SOURCE = (Path(__file__).parent / "programs/goes_wrong.py").read_text().splitlines()
BAD_LINE = next(number for number, line in enumerate(SOURCE, 1) if line.endswith("# the bad load"))


def gpu_findings(job):
    with job.traces() as traces:
        findings = [finding for finding in traces.report().findings if finding.kind.startswith("gpu_")]
        return findings, [traces.show(id) for finding in findings for id in finding.compiles]


def is_guilty(detail, kind):
    if kind == "assert":
        return detail.kernel.startswith("triton_poi")
    return detail.kernel == "gather" and detail.inputs.arguments[-1].value == "256"


@pytest.mark.parametrize("kind", ["access", "assert", "graph"])
def test_the_guilty_kernel_is_a_suspect_and_the_job_gets_its_own_exception(job, kind):
    assert job.program("goes_wrong", kind) == job.program("goes_wrong", kind, traced=False) != {"error": None}
    (finding,), suspects = gpu_findings(job)
    assert (finding.kind, finding.severity) == ("gpu_fault", "error")
    assert len(suspects) <= 5 and any(is_guilty(suspect, kind) for suspect in suspects)
    (fault,) = suspects[0].gpu_events
    assert fault.error.name == ("CUDA_ERROR_ASSERT" if kind == "assert" else "CUDA_ERROR_ILLEGAL_ADDRESS")
    assert fault.seen_at.file.endswith("goes_wrong.py")
    assert fault.suspects[-1].in_graph == (kind == "graph")
    assert all(suspect.call_sites[0].file.endswith("goes_wrong.py") for suspect in fault.suspects)


def test_a_fault_that_the_job_never_sees_is_reported(job):
    assert job.program("goes_wrong", "unseen") == {"error": None}
    (finding,), suspects = gpu_findings(job)
    assert finding.kind == "gpu_fault" and any(is_guilty(suspect, "unseen") for suspect in suspects)


@pytest.mark.parametrize("kind", ["access", "graph"])
def test_a_dump_names_the_compile_block_and_line(job, kind):
    traced = job.program("goes_wrong", kind, TRITON_TRACE_GPU_FAULTS="dump")
    assert traced == job.program("goes_wrong", kind, traced=False)
    (finding,), (culprit,) = gpu_findings(job)
    assert is_guilty(culprit, kind) and culprit.gpu_role == "faulted"
    assert (Path(finding.file).name, finding.line) == ("goes_wrong.py", BAD_LINE)
    assert culprit.gpu_events[0].dump.block == (200, 0, 0)


def test_a_dump_names_inductors_assert(job):
    assert job.program("goes_wrong", "assert", TRITON_TRACE_GPU_FAULTS="dump")["error"]
    (finding,), (culprit,) = gpu_findings(job)
    assert is_guilty(culprit, "assert") and "device assert" in finding.title
    assert "tl.device_assert" in Path(finding.file).read_text().splitlines()[finding.line - 1]


def test_a_dump_names_torchs_own_kernel_and_clears_tritons(job):
    assert job.program("goes_wrong", "aten", TRITON_TRACE_GPU_FAULTS="dump")["error"]
    (finding,), suspects = gpu_findings(job)
    assert finding.kernel.startswith("at::native::") and not suspects


def test_a_job_that_ends_in_a_hang_has_the_kernel_among_its_suspects(job):
    job.program("goes_wrong", "hang")
    (finding,), suspects = gpu_findings(job)
    assert finding.kind == "gpu_hang" and len(suspects) <= 5 and "spin" in [each.kernel for each in suspects]


@pytest.mark.parametrize("kind", ["stall", "full-queue"])
def test_a_stall_that_ends_leaves_only_a_note(job, kind):
    job.program("goes_wrong", kind)
    assert gpu_findings(job) == ([], [])
    with job.traces() as traces:
        assert any("The GPU did finish" in note for note in traces.report().notes)
