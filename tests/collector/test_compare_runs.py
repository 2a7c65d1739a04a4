"""`compare` on jobs whose name was used for several runs or commands."""

import itertools

import pytest

from tests.support.memory import MemoryReader
from triton_trace_collector.analysis.compare import compare
from triton_trace_collector.model.compiles import Inputs, SourceFunction


def kernel(text="good", warps=8, name="k", line=1, **fields):
    inputs = Inputs(
        options={"num_warps": warps}, functions=[SourceFunction(name=name, file="k.py", line=line, digest=text)]
    )
    figures = {"registers": 100, "spill_store_bytes": 0, "shared_bytes": 1024, "gpu_median_us": 100.0}
    identity = {"kernel": name, "hash": f"{name} {text} {warps}", "inputs": inputs, "instructions": f"{text} {warps}"}
    return {**figures, **identity, "gpu_reading": "held", **fields}


def jobs(**runs_by_job):
    """Each run is a list of compiles, with one process for each of its ranks."""
    reader, numbers = MemoryReader(), itertools.count()
    for job, runs in runs_by_job.items():
        for number, run in zip(numbers, runs, strict=False):
            for fields in run:
                reader.add(**{"job": job, "process": f"{number} {fields.get('rank')}", **fields})
    return reader


def verdict(rule, main, patch):
    result = compare(jobs(main=main, patch=patch), "main", "patch", rule)
    return "broken" if result.violations else "undecided" if result.unchecked else "pass"


GOOD, OTHER = kernel(), kernel(name="other")
SPILLS = {"spill_store_bytes": 1516}
REGRESSIONS = {
    "spills": SPILLS,
    "registers": {"registers": 255},
    "shared-memory": {"shared_bytes": 4096},
    "compile-time": {"duration_ms": 5000.0},
    "launch-time": {"gpu_median_us": 200.0},
    "failures": {"status": "failed"},
    "code": {"instructions": "worse"},
}


@pytest.mark.parametrize("rule", REGRESSIONS)
@pytest.mark.parametrize("cause", [{"text": "edited"}, {"text": "edited", "line": 9}, {"warps": 4}, {}], ids=str)
@pytest.mark.parametrize(("main", "patch"), [("g", "gb"), ("g", "gggb"), ("g", "bgb"), ("bg", "b"), ("bg", "gb")])
def test_a_stale_compile_shields_no_newer_one(rule, cause, main, patch):
    runs = {"g": [GOOD], "b": [kernel(**cause, **REGRESSIONS[rule])]}
    assert verdict(rule, [runs[each] for each in main], [runs[each] for each in patch]) == "broken"


@pytest.mark.parametrize("rule", REGRESSIONS)
@pytest.mark.parametrize("cause", [{"text": "edited"}, {}], ids=str)
def test_a_regression_that_a_later_run_undid_is_gone(rule, cause):
    assert verdict(rule, [[GOOD]], [[kernel(**cause, **REGRESSIONS[rule])], [GOOD]]) == "pass"


def test_a_stale_run_hides_no_added_or_removed_kernel():
    both, rerun = [[GOOD, OTHER]], [[GOOD, OTHER], [GOOD]]
    assert (verdict("removed", both, rerun), verdict("added", rerun, both)) == ("broken", "broken")
    assert verdict("added", [[GOOD]], [[GOOD], [kernel(warps=4)]]) == "broken"
    assert verdict("any,code,added,removed", rerun, rerun) == "pass"


def test_a_rerun_on_fewer_ranks_is_not_outvoted():
    stale = [kernel(rank=rank, duration_ms=1000.0) for rank in range(2)] + [kernel(rank=2, start_us=25_000_000)]
    assert verdict("launch-time", [[GOOD]], [stale, [kernel(rank=0, gpu_median_us=200.0)]]) == "broken"


def test_a_rerun_that_hits_the_cache_keeps_the_compile_time():
    assert verdict("compile-time", [[GOOD]], [[kernel(duration_ms=5000.0)], [kernel(cache="hit")]]) == "broken"


@pytest.mark.parametrize("earlier", [kernel(name="other", **SPILLS), kernel(warps=4, **SPILLS)])
def test_an_earlier_command_still_counts(earlier):
    assert verdict("spills", [[GOOD, OTHER]], [[earlier], [GOOD]]) == "broken"


@pytest.mark.parametrize(
    "apart", [({"command": ["python", "a.py"]}, {"command": ["python", "b.py"]}), ({"run": "one"}, {"run": "one"})]
)
def test_commands_and_the_processes_of_one_run_may_come_in_any_order(apart):
    first, second = [kernel(**apart[0])], [kernel(warps=4, **SPILLS, **apart[1])]
    assert verdict("any,code,added,removed", [second, first], [first, second]) == "pass"


@pytest.mark.parametrize(
    ("added", "rule", "expected"),
    [
        (kernel(warps=4, **SPILLS), "any", "broken"),
        (kernel(warps=4, **SPILLS), "spills=2000", "pass"),
        (kernel(warps=4, registers=109), "registers=8", "broken"),
        (kernel(warps=4, shared_bytes=2048), "shared-memory", "broken"),
        (kernel(warps=4, spill_store_bytes=None), "spills", "undecided"),
        (kernel(warps=4), "any", "pass"),
        (kernel(name="new", **SPILLS), "spills", "broken"),
        (kernel(name="new", registers=255), "any", "pass"),
    ],
)
def test_resource_rules_cover_added_variants(added, rule, expected):
    assert verdict(rule, [[GOOD]], [[GOOD, added]]) == expected


@pytest.mark.parametrize("before", [{}, {"status": "lost"}])
def test_a_rejected_config_or_a_lost_compile_hides_no_failure(before):
    failures = [kernel(status="failed", rejected=True), kernel(status="failed")]
    assert verdict("failures", [[kernel(**before)]], [failures]) == "broken"
