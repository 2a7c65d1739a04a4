"""What a compile's row, detail and trace say, given its spans."""

import pytest

from tests.support import spans
from tests.support.spans import MS, START_NS, Process
from tests.support.stored import *  # noqa: F403
from tests.support.stored import SECOND, rows, send, spans_in
from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.queries import records
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

FAILED, CRASHED = {"status": "failed", "stage": "ttgir"}, {"status": "crashed", "stage": "ttgir"}


def test_passes_state(collector):
    cases = [
        ({}, None, "pending"),
        ({}, {}, "verified"),
        ({}, {"inline": True}, "inline"),
        ({}, {"outcome": "gave_up"}, "failed"),
        ({}, {"code_fingerprint": "other"}, "diverged"),
        ({}, {"outcome": "failed", "stage": "llir"}, "diverged"),
        ({"attributes": {names.CODE_FINGERPRINT: None}}, {}, "unverified"),
        ({"attributes": {names.PASSES_MODE: "off"}}, {}, "off"),
        ({"status": "failed", "stage": "source", "attributes": {names.RECIPE_ID: None}}, None, "off"),
        (FAILED, {"outcome": "failed", "stage": "ttgir"}, "verified"),
        (FAILED, {"outcome": "failed", "stage": "llir"}, "diverged"),
        (FAILED, {}, "diverged"),
        (FAILED | {"attributes": {names.ERROR_TYPE: "KeyboardInterrupt"}}, {}, "unverified"),
        (FAILED | {"attributes": {names.ERROR_TYPE: "PermissionError"}}, {}, "unverified"),
        (CRASHED, {"outcome": "crashed", "stage": "ttgir"}, "verified"),
        (CRASHED, {}, "unverified"),
        ({"status": "running", "stage": "llir"}, {}, "unverified"),
    ]
    process = Process()
    for variant, (job, replay, _) in enumerate(cases):
        compiled = process.compile("k", variant, **job)
        if replay is not None:
            process.replay(compiled, warnings=["careful"], **replay)
    send(collector, process)
    details = [collector.reader.detail(row.id) for row in rows(collector)]
    assert [detail.passes_state for detail in details] == [state for _, _, state in cases]
    for detail in details:
        assert (detail.passes_note is None) == (detail.passes_state in ("verified", "inline"))
        if detail.passes_state == "diverged" or detail.status == "running":
            assert (detail.registers, detail.warnings, detail.resources.warnings) == (None, 0, [])
            assert detail.error is None or detail.error.pass_name is None
    assert (details[1].resources.registers, details[1].resources.warnings) == (32, ["careful"])


def test_another_rank_gets_the_passes_and_the_error_in_its_own_paths(collector):
    first, second = Process(rank=0), Process(rank=1)
    first.replay(first.compile("k", **CRASHED), "crashed", stage="ttgir")
    other = second.compile("k", **CRASHED)
    send(collector, first, second)
    detail = collector.reader.detail(other.id)
    assert (detail.error.type, detail.error.pass_name) == ("Trouble", "tritongpu-coalesce")
    assert detail.error.diagnostics == "/home/train-1/model.py:1: no"
    assert detail.error.last_ir == detail.passes[1].ir
    assert records.ir(collector.reader, other.id, pass_index=1) == spans.ir_text(
        "k", 0, "pass canonicalize", second.folder
    )
    assert records.ir(collector.reader, other.id) == other.stages["ttir"]
    for asked, message in [
        ({"pass_index": 2}, "left no IR"),
        ({"pass_index": -1}, "0 to 2"),
        ({"stage": "ptx"}, "ttir"),
    ]:
        with pytest.raises(NotFoundError, match=message):
            records.ir(collector.reader, other.id, **asked)
    assert collector.reader.compile_with(ids.digest(other.stages["ttir"])) == other.id
    assert collector.reader.detail(collector.reader.compile_with(detail.passes[0].ir)).rank == 0
    assert collector.reader.compile_with("0" * 64) is None


def test_launch_counts_and_times(collector):
    parent, child = Process(), Process(name="forked")
    exact, killed, unsummed, idle = (parent.compile("k", variant) for variant in range(4))
    parent.compile("jax", attributes={names.LAUNCHES_COUNTED: False})
    parent.summary(exact, 10, sequence=0, final=False, idle=[90])
    parent.summary(exact, 30, sequence=1, count=20, benchmark=7, idle=[90], busy=[14], held=[10, 10, 10])
    child.summary(exact, 5, held=[1000])
    parent.summary(killed, 3)
    child.summary(killed, 4, final=False)
    for index in range(3):
        parent.launch(unsummed, index, gpu_us=50, benchmark=index == 0)
    parent.summary(idle, 2, idle=[90])
    send(collector, parent, child)
    listed = rows(collector)
    assert [(row.launches, row.launches_complete, row.gpu_reading) for row in listed] == [
        (35, True, "held"),
        (7, False, None),
        (2, False, "held"),
        (2, True, "idle"),
        (None, None, None),
    ]
    times = collector.reader.detail(exact.id).launch_times
    assert (times.samples, times.idle_samples, listed[0].benchmark_launches) == (4, 1, 7)
    assert (times.p50_us, times.p99_us, times.mean_us) == pytest.approx((10, 1000, 257.5), rel=0.012)
    assert listed[0].gpu_total_ms == pytest.approx(35 * times.mean_us / 1000)
    assert sorted(window.count for window in collector.reader.launch_windows(exact.id)) == [5, 10, 20]


def test_a_failed_load_fails_the_compile_unless_an_autotuner_went_on(collector):
    process, tuning = Process(), "a" * 32
    alone, loser = process.compile("alone"), process.compile("loser", attributes={names.AUTOTUNE_ID: tuning})
    for compiled in (alone, loser):
        process.load(compiled, fails=True)
        process.replay(compiled)
    send(collector, process)
    assert collector.reader.jobs()[0].failed == 2
    process.autotune(tuning, [loser])
    send(collector, process)
    assert [(row.status, row.stage, row.rejected, row.passes_state) for row in rows(collector)] == [
        ("failed", "load", False, "verified"),
        ("failed", "load", True, "verified"),
    ]
    error = collector.reader.detail(alone.id).error
    assert (error.type, error.required, error.limit) == ("OutOfResources", 1024, 512)
    assert collector.reader.jobs()[0].failed == 1
    assert collector.reader.autotunes(id=loser.id) == collector.reader.autotunes(job="train") != []


@pytest.mark.parametrize("skew_hours", [-5, 5])
def test_running_and_lost_go_by_the_receivers_clock(collector, later, skew_hours):
    process = Process(start_ns=START_NS + skew_hours * 3_600_000 * MS)
    stuck = process.compile("stuck", status="running", stage="llir")
    send(collector, process)
    later(20 * SECOND)
    (row,) = rows(collector, status="running")
    assert (row.stage, collector.reader.jobs()[0].running) == ("llir", 1) and 20_000 < row.duration_ms < 30_000
    root, *stages = sorted(spans_in(collector.view.get(stuck.id, "")), key=lambda span: span.parent_span_id)
    assert (root.name, Attributes.of(root.attributes)[names.STATUS]) == ("compile stuck", "running")
    assert not root.parent_span_id and {stage.parent_span_id for stage in stages} == {root.span_id}
    later(11 * SECOND)
    assert [row.status for row in rows(collector)] == ["lost"] and rows(collector, status="running") == []
    assert len(rows(collector, status="lost", limit=5)) == 1 and collector.reader.jobs()[0].running == 0


def test_a_compile_that_its_sidecar_calls_lost_is_lost_at_once(collector):
    process = Process()
    process.compile(status="running", stage="llir", attributes={names.STATUS: "lost", names.CACHE: None})
    send(collector, process)
    assert [(row.status, row.cache) for row in rows(collector)] == [("lost", None)]


def test_a_clock_that_steps_back_gives_no_negative_duration(collector):
    process = Process()
    compiled = process.compile()
    process.replay(compiled)
    process.summary(compiled, 1)
    for span in process.spans:
        span.end_time_unix_nano = span.start_time_unix_nano - 3000 * MS
    send(collector, process)
    detail, (window,) = collector.reader.detail(compiled.id), collector.reader.launch_windows(compiled.id)
    assert {detail.duration_ms, *(stage.duration_ms for stage in detail.stages), window.end_us - window.start_us} == {0}
    assert all(
        span.end_time_unix_nano >= span.start_time_unix_nano for span in spans_in(collector.view.get(compiled.id, ""))
    )


def test_every_compile_of_a_recipe_shows_its_passes_once(collector):
    first, second = Process(rank=0), Process(rank=1)
    miss, hit = first.compile(), second.compile(cache="hit")
    first.replay(miss)
    first.span("pass inline", common.KIND_PASS, miss.id, ("the sidecar's own copy",))
    send(collector, first, second)
    for compiled, parents in [(miss, {"stage ttir", "stage ttgir", "stage llir"}), (hit, {"replay"})]:
        shown = {span.span_id: span for span in spans_in(collector.view.get(compiled.id, "http://here"))}
        passes = [span for span in shown.values() if span.name.startswith("pass ")]
        assert [span.name for span in passes] == [f"pass {name}" for _, name in spans.PASSES]
        assert {shown[span.parent_span_id].name for span in passes} == parents
        for span in shown.values():
            known, parent = Attributes.of(span.attributes), shown.get(span.parent_span_id, span)
            assert parent.start_time_unix_nano <= span.start_time_unix_nano
            assert span.end_time_unix_nano <= parent.end_time_unix_nano
            if names.IR_DIGEST in known:
                assert known[names.IR_URL] == f"http://here/ir/{known[names.IR_DIGEST]}"


def test_a_warm_run_finds_the_models_lines_by_hash(collector):
    cold, warm = Process("cold"), Process("warm")
    compiled = cold.compile(attributes={names.FRONTEND: "inductor"})
    lines = '[{"file": "model.py", "line": 7}]'
    known = {names.HASH: ids.digest(b"hash add 0"), names.MODEL_LINES: lines, names.TORCH_DIRECTION: "backward"}
    cold.span("origin", common.KIND_ORIGIN, compiled.id, ("origin",), known)
    hit = warm.compile(cache="hit", attributes={names.FRONTEND: "inductor"})
    warm.summary(hit, 3)
    warm.summary(compiled, 4)
    send(collector, cold, warm)
    origins = [collector.reader.detail(one.id).torch for one in (compiled, hit)]
    assert [(origin.direction, origin.model_lines[0].line) for origin in origins] == [("backward", 7), (None, 7)]
    assert sorted(span.name for span in spans_in(collector.reader.spans(hit.id))) == [
        "compile add",
        "launches add",
        "origin",
    ]
