from tests.support.collector import Collector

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
