"""`compare --fail-on` on scripted situations. tests/e2e runs it on the real compiler."""

import pytest

from tests.support.memory import MemoryReader
from triton_trace_collector.analysis.compare import compare
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import Inputs


@pytest.fixture
def reader():
    return MemoryReader()


BASE = {"registers": 100, "spill_store_bytes": 0, "shared_bytes": 1024, "instructions": "a"}
TIMED = {"gpu_median_us": 100.0, "gpu_reading": "held"}


@pytest.mark.parametrize(
    ("change", "rule", "verdict"),
    [
        ({}, "any,code,added,removed", "pass"),
        ({"registers": 108}, "registers", "broken"),
        ({"registers": 108}, "registers=8", "pass"),
        ({"registers": 108}, " Registers = 5% ", "broken"),
        ({"registers": 108}, "any,registers=8", "pass"),
        ({"registers": 90}, "any", "pass"),
        ({"spill_store_bytes": 4}, "spills=500%", "broken"),
        ({"spill_store_bytes": None}, "spills", "undecided"),
        ({"spill_store_bytes": None}, "any", "undecided"),
        ({"shared_bytes": 2048}, "shared_memory=1KiB", "pass"),
        ({"duration_ms": 1200.0}, "compile-time", "pass"),
        ({"duration_ms": 1300.0}, "compile-time", "broken"),
        ({"duration_ms": 1300.0}, "compile-time=0.5s", "pass"),
        ({"cache": "hit"}, "compile-time", "undecided"),
        ({"cache": "hit"}, "any", "pass"),
        ({"gpu_median_us": 115.0}, "launch-time", "broken"),
        ({"gpu_median_us": 115.0, "gpu_reading": "idle"}, "launch-time", "undecided"),
        ({"status": "crashed"}, "failures", "broken"),
        ({"status": "failed", "rejected": True}, "failures", "pass"),
        ({"status": "running"}, "failures", "undecided"),
        ({"status": "lost"}, "any", "undecided"),
        ({"instructions": "b"}, "code", "broken"),
        ({"instructions": None}, "code", "undecided"),
        ({"kernel": "renamed"}, "added", "broken"),
        ({"kernel": "renamed"}, "removed", "broken"),
        ({"kernel": "renamed"}, "spills", "undecided"),
    ],
)
def test_the_gate(reader, change, rule, verdict):
    reader.add(job="a", **BASE, **TIMED)
    reader.add(job="b", **BASE | TIMED | change)
    result = compare(reader, "a", "b", rule)
    assert ("broken" if result.violations else "undecided" if result.unchecked else "pass") == verdict


@pytest.mark.parametrize("reading", ["busy", "idle"])
def test_times_from_plain_events_decide_no_gate(reader, reading):
    for job, microseconds in (("a", 100.0), ("b", 300.0)):
        reader.add(job=job, **BASE, gpu_median_us=microseconds, gpu_reading=reading)
    result = compare(reader, "a", "b", "launch-time")
    assert (result.violations, bool(result.unchecked)) == ([], True)


@pytest.mark.parametrize("rule", ["speed", "registers=many", "compile-time=20", "code=1", "spills=-1", "", " , "])
def test_a_bad_rule_is_refused_before_any_job_is_read(reader, rule):
    with pytest.raises(TraceError, match="--fail-on"):
        compare(reader, "a", "b", rule)


@pytest.mark.parametrize("option", ["waves_per_eu", "debug"])
def test_variants_that_differ_in_any_option_meet_their_own_on_another_triton(reader, option):
    for job, values in (("a", (0, 1)), ("b", (1, 0))):
        for value in values:
            inputs = Inputs(options={option: value}, triton_build=job)
            reader.add(job=job, hash=f"{job}{value}", inputs=inputs, registers=100 + value, instructions="same")
    result = compare(reader, "a", "b", "registers")
    assert (sorted(change.variant for change in result.kernels), result.violations) == (
        [f"{option}=0", f"{option}=1"],
        [],
    )


def test_a_failure_on_one_rank_does_not_hide_behind_the_others(reader):
    reader.add(job="a")
    for rank in range(3):
        reader.add(job="b", rank=rank, status="failed" if rank == 1 else "ok")
    assert [violation.message for violation in compare(reader, "a", "b", "failures").violations] == [
        "k failed, and did not before"
    ]
