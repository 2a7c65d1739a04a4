"""PASSES=inline and off."""

import re

import pytest

pytestmark = pytest.mark.versions

PROGRAM = """
    import hashlib
    from tests.support import kernels
    for target in ("cuda:90", "hip:gfx942"):
        kernel = kernels.compile_ahead("add", target)
        print(kernel.hash, hashlib.sha256((kernel.asm.get("ptx") or kernel.asm["amdgcn"]).encode()).hexdigest())
"""
FAILING = """
    import traceback
    from tests.support import troubles
    troubles.on("cuda:90")
    try:
        troubles.TROUBLES["failed_pass"]()
    except RuntimeError:
        print(traceback.format_exc())
"""


def test_inline_passes_follow_the_dump_and_change_nothing(job):
    dumping = {"MLIR_ENABLE_DUMP": "1", "TRITON_ALWAYS_COMPILE": "1"}
    script = job.script(PROGRAM)
    untraced = job.run(script, traced=False, **dumping)
    traced = job.run(script, TRITON_TRACE_PASSES="inline", **dumping)
    assert (traced.stdout, traced.stderr) == (untraced.stdout, untraced.stderr)
    dumped = iter(re.findall(r"IR Dump Before \S+ \(?([\w-]+)", untraced.stderr))  # with nested passes
    with job.traces() as traces:
        details = [traces.show(each.id) for each in traces.compiles()]
        assert [(each.passes_state, each.passes_timing) for each in details] == [("inline", "wall")] * 2
        assert all(step.name in dumped for each in details for step in each.passes) and not list(dumped)
        for each in details:
            last = max(step.index for step in each.passes if step.stage == "ttgir")
            assert traces.ir(each.id, pass_index=last) == traces.ir(each.id, stage="ttgir")
            assert {step.changed for step in each.passes} == {True, False}


def test_a_pass_that_fails_inline_is_named_and_raises_as_untraced(job):
    script = job.script(FAILING)
    assert job.run(script, TRITON_TRACE_PASSES="inline").stdout == job.run(script, traced=False).stdout != ""
    [detail] = job.details()
    assert (detail.status, detail.passes[-1].ir) == ("failed", None)
    assert detail.error.pass_name == detail.passes[-1].name
    assert detail.error.last_ir == detail.passes[-2].ir


def test_a_reproducer_still_holds_the_whole_pipeline(job):
    script = job.script(PROGRAM)

    def reproducers(name, **variables):
        (job.home / name).mkdir()
        job.run(script, TRITON_REPRODUCER_PATH=job.home / name / "r", TRITON_ALWAYS_COMPILE="1", **variables)
        return {path.name: path.read_text() for path in (job.home / name).iterdir()}

    assert reproducers("traced", TRITON_TRACE_PASSES="inline") == reproducers("untraced", traced=False) != {}


def test_off_keeps_the_stages_and_replays_nothing(job):
    job.run(PROGRAM, TRITON_TRACE_PASSES="off")
    job.flush()
    assert [(each.passes_state, each.passes, len(each.stages)) for each in job.details()] == [("off", [], 6)] * 2
    assert not list(job.dir.glob("spool/*/replayed/*"))


def test_figures_and_diagnostics_still_come_from_replay(job):
    for program in (PROGRAM, FAILING):
        job.run(program, TRITON_TRACE_PASSES="inline")
    job.flush()
    nvidia, amd, failed = job.details()
    assert {(each.passes_state, each.replay_state) for each in (nvidia, amd, failed)} == {("inline", "verified")}
    assert nvidia.registers == nvidia.resources.registers > 0 == nvidia.resources.spill_store_bytes
    assert "error:" in failed.error.diagnostics and failed.error.last_ir == failed.passes[-2].ir
