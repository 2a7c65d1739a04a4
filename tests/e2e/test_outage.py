import pytest

from tests.support.collector import Collector
from tests.support.jobs import wait_until
from tests.support.scripted_backend import ScriptedBackend

pytestmark = pytest.mark.replay

PROGRAM = """
from tests.support import kernels
from triton_trace import nogpu
nogpu.install("cuda:90")
for _ in range(3):
    kernels.launch("add")
print("ran")
"""


def test_with_the_collector_down_the_job_runs_and_flush_later_delivers_everything_once(job, tmp_path):
    with Collector(tmp_path / "collector") as collector:
        collector.stop()
        job.variables["TRITON_TRACE_ENDPOINT"] = collector.url
        result = job.run(PROGRAM)
        assert (result.stdout, result.stderr) == ("ran\n", "")
        failed = job.cli("flush", check=False)
        assert (failed.returncode, len(failed.stderr.splitlines()), collector.url in failed.stderr) == (1, 1, True)
        assert job.json("ls", TRITON_TRACE_ENDPOINT=None) == []  # a retry queue is left alone
        collector.start()
        job.cli("flush")
        (compile,) = job.json("ls")
        assert (compile["launches"], compile["launches_complete"], compile["passes_state"]) == (3, True, "verified")
        trace = collector.http.get(f"/api/traces/{compile['id']}").json()
        names = [span["operationName"] for span in trace["data"][0]["spans"]]
        assert [names.count(name) for name in ("compile add", "stage ptx", "load", "launch add")] == [1, 1, 1, 3]
        job.cli("flush")
        assert (job.outbox_spans(), collector.http.get(f"/api/traces/{compile['id']}").json()) == ([], trace)


@pytest.mark.parametrize("to_collector", [True, pytest.param(False, marks=pytest.mark.long)])
def test_what_waits_for_a_collector_that_is_gone_can_be_redirected(job, tmp_path, to_collector):
    gone = "127.0.0.1:1"
    job.run(PROGRAM, TRITON_TRACE_ENDPOINT=gone)
    assert "--redirect" in job.cli("flush", "--timeout", "0", check=False).stderr
    wait_until(lambda: f"for http://{gone} not yet delivered" in job.cli("ls").stderr, "ls to tell of the outbox")
    assert f"only to http://{gone}" in job.cli("flush", "--redirect", "127.0.0.1:2", check=False).stderr
    job.stop_sidecars()  # or flush would wait until it leaves
    with Collector(tmp_path / "collector") as collector:
        job.variables["TRITON_TRACE_ENDPOINT"] = collector.url if to_collector else None
        job.cli("flush", "--redirect", gone)
        assert [(row["launches"], row["passes_state"]) for row in job.json("ls")] == [(3, "verified")]
        assert "nothing goes there" in job.cli("flush", "--endpoint", "127.0.0.1:2").stderr


def test_a_redirect_waits_for_no_running_job_and_sends_nothing_to_the_old_address(job):
    program = """
        import os, sys, triton_trace
        from triton_trace.spool.starter import SidecarStarter
        SidecarStarter.start = lambda _: None
        triton_trace.mark("here")
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    """
    with ScriptedBackend() as old:
        job.run("import triton_trace as t; t.mark('first'); t.flush()", TRITON_TRACE_ENDPOINT=old.url)
        job.stop_sidecars()
        asked = len(old.requests)
        process = job.start(program, TRITON_TRACE_ENDPOINT=old.url, TRITON_TRACE_JOB="moved")
        process.stdout.readline()
        assert "still sends" in job.cli("flush", "--redirect", old.url, check=False).stderr
        process.communicate("")
        job.cli("flush", "--redirect", old.url)
        assert len(old.requests) == asked
    with job.traces() as traces:
        assert [mark.name for mark in traces.marks("moved")] == ["here"]
