"""Jobs that share a sidecar depend neither on each other's backlog nor on each other's environment."""

import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from tests.support.collector import Collector
from tests.support.environments import bare_python, lend_triton
from tests.support.jobs import wait_until
from tests.support.programs import ROOT
from tests.support.replays import PTXAS, program

pytestmark = pytest.mark.replay

ADD = "from tests.support import kernels; kernels.launch('add')"
SOFTMAX = "from tests.support import kernels; kernels.launch('softmax')"


@pytest.fixture(autouse=True)
def without_a_gpu(job):
    job.variables["TRITON_TRACE_TARGET"] = "cuda:90"


def states(job):
    return {(row.job, row.kernel): row.passes_state for row in job.compiles()}


def test_run_waits_for_its_own_recipes_alone(job):
    """The neighbour's replay never ends by itself, and one recipe is common to both jobs."""
    started, released = job.home / "started", job.home / "released"
    endless = f"""
if 'TRITON_TRACE_DIR' not in os.environ:
    open({str(started)!r}, 'w').close()
    import time
    while not os.path.exists({str(released)!r}): time.sleep(0.01)
os.execv({PTXAS!r}, sys.argv)"""
    run = ["-m", "triton_trace_collector", "run", "--job"]
    ptxas = program(job.home / "ptxas", endless)
    both = f'"$0" -c "{SOFTMAX}"; unset {" ".join(ptxas)}; "$0" -c "{ADD}"'
    neighbour = job.start([*run, "neighbour", "sh", "-c", both, sys.executable], traced=False, **ptxas)
    wait_until(lambda: started.exists() and len(job.compiles(status="ok")) == 2, "the neighbour's replay")
    neighbour.terminate()
    neighbour.communicate()

    assert job.run([*run, "mine", sys.executable, "-c", ADD], traced=False).stderr == ""
    assert states(job) == {
        ("neighbour", "softmax"): "pending",
        ("neighbour", "add"): "verified",
        ("mine", "add"): "verified",
    }
    released.touch()
    job.flush()
    assert set(states(job).values()) == {"verified"}


def test_jobs_are_replayed_after_the_environment_of_the_first_is_deleted(job):
    python = bare_python(job.home / "first" / "venv")
    site = lend_triton(python)
    for package in ("tracer/triton_trace", "proto/triton_trace_proto"):
        shutil.copytree(ROOT / package, site / Path(package).name)
    (site / "libraries.pth").write_text(str(Path(msgspec.__file__).parents[1]))
    # It keeps the sidecar alive.
    first = f"""if 1:
        import triton_trace._activate  # as triton_trace.pth would
        {SOFTMAX}
        print(triton_trace.__file__, flush=True); input()
    """
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    environment = job.environment(TRITON_TRACE_JOB="first")
    with subprocess.Popen([python, "-c", first], env=environment, cwd=python.parent, text=True, **pipes) as process:
        assert process.stdout.readline().startswith(str(site))
        assert len(job.compiles()) == 1
        [sidecar] = job.sidecars()
        assert sidecar.cmdline()[0] == str(python)
        shutil.rmtree((job.home / "first").rename(job.home / "deleted"))  # or replay may add bytecode files meanwhile

        job.run(["-c", ADD], TRITON_TRACE_JOB="second")
        wait_until(lambda: sidecar.cmdline()[:1] == [sys.executable], "the sidecar to move to the second job's Python")
        job.flush()
        assert states(job) == {("first", "softmax"): "verified", ("second", "add"): "verified"}
        process.communicate("\n")


@pytest.mark.long
def test_with_a_collector_the_next_job_tries_again_what_was_killed_from_outside(job):
    calm = job.home / "calm"
    killer = f"""
if 'TRITON_TRACE_DIR' not in os.environ and not os.path.exists({str(calm)!r}):
    os.kill(os.getppid(), 9)
os.execv({PTXAS!r}, sys.argv)"""
    with Collector(job.home / "collector") as collector, collector.traces() as traces:
        job.variables |= {"TRITON_TRACE_ENDPOINT": collector.url, **program(job.home / "ptxas", killer)}
        job.cli("run", sys.executable, "-c", ADD)
        assert [row.passes_state for row in traces.compiles()] == ["failed"]
        calm.touch()
        job.cli("run", sys.executable, "-c", ADD)
        assert [row.passes_state for row in traces.compiles()] == ["verified"] * 2
