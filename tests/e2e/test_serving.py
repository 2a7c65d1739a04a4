"""The server of docs/serving.md, from its first trace to a warm deployment, and what `warm` does for torch.compile."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support import examples
from tests.support.jobs import free_port
from tests.support.warming import causes, warm

COMPILED = """
import torch

# Inductor's tuning cache is on by default, except without a GPU.
@torch.compile(options={"max_autotune_pointwise": True, "autotune_local_cache": True})
def normalize(x):
    return (x - 1) / 2

normalize(torch.ones(64, 512, device="cuda"))
"""


def test_a_warmed_server_serves_what_it_saw_and_refuses_the_rest(make_job):
    job = make_job(triton=None)
    job.script(examples.script("serving.md"), "server.py")
    commands = "\n".join(examples.blocks("serving.md", "sh")).replace("8000", str(free_port()))
    environment = job.environment(traced=False, PATH=f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    environment |= {"no_proxy": "*"}
    with subprocess.Popen(
        ["bash", "-c", commands], cwd=job.home, env=environment, stdout=subprocess.PIPE, start_new_session=True
    ) as shell:
        try:
            output = shell.communicate(timeout=200)[0].decode()
        finally:
            if shell.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
    examples.assert_shows(output, "serving.md")
    with job.traces() as traces:
        rows, tunings = traces.compiles(job="second"), traces.autotunes("second")
        marks = {mark.process: mark.time_us for mark in traces.marks("second")}
    # One worker may have served all requests, and the other may have been ended before its mark.
    assert marks and {row.cache for row in rows if row.status == "ok"} == {"hit"}
    for process, warm_us in marks.items():
        assert [(row.cache, row.start_us < warm_us) for row in rows if row.process == process] == [("hit", True)] * 2
        assert [tuning.cached for tuning in tunings if tuning.process == process] == [True] * 2


@pytest.mark.long
@pytest.mark.parametrize("threads", [1, 2])
def test_torch_compile_finds_its_kernels_and_tunes_again_unless_its_own_cache_is_kept(make_job, threads):
    job = make_job(triton=None, TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS=threads)

    def start(name, cache):
        job.run(job.script(COMPILED, "model.py"), TRITON_TRACE_JOB=name, TRITON_CACHE_DIR=job.home / cache)
        with job.traces() as traces:
            rows = traces.compiles(job=name)
            return {row.cache for row in rows}, any(row.benchmark_launches for row in rows)

    assert start("first", "cold") == ({"miss"}, True)
    result = warm(job, "first", "warmed")
    assert causes(result) == set() and any("TORCHINDUCTOR_CACHE_DIR" in note for note in result["notes"])
    shutil.rmtree(job.home / "cold"), shutil.rmtree(job.home / "inductor")
    assert start("only-triton", "warmed") == ({"hit"}, True)
    assert start("both", "warmed") == ({"hit"}, False)
    warm(job, "both", "from-restored")  # its kernels came from Inductor's graph cache
    assert start("again", "from-restored")[0] == {"hit"}
