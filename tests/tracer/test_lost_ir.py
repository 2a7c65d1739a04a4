"""A compile comes with its IR whatever was sent before, and a replay that was lost is done again."""

import shutil

import pytest

import triton_trace_collector
from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.spans import STAGES, Process
from triton_trace_proto import folder

pytestmark = pytest.mark.replay

COMPILE = "import triton_trace; from tests.support import kernels; kernels.compile_ahead('add'); triton_trace.flush()"


def test_a_job_that_goes_on_after_its_store_was_emptied_has_all_its_ir(job):
    process = job.start(f"{COMPILE}; print(flush=True); input(); {COMPILE}")
    process.stdout.readline()
    [first] = job.compiles()
    shutil.rmtree(folder.store(str(job.dir)))
    process.communicate("\n")
    with job.traces() as traces:
        [second] = traces.compiles()
        assert (second.id != first.id, second.passes_state) == (True, "verified")
        assert b"tt.func" in traces.ir(second.id, stage="ttir")
        assert b"tt.func" in traces.ir(second.id, pass_index=0)


@pytest.mark.long
def test_a_job_whose_collector_comes_back_empty_has_all_its_ir(job, tmp_path):
    with Collector(tmp_path / "collector") as collector:
        process = job.start(f"{COMPILE}; print(flush=True); input(); {COMPILE}", TRITON_TRACE_ENDPOINT=collector.url)
        process.stdout.readline()
        collector.stop()
        shutil.rmtree(collector.folder)
        collector.start()
        process.communicate("\n")
        with collector.traces() as traces:
            [second] = traces.compiles()
            assert (second.passes_state, traces.show(second.id).missing_ir) == ("verified", [])


def test_show_names_the_ir_that_the_store_does_not_have(job):
    process = Process(job="train")
    process.replay(process.compile("gemm"))
    with triton_trace_collector.open(job.home) as traces:
        traces.take_in(spans=[process.request()])
        assert traces.show("gemm").missing_ir == [*STAGES, "passes"]
        shown = job.cli("show", "gemm", "--dir", job.home).stdout
        assert shown.count("not in this store") == len(STAGES) + 1
        traces.take_in(attachments=[process.attachments()])
        assert traces.show("gemm").missing_ir == []


def test_a_compile_whose_pass_ir_the_cap_dropped_is_pending_until_the_next_run(job):
    job.run(COMPILE)
    wait_until(lambda: not job.sidecars(), "the sidecar to leave")
    used = sum(folder.disk_usage(file.stat()) for file in job.dir.glob("spool/*/outbox/*"))
    job.run("import triton_trace; triton_trace.mark('a'); triton_trace.flush()", TRITON_TRACE_MAX_DISK=2 * used)
    listed = job.cli("ls")
    assert "Dropped pass IR (1): TRITON_TRACE_MAX_DISK is reached" in listed.stderr
    with job.traces() as traces:
        [first] = traces.compiles()
        assert (first.passes_state, b"tt.func" in traces.ir(first.id, stage="ttir")) == ("pending", True)
    job.run(COMPILE)
    with job.traces() as traces:
        assert [each.passes_state for each in traces.compiles()] == ["verified", "verified"]
        assert b"tt.func" in traces.ir(first.id, pass_index=0)
