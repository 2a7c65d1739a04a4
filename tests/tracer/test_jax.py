"""The real jax-triton, each release in its own environment, lowering for a GPU that is not there."""

import json
import os
import subprocess

import pytest

from tests.support import examples
from tests.support.programs import ROOT, TOOLS
from triton_trace.spool import starter

pytestmark = pytest.mark.integration

PROGRAM = """
import json, os, sys, traceback

if sys.argv[1] == "traced":  # as by the variable alone, so that tracing starts in the midst of jax_triton's import
    os.environ["TRITON_TRACE_ENABLE"] = "1"
    import triton_trace._activate

import jax, jax_triton, triton, triton.language as tl

if sys.argv[1] == "traced":
    events = []
    triton_trace.on_compile(lambda event: events.append([event.kernel, event.status, event.ir.get("ptx")]))

@triton.jit
def negate(x_ptr, out_ptr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out_ptr + at, -tl.load(x_ptr + at))

@triton.jit
def center(x_ptr, out_ptr, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + at)
    tl.store(out_ptr + at, x - tl.sum(x) / BLOCK)

tuned = triton.autotune([triton.Config({"BLOCK": 128}, num_warps=n) for n in (1, 2)], key=[])(center)

def call(kernel, x, **meta):
    return jax_triton.triton_call(x, kernel=kernel, out_shape=x, grid=(1,), compute_capability=90, **meta)

def lower(function):
    traced = jax.jit(function).trace(jax.ShapeDtypeStruct((128,), "float32"))
    return traced.lower(lowering_platforms=("cuda",)).as_text()

result = {"program": lower(lambda x: call(negate, call(tuned, call(negate, x, BLOCK=128)), BLOCK=128)), "errors": []}
for meta in ({"BLOCK": 100}, {"BLOCK": 128, "num_warps": 3}):
    try:
        lower(lambda x: call(negate, x, **meta))
    except Exception:
        result["errors"].append(traceback.format_exc())
print(json.dumps({**result, "events": globals().get("events")}))
"""


class Environment:
    def __init__(self, job, release):
        self.job = job
        self.python = TOOLS / f"jax-triton-{release}" / "bin" / "python"
        if not self.python.exists():
            pytest.skip(f"jax-triton {release} is not installed; .ci/setup.d/frontends.sh installs it")

    def run(self, script, *arguments):
        """The tracer needs only the standard library there. Its sidecar runs on our interpreter, as under `run`."""
        path = os.pathsep.join([str(ROOT / "tracer"), str(ROOT / "proto")])
        variables = self.job.environment(traced=False, PYTHONPATH=path, JAX_PLATFORMS="cpu")
        variables |= starter.interpreter_variables()
        done = subprocess.run([self.python, script, *arguments], env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module", params=[pytest.param("0.3", marks=pytest.mark.long), "0.4"])
def environment(request, make_job):
    return Environment(make_job(replay=True, triton=None), request.param)


@pytest.fixture(scope="module")
def outputs(environment):
    script = environment.job.script(PROGRAM)
    results = {mode: json.loads(environment.run(script, mode)) for mode in ("traced", "untraced")}
    environment.job.flush()
    return results


def test_the_program_and_its_errors_are_those_of_the_untraced_run(outputs):
    assert "triton_kernel_call" in outputs["traced"]["program"]
    assert outputs["traced"]["program"] == outputs["untraced"]["program"]
    assert len(outputs["traced"]["errors"]) == 2
    assert outputs["traced"]["errors"] == outputs["untraced"]["errors"]


def test_each_compile_has_its_own_name_stages_and_verified_passes(environment, outputs):
    details = environment.job.details(status="ok")
    assert [(each.kernel, each.inputs.options["num_warps"]) for each in details] == [
        ("negate", 4),
        ("center", 1),
        ("center", 2),
    ]
    for detail in details:
        assert (detail.frontend, detail.target, detail.cache) == ("jax", "cuda:90", "miss")
        assert [stage.name for stage in detail.stages] == ["source", "ttir", "ttgir", "llir", "ptx"]
        assert detail.passes_state == "verified", detail.passes_note
        assert "tritongpu-coalesce" in [each.name for each in detail.passes]
        assert detail.signature == "x_ptr: *fp32, out_ptr: *fp32, BLOCK=128"
        assert detail.call_site.file.endswith("script1.py")
    assert len({detail.hash for detail in details} - {None}) == 3


def test_launches_are_unknown(environment, outputs):
    assert {compile.launches for compile in environment.job.compiles(status="ok")} == {None}


def test_failures_have_their_stage_and_line(environment, outputs):
    in_source, in_options = (detail.error for detail in environment.job.details(status="failed"))
    assert (in_source.stage, in_source.message) == ("source", "arange's range must be a power of 2")
    assert PROGRAM.splitlines()[in_source.line].strip() == "at = tl.arange(0, BLOCK)"
    assert (in_options.stage, in_options.message) == ("options", "num_warps must be a power of 2")


def test_callbacks_get_every_compile(outputs):
    events = outputs["traced"]["events"]
    assert [event[:2] for event in events] == [["negate", "ok"], *[["center", "ok"]] * 2, *[["negate", "failed"]] * 2]
    assert all(f".entry {kernel}(" in ptx for kernel, status, ptx in events if status == "ok")


def test_the_docs_example(job):
    job.variables["TRITON_TRACE_PASSES"] = "off"
    examples.assert_shows(Environment(job, "0.4").run(job.script(examples.script("jax.md"))), "jax.md")


@pytest.mark.long
def test_a_compile_after_warm_up_is_refused_and_is_no_failed_compile(environment, job):
    program = (
        PROGRAM.partition("result = {")[0]
        + """
triton_trace.enable(after_warm="raise")
lower(lambda x: call(negate, x, BLOCK=128))
triton_trace.mark("warm")
lower(lambda x: call(negate, x, BLOCK=128))
try:
    lower(lambda x: call(negate, x, BLOCK=64))
except triton_trace.AfterWarmError as error:
    print(error)
"""
    )
    own = Environment(job, environment.python.parts[-3].removeprefix("jax-triton-"))
    message = own.run(job.script(program), "traced")
    assert "refused a compile or load of negate" in message and "BLOCK=64" in message
    assert [row.status for row in job.compiles()] == ["ok"]
