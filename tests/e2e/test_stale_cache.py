"""A cache hit on code that was built from a value which has changed since, and hits that only look like one."""

from types import SimpleNamespace

import pytest

pytestmark = pytest.mark.versions

PROGRAM = '''
import os, sys, types

import triton.language as tl

import triton_trace
from tests.support.kernel_files import define
from tests.support.kernels import Tensor
from triton_trace import nogpu

nogpu.install("cuda:90")
triton_trace.disable()
KERNEL = """
@triton.jit
def helper(x):
    return x * settings.SCALE

@triton.constexpr_function
def computed():
    return settings.model.depth * 2

@triton.jit
def NAME(out, FLAG: tl.constexpr, CONFIG: tl.constexpr):
    i = tl.arange(0, 64)
    x = tl.load(out + i)
    BODY
    tl.store(out + i, x)
"""
BODIES = {
    "attribute": "x = x * settings.SCALE",
    "callee": "x = helper(x)",
    "nested": "x += settings.model.depth",
    "of_class": "x = x + settings.Pair.first",
    "of_argument": "x = x * CONFIG.scale",
    "dtype": "x = x.to(DTYPE).to(tl.float32)",
    "alias": "x = exp(x)",
    "folded": "x = x * (settings.SCALE * 2)",
    "text": "x = x + (1 if settings.MODE == 'secret-0' else 2)",
    "at_compile_time": "x = x * computed()",
    "dead_branch": "if FLAG:\\n        x = x * settings.SCALE",
    "dead_callee": "if FLAG:\\n        x = helper(x)",
    "dead_operand": "x = x * (settings.SCALE if FLAG else 5.0)",
    "other_element": "x = x * settings.SIZES[0]",
    "unchanged": "x = x * settings.TENTH + settings.BIG - tl.full([64], settings.TENTH, tl.float16) * settings.TINY",
    "unchanged_folded": "x = x * (settings.TENTH * 3) + (FLAG + settings.BIG)",
    "passed": "x = x * CONFIG",
}


def launch(run, names):
    settings = types.ModuleType("settings")
    scale = 2.0 + run
    vars(settings).update(SCALE=tl.constexpr(scale), model=types.SimpleNamespace(depth=7 + run), MODE=f"secret-{run}")
    vars(settings).update(SIZES=(5, run), TENTH=0.1, BIG=2**31 + 1, TINY=-1e-9)
    values = {"settings": settings, "DTYPE": [tl.float16, tl.bfloat16][run], "exp": [tl.exp, tl.exp2][run]}
    settings.Pair = type("Pair", (), {"first": scale})
    for name in names:
        config = scale if name == "passed" else type("Config", (), {"scale": scale})
        define(name, KERNEL.replace("BODY", BODIES[name]), **values)(Tensor(), False, config)


triton_trace.enable(job="first")
launch(0, BODIES)
triton_trace.disable()
triton_trace.enable(job="same")
launch(0, BODIES)
triton_trace.disable()
for folder in (os.environ["TRITON_TRACE_DIR"], sys.argv[1]):
    triton_trace.enable(job="changed", dir=folder)
    launch(1, BODIES)
    triton_trace.disable()
os.environ["TRITON_CACHE_DIR"] += "-new"
triton_trace.enable(job="rebuilt")
launch(1, ["attribute"])
'''
STALE = {
    "attribute": ("settings.SCALE", "2.0", "3.0"),
    "callee": ("settings.SCALE", "2.0", "3.0"),
    "nested": ("settings.model.depth", "7", "8"),
    "of_class": ("settings.Pair.first", "2.0", "3.0"),
    "of_argument": ("CONFIG.scale", "2.0", "3.0"),
}


@pytest.fixture(scope="module")
def run(make_job):
    job, elsewhere = make_job(), make_job()
    job.run(PROGRAM, elsewhere.dir)
    with job.traces() as traces, elsewhere.traces() as alone:
        yield SimpleNamespace(job=job, traces=traces, alone=alone)


def stale(traces, job):
    found = {}
    for row in traces.compiles(job=job):
        for reason in traces.why(row.id).reasons:
            if reason.cause == "stale":
                found[row.kernel] = (reason.name, reason.before, reason.after)
    return found


def test_the_record_shows_every_changed_value_that_the_code_uses(run):
    found = stale(run.traces, "changed")
    assert "secret" not in str(found.pop("text"))
    assert found == STALE | {
        "dtype": ("DTYPE", "triton.language.float16", "triton.language.bfloat16"),
        "alias": ("exp", "triton.language.math.exp", "triton.language.math.exp2"),
        "folded": ("settings.SCALE", "2.0", "3.0"),
        "at_compile_time": ("settings.model.depth", "7", "8"),
    }


def test_the_cached_ir_shows_a_changed_number_when_the_first_compile_is_not_on_record(run):
    found = stale(run.alone, "changed")
    assert found == STALE
    assert any("Stale code cannot be ruled out" in note for note in run.alone.report("changed").notes)


def test_values_that_did_not_change_raise_no_alarm(run):
    report = run.traces.report("same")
    assert report.cache_hits == report.compiles
    assert not [each for each in report.findings if each.severity != "info"]
    assert not any("Stale" in note for note in report.notes)


@pytest.mark.remedy("pass_constexpr")
def test_the_finding_is_an_error_at_the_line_that_reads_the_value(run):
    findings = {each.kernel: each for each in run.traces.report("changed").findings if each.kind == "stale_cache"}
    finding = findings["callee"]
    assert (finding.severity, finding.name, finding.remedy) == ("error", "settings.SCALE", "pass_constexpr")
    assert (finding.file, finding.line) == (str(run.job.home / "callee.py"), 6)
    assert "passed" not in findings
    assert run.traces.compiles(job="changed", kernel="passed")[0].cache == "miss"


def test_why_does_not_blame_the_cache_for_different_code(run):
    why = run.traces.why(run.traces.compiles(job="rebuilt")[0].id)
    assert [(reason.kind, reason.cause, reason.name) for reason in why.reasons] == [
        ("code", "unkeyed", "settings.SCALE")
    ]
    assert (why.identical_code, why.seconds_lost) == (False, 0)
