"""`triton-trace replay`, on a folder and beside a collector."""

import contextlib
import copy
import signal

import msgspec
import pytest

from tests.support.collector import Collector
from tests.support.jobs import spans_of, wait_until
from tests.support.stored import opened
from triton_trace.spool import locks
from triton_trace_collector.base import clock
from triton_trace_proto import attachments, folder
from triton_trace_proto.names import compiles as names
from triton_trace_proto.outbox import Outbox
from triton_trace_proto.v1.attachments_pb2 import PutRequest

pytestmark = pytest.mark.replay

PROGRAM = """
    import sys
    from tests.support import kernels
    kernels.compile_ahead("add", "hip:gfx942", BLOCK=int(sys.argv[1]))
"""
FROM_FILE = """
    import sys, triton
    from triton.backends.compiler import GPUTarget
    triton.compile(sys.argv[1], target=GPUTarget("hip", "gfx942", 64))
"""
# Turns journals into messages with no replay, as when a container ends and takes its sidecar along.
CONVERT = """
    import os
    from triton_trace.sidecar.convert.converter import Converter
    from triton_trace.sidecar.outbox.drops import DropCounter
    from triton_trace.sidecar.outbox.writer import OutboxWriter
    from triton_trace_proto import folder, outbox

    [spool] = folder.spools(os.environ["TRITON_TRACE_DIR"])
    converter = Converter(spool, OutboxWriter(outbox.Outbox(spool.outbox), drops=DropCounter()), None)
    while not converter.convert():
        pass
"""


def unreplayed(job, argument, program=PROGRAM, **variables):
    """The messages of one compile that nobody replayed, as arguments for `take_in`."""
    spool = folder.Spool.of_this_host(str(job.dir))
    folder.make_private(spool.path)
    with contextlib.closing(locks.try_lock(spool.lock_file)):
        job.run(program, argument, **variables)
        job.run(CONVERT, traced=False)
    found = Outbox(spool.outbox).messages()
    spans = [each.spans() for each in found if each.kind == "spans"]
    return {"spans": spans, "attachments": [each.attachments() for each in found if each.kind != "spans"]}


@pytest.fixture(scope="module")
def left_undone(make_job):
    """Three compiles, of which the last is Triton 3.6's."""
    return [unreplayed(make_job(triton=version), block) for version, block in ((None, 64), (None, 128), ("3.6", 64))]


def states(traces):
    return [each.passes_state for each in traces.compiles()]


@pytest.mark.long
def test_a_folder_is_finished_as_far_as_this_triton_can_and_the_other_build_is_named(make_job, left_undone):
    job = make_job(triton=None)
    job.dir.mkdir()
    with job.traces() as traces:
        for messages in left_undone:
            traces.take_in(**messages)
        needed = traces.show(traces.compiles()[2].id).inputs.triton_build
    done = job.cli("replay", check=False)
    assert done.stdout.count("add: 64 passes\n") == 2
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"1 recipe left: it needs Triton 3.6.0 (build {needed[:12]}), and this is Triton 3.9" in done.stderr
    with job.traces() as traces:
        assert states(traces) == ["verified", "verified", "pending"]
    make_job(triton="3.6").cli("replay", "--dir", job.dir)
    with job.traces() as traces:
        assert states(traces) == ["verified"] * 3
        assert any(each.machine for each in traces.lines(traces.compiles()[2].id))
    assert "No recipe is waiting" in job.cli("replay").stderr


def test_a_worker_adds_the_figures_of_a_compile_with_inline_passes(make_job):
    job, worker = make_job(triton=None), make_job(triton=None)
    worker.dir.mkdir()
    with worker.traces() as traces:
        traces.take_in(**unreplayed(job, 64, TRITON_TRACE_PASSES="inline"))
        [before] = traces.compiles()
    worker.cli("replay")
    with worker.traces() as traces:
        [after] = traces.compiles()
    assert [(row.passes_state, row.replay_state, bool(row.registers)) for row in (before, after)] == [
        ("inline", "pending", False),
        ("inline", "verified", True),
    ]


def test_retention_keeps_the_ir_that_a_waiting_recipe_starts_from(make_job, tmp_path):
    job = make_job(triton=None)
    (job.home / "empty.ttir").write_text('module { tt.func public @empty() { tt.return loc("/src/model.py":1:1) } }')
    messages = unreplayed(job, job.home / "empty.ttir", FROM_FILE)
    with opened(tmp_path) as collector:
        for request in messages["attachments"]:
            collector.put(request.attachments)
        for request in messages["spans"]:
            collector.export(request)
        collector.store.index.remove_attachments(clock.now_us() + 1)
        [pending] = collector.reader.pending_recipes(9)
        recipe = msgspec.json.decode(collector.reader.attachment(pending.recipe_id))
        assert b"@empty" in collector.reader.attachment(recipe["source"])


def test_a_recipe_that_cannot_be_read_is_left_with_a_line(make_job, left_undone):
    job, messages = make_job(triton=None), copy.deepcopy(left_undone[0])
    spans = [span for request in messages["spans"] for _, span in spans_of(request)]
    [named] = [each.value for span in spans for each in span.attributes if each.key == names.RECIPE_ID]
    job.dir.mkdir()
    with job.traces() as traces:
        traces.take_in(attachments=messages["attachments"])
        recipe = msgspec.json.decode(traces.attachment(named.string_value))
        odd = attachments.whole(msgspec.json.encode(recipe | {"warp_size": 1 << 80}))
        named.string_value = odd.digest
        traces.take_in(spans=messages["spans"], attachments=[PutRequest(attachments=[odd])])
    done = job.cli("replay", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "1 recipe left: it cannot be read" in done.stderr


@pytest.mark.long
def test_a_standing_worker_takes_recipes_as_they_arrive_and_outlives_the_collector(make_job, left_undone, tmp_path):
    job = make_job(triton=None, TMPDIR=tmp_path)
    with Collector(tmp_path / "collector", token="secret") as collector:
        command = ["-m", "triton_trace_collector", "replay", "--endpoint", collector.url]
        refused = job.run(command, traced=False, check=False)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1) and "token" in refused.stderr
        worker = job.start([*command, "--follow"], traced=False, TRITON_TRACE_TOKEN="secret")
        collector.send(**left_undone[0])
        assert "add: 64 passes" in worker.stdout.readline()
        with collector.traces() as traces:
            wait_until(lambda: states(traces) == ["verified"], "the first replay")
        collector.kill()
        assert any("trying again" in line for line in worker.stderr)
        collector.start().send(**left_undone[1])
        with collector.traces() as traces:
            wait_until(lambda: states(traces) == ["verified"] * 2, "the second replay")
        worker.send_signal(signal.SIGTERM)
        worker.communicate()
    assert worker.returncode == 0
    assert not list(tmp_path.glob("triton-trace-replay-*"))
