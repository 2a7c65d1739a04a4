"""Advice on shared memory, spills and do_not_specialize is compiled before it is given."""

import contextlib
import sys

import pytest

from tests.support.collector import Collector
from triton_trace.spool import locks
from triton_trace_proto import folder
from triton_trace_proto.outbox import Outbox

pytestmark = [pytest.mark.replay, pytest.mark.versions]

START = """
import contextlib, sys, triton, triton.language as tl
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install(sys.argv[1])
"""
OWN_STAGES = """
@triton.jit
def sums(data, n, STAGES: tl.constexpr):
    total = tl.zeros((4096,), tl.float32)
    for row in tl.range(0, n, num_stages=STAGES):
        total += tl.load(data + row * 4096 + tl.arange(0, 4096))
    tl.store(data + tl.arange(0, 4096), total)

with contextlib.suppress(triton.OutOfResources):
    print(sums[(1,)](Tensor(), 64, int(sys.argv[2]), num_warps=32).metadata.shared)
"""
TWO_ARGUMENTS = """
@triton.jit
def copy(source, target, stride, seed):
    places = tl.program_id(0) * stride + tl.arange(0, 512)
    tl.store(target + places, tl.load(source + places) + seed)

for stride, seed in ((512, 32), (513, 33)):
    copy[(1,)](Tensor(), Tensor(), stride, seed)
"""
STRIDE_AND_OPTION = """
@triton.jit
def fill(target, stride):
    tl.store(target + tl.arange(0, 1024) * stride, 1.0)

for stride, warps in ((1, 4), (2, 8)):
    fill[(1,)](Tensor(), stride, num_warps=warps)
"""
SPILLS = """
@triton.jit
def normalize(data):
    places = data + tl.arange(0, 16384)
    values = tl.load(places)
    tl.store(places, values / tl.sum(values))
"""
# Converts the journals and queues their work, then ends as if its container did.
DOOMED_SIDECAR = """
import os
from triton_trace.replay.queue import ReplayQueue
from triton_trace.sidecar.convert.converter import Converter
from triton_trace.sidecar.convert.replay_output import ReplayOutput
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace_proto import folder, outbox

[spool] = folder.spools(os.environ["TRITON_TRACE_DIR"])
writer = OutboxWriter(outbox.Outbox(spool.outbox), drops=DropCounter())
converter = Converter(spool, writer, ReplayQueue(spool, ReplayOutput(writer), None))
while not converter.convert():
    pass
"""


def finding_of(job, kind):
    [finding] = [each for each in job.json("report")["findings"] if each["kind"] == kind]
    return finding


def test_the_stages_that_fit_are_known_straight_after_run_and_in_a_bundle(job, make_job):
    script = job.script(START + OWN_STAGES)
    job.cli("run", "--", sys.executable, script, "cuda:86", 9)
    finding = finding_of(job, "failure")
    assert (finding["remedy"], finding["checked"]) == ("fewer_stages", True)
    advice = "num_stages=7 fits: 98,304 of 101,376 bytes. Set it in tl.range, where the loop has its own."
    assert finding["shared_memory"]["advice"] == advice
    assert job.run(script, "cuda:86", 7, traced=False).stdout == "98304\n"

    job.cli("bundle", finding["compiles"][0], "--output", job.home / "bundle.zip")
    (other := make_job()).cli("import", job.home / "bundle.zip")
    with other.traces() as traces:
        assert traces.shared_memory(finding["compiles"][0]).advice == advice


def test_of_two_arguments_that_change_together_only_the_harmless_one_gets_do_not_specialize(job):
    job.run(START + TWO_ARGUMENTS, "hip:gfx942")
    job.flush()
    with job.traces() as traces:
        reasons = traces.show(traces.compiles()[1].id).reasons
    assert {each.name: (each.remedy, each.checked) for each in reasons} == {
        "stride": ("pad", True),
        "seed": ("do_not_specialize", True),
    }


def test_untried_advice_does_not_give_up_a_stride_of_1(job):
    job.run(START + STRIDE_AND_OPTION, "cuda:90", TRITON_TRACE_PASSES="off")
    finding = finding_of(job, "recompile")
    assert (finding["name"], finding["remedy"]) == ("stride, num_warps", None)
    assert "do_not_specialize" not in finding["advice"]


@pytest.mark.long
@pytest.mark.parametrize(("target", "size"), [("cuda:90", "16384"), ("hip:gfx942", "65536")])
def test_more_warps_are_advised_with_the_line_that_spills(job, target, size):
    script = job.script(START + SPILLS.replace("16384", size) + "normalize[(1,)](Tensor(), num_warps=int(sys.argv[2]))")
    job.run(script, target, 2)
    job.flush()
    finding = finding_of(job, "spill")
    assert (finding["remedy"], finding["checked"], finding["file"]) == ("more_warps", True, str(script))
    assert "values" in script.read_text().splitlines()[finding["line"] - 1]
    warps = finding["advice"].removeprefix("num_warps=").split()[0]
    job.run(script, target, warps, TRITON_TRACE_JOB="fixed")
    job.flush()
    assert "spills nothing" in finding["advice"] and job.compiles(job="fixed")[0].spill_store_bytes == 0


@pytest.mark.long
def test_more_warps_are_not_advised_where_they_spill_too(job):
    job.run(START + SPILLS.replace("16384", "131072") + "normalize[(1,)](Tensor(), num_warps=16)", "cuda:90")
    job.flush()
    finding = finding_of(job, "spill")
    assert (finding["remedy"], finding["checked"]) == ("smaller_blocks", False)
    assert finding["details"][-1].startswith("More warps do not remove the spills: with 32 it spills")


@pytest.mark.parametrize("place", [pytest.param("folder", marks=pytest.mark.long), "collector"])
def test_a_worker_finishes_the_trials_of_a_sidecar_that_was_killed(make_job, tmp_path, place):
    job, worker = make_job(), make_job()
    spool = folder.Spool.of_this_host(str(job.dir))
    folder.make_private(spool.path)
    with contextlib.closing(locks.try_lock(spool.lock_file)):
        job.run(START + OWN_STAGES, "cuda:86", 9)
        job.run(DOOMED_SIDECAR, traced=False)
    messages = Outbox(spool.outbox).messages()
    worker.dir.mkdir()
    with Collector(tmp_path / "collector") if place == "collector" else contextlib.nullcontext(worker) as store:
        with store.traces() as traces:
            traces.take_in(
                spans=[each.spans() for each in messages if each.kind == "spans"],
                attachments=[each.attachments() for each in messages if each.kind != "spans"],
            )
            assert (len(traces.pending_trials()), traces.shared_memory("sums").checked) == (1, False)
            assert any("pending for 1 trial" in note for note in traces.report().notes)
        done = worker.cli("replay", *(["--endpoint", store.url] if place == "collector" else []))
        assert done.stdout.count("sums: 1 trial\n") == 2
        with store.traces() as traces:
            assert (traces.pending_trials(), traces.shared_memory("sums").advice[:17]) == ([], "num_stages=7 fits")
            report = traces.report()
            assert "2 trials" in report.examined and not any("trial" in note for note in report.notes)
