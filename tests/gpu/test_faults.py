"""Real GPU faults, and stalls of a few seconds. These may run side by side."""

import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("kind", ["access", "assert", "graph", "unseen"])
def test_a_fault_is_journaled_with_its_kernel_and_the_job_gets_its_own_exception(job, kind):
    traced = job.program("faults", kind)
    (fault,) = traced["records"]
    assert traced["error"] == job.program("faults", kind, traced=False)["error"]
    assert fault["error"]["name"] == ("CUDA_ERROR_ASSERT" if kind == "assert" else "CUDA_ERROR_ILLEGAL_ADDRESS")
    guilty, before = fault["launches"][:2]
    assert guilty["kernel"].startswith("triton_poi" if kind == "assert" else "gather")
    assert (before["kernel"], before["integers"], before["in_graph"]) == ("spin", {"rounds": 2}, kind == "graph")
    assert all(launch["call_sites"][0]["file"].endswith("faults.py") for launch in (guilty, before))
    assert (fault["seen_at"] is None) == (kind == "unseen")


def test_a_dump_is_written_into_the_trace_folder(job):
    found = job.program("faults", "access", TRITON_TRACE_GPU_FAULTS="dump")
    (fault,) = found["records"]
    assert "illegal memory access" in found["error"]
    (dump,) = (job.dir / "gpu-dumps").iterdir()
    assert fault["launches"][0]["kernel"] == "gather"
    assert dump.read_bytes()[:4] == b"\x7fELF"


@pytest.mark.parametrize("kind", ["hang", "hang-full-queue"])
def test_a_stall_is_journaled_while_it_lasts_and_when_it_ends(job, kind):
    first, *_, last = job.program("faults", kind)["records"]
    assert (first["type"], first["ended"], last["id"], last["ended"]) == ("gpu_hang", False, first["id"], True)
    assert "spin" in [launch["kernel"] for launch in first["launches"]]
