"""A job in a PID namespace, as in a container: when its first process ends, the kernel kills the sidecar too."""

import subprocess
import sys

import pytest

from tests.support.collector import Collector
from tests.support.jobs import Job, wait_until
from tests.support.programs import program

pytestmark = pytest.mark.replay


@pytest.fixture
def in_container():
    for flags in (["--map-root-user"], []):
        prefix = [program("unshare"), *flags, "--pid", "--fork", "--kill-child"]
        if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
            return prefix
    pytest.skip("this system lets the tests make no PID namespace")


def test_the_collector_has_the_crash_and_a_worker_adds_the_passes(job, in_container, tmp_path):
    with Collector(tmp_path / "collector") as collector, collector.traces() as traces:
        run = [sys.executable, "-m", "triton_trace_collector", "run", "--no-replay", "--endpoint", collector.url]
        aborts = [sys.executable, "-m", "tests.support.troubles", "abort"]
        ended = subprocess.run([*in_container, *run, "--", *aborts], env=job.environment(traced=False), cwd=job.home)
        assert ended.returncode == 134
        assert not job.sidecars()
        crash = traces.show("assembled")
        assert (crash.status, crash.error.stage, crash.passes_state) == ("crashed", "llir", "pending")

        with Job(tmp_path / "elsewhere") as elsewhere:
            worker = elsewhere.start(
                ["-m", "triton_trace_collector", "replay", "--follow", "--endpoint", collector.url], traced=False
            )
            wait_until(lambda: traces.show(crash.id).passes_state != "pending", "the worker's replay")
            worker.terminate()
            worker.communicate()
        crash = traces.show(crash.id)
        assert crash.passes_state == "verified"
        assert "number of input constraints" in crash.error.diagnostics
        assert b"llvm.inline_asm" in traces.ir(crash.id, pass_index=len(crash.passes) - 1)
