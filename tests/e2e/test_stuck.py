"""Where is it stuck? A compile that hangs is seen through a collector, and so is its end."""

import os
import signal
import time

import pytest

from tests.support.collector import Collector
from tests.support.jobs import wait_until
from triton_trace_collector import open as open_traces
from triton_trace_collector.base import clock
from triton_trace_proto.names.compiles import LOST_AFTER_SECONDS

pytestmark = pytest.mark.replay

PROGRAM = """
import sys

from triton.backends.nvidia.compiler import CUDABackend

from tests.support import kernels

make_ttgir = CUDABackend.make_ttgir


def held(*arguments):
    sys.stdin.readline()
    return make_ttgir(*arguments)


CUDABackend.make_ttgir = staticmethod(held)
kernels.compile_ahead("add")
"""


def status_later(folder, monkeypatch):
    now = clock.now_us
    with monkeypatch.context() as patch, open_traces(folder) as traces:
        patch.setattr(clock, "now_us", lambda: now() + (LOST_AFTER_SECONDS + 1) * 1_000_000)
        return traces.compiles()[0].status


@pytest.mark.parametrize("waits", [False, pytest.param(True, marks=pytest.mark.long)])
def test_running_then_lost_then_done(job, monkeypatch, waits):
    with Collector(job.home / "collector") as collector, collector.traces() as traces:
        job.variables |= {"TRITON_TRACE_ENDPOINT": collector.url, "TRITON_TRACE_JOB": "held", "RANK": 3}
        process = job.start(PROGRAM)
        (row,) = wait_until(lambda: [row for row in traces.compiles() if row.stage == "ttgir"], "a heartbeat")
        seen = time.monotonic()
        assert (row.status, row.kernel, row.rank) == ("running", "add", 3)
        assert row.duration_ms >= 2000
        (finding,) = traces.report().findings
        assert finding.title.startswith("add has been compiling for") and finding.title.endswith("in ttgir on rank 3")

        (sidecar,) = job.sidecars()
        os.kill(sidecar.pid, signal.SIGSTOP)  # to the collector, the host has fallen silent
        try:
            if waits:
                wait_until(lambda: traces.compiles(status="lost"), "the compile to be lost")
            assert status_later(collector.folder, monkeypatch) == "lost"
        finally:
            os.kill(sidecar.pid, signal.SIGCONT)

        held_ms = (time.monotonic() - seen) * 1000
        process.communicate("go on\n")
        job.flush()
        detail = traces.show(row.id)
        assert (detail.status, detail.passes_state) == ("ok", "verified")
        assert {stage.name: stage.duration_ms for stage in detail.stages}["ttgir"] >= held_ms
        assert status_later(collector.folder, monkeypatch) == "ok"

        with open_traces(collector.folder) as local:
            for ask in (
                lambda place: place.why("add"),
                lambda place: place.report("held"),
                lambda place: place.compare("held", "held", "any"),
                lambda place: place.shared_memory("add"),
                lambda place: place.bundle("add", strip=True),
            ):
                assert ask(traces) == ask(local)
