"""Can you share your code and your command? A bundle opens elsewhere, and its script makes the same code."""

import json
import re
import socket
from types import SimpleNamespace

import pytest

import triton_trace_collector
from tests.support.bundles import files_of, unpack
from tests.support.jobs import Job

FOLDER = "secret plans/zoë"
HELPERS = """
import triton
import triton.language as tl
from triton.language.extra.libdevice import erf as error_function

SCALE = tl.constexpr(3.0)


@triton.jit
def squash(x):
    return error_function(x) * SCALE


@triton.jit(noinline=True)
def nudge(x):
    return x + 1
"""
PROGRAM = '''
import enum

import torch
import triton
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

import helpers
from helpers import nudge as renamed
from triton_trace import nogpu

SCALE = tl.constexpr(5.0)
TOKEN = "a secret that no kernel reads"


@triton.jit
def squash(x):
    return helpers.squash(x) * SCALE


@triton.jit
def negate(x):
    return -x


@triton.jit
def mixed(data, pair, n, KIND: tl.constexpr, LAST: tl.constexpr, NOTE: tl.constexpr, LOW: tl.constexpr):
    """Quotes \\""" and ``` stay text. TOKEN"""
    lanes = tl.arange(0, 32)
    tl.device_assert(n > 0, "n")
    values = tl.maximum(squash(tl.load(data + lanes * pair[1], mask=lanes < n)), LOW) + renamed(n)
    tl.store(pair[0] + lanes, LAST(values).to(KIND).to(tl.float32))


@gluon.jit
def laid_out(data, LAYOUT: gl.constexpr):
    places = data + gl.arange(0, 128, layout=LAYOUT)
    gl.store(places, gl.load(places) + 1)


class Mode(enum.IntEnum):
    TWICE = 2


@triton.jit
def opaque(data, MODE: tl.constexpr):
    tl.store(data, tl.load(data) * MODE)


@triton.jit
def on_amd(data):
    tl.store(data, squash(tl.load(data)))


nogpu.install("cuda:90")
view = torch.zeros(8, 70)[:, 1::2]
note = "'\\"\\nraise SystemExit(9) # " + chr(34) * 3
mixed[(2, 3)](view, (torch.zeros(32), 2), 32, tl.bfloat16, negate, note, float("-inf"), debug=True, num_warps=2)
laid_out[(1,)](view, gl.BlockedLayout([1], [32], [4], [0]))
opaque[(1,)](view, Mode.TWICE)
nogpu.install("hip:gfx942")
on_amd[(1,)](view)
'''
MODEL = """
import torch

torch.compile(lambda x: torch.relu(x).tanh().amax(1))(torch.ones(8, 64))
"""
INTERPRETED = """
import torch
import triton
import triton.language as tl


@triton.jit
def overrun(data, BLOCK: tl.constexpr):
    tl.load(data + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK))


overrun[(2,)](torch.zeros(64)[:12], BLOCK=8)
"""
COMPILED = ("mixed", "laid_out", "opaque", "on_amd")


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job(TRITON_TRACE_JOB=f"job-on-{socket.gethostname()}", OTEL_RESOURCE_ATTRIBUTES="k8s.node.name=node-77")
    job.script(HELPERS, f"{FOLDER}/helpers.py")
    job.run(job.script(PROGRAM, f"{FOLDER}/train.py"))
    job.flush()
    with job.traces() as traces:
        yield SimpleNamespace(job=job, traces=traces)


def repeat(job, *scripts, arguments=(), **variables):
    """Runs scripts in one process, traced, to see what they compile. Each must need nothing of ours."""
    for script in scripts:
        assert "triton_trace" not in script.read_text()
    program = f"import runpy\nfor path in {list(map(str, scripts))}: runpy.run_path(path, run_name='__main__')"
    job.run(program, *arguments, PYTHONPATH=None, TRITON_TRACE_PASSES="off", **variables)
    return job.details()


def test_the_scripts_make_the_same_code(run, job):
    scripts = [unpack(run.traces.bundle(kernel), job.home) / "repro.py" for kernel in COMPILED]
    for kernel, script, repeated in zip(COMPILED, scripts, repeat(job, *scripts), strict=True):
        original = run.traces.show(kernel)
        assert (repeated.kernel, repeated.target) == (kernel, original.target)
        assert ("It starts from the IR" in script.read_text()) == (kernel == "opaque")
        assert repeated.inputs.options == original.inputs.options
        if kernel != "opaque":
            assert re.sub(r"\(\S*:", "(", repeated.signature) == re.sub(r"\(\S*:", "(", original.signature)
        if kernel != "mixed":  # whose assert has its own line number in the code
            assert repeated.instructions == original.instructions


def test_a_script_launches_with_tensors_like_the_jobs(run, job):
    script = unpack(run.traces.bundle("mixed", strip=True), job.home) / "repro.py"
    (repeated,) = repeat(job, script, arguments=["--launch"], TRITON_TRACE_TARGET="cuda:90")
    original, launch = run.traces.show("mixed").first_launches[0], repeated.first_launches[0]
    assert launch.grid == original.grid == [2, 3, 1]
    assert launch.arguments[:4] == original.arguments[:4]
    assert (launch.arguments[0].shape, launch.arguments[0].strides, launch.arguments[0].alignment) == (
        [8, 35],
        [70, 2],
        4,
    )


def test_an_inductor_kernel(job, tmp_path_factory):
    job.run(MODEL, TRITON_TRACE_TARGET="cuda:90", TRITON_TRACE_PASSES="off", TORCHINDUCTOR_COMPILE_THREADS=1)
    with job.traces() as traces, Job(tmp_path_factory.mktemp("other")) as other:
        original = traces.show(traces.compiles()[0].id)
        script = unpack(traces.bundle(original.id), other.home) / "repro.py"
        assert original.frontend == "inductor" and len(original.inputs.functions) > 1
        assert "def maximum(" in script.read_text()
        assert repeat(other, script)[0].instructions == original.instructions


def test_an_interpreted_launch(job, tmp_path_factory):
    job.run(INTERPRETED, TRITON_INTERPRET=1)
    with job.traces() as traces, Job(tmp_path_factory.mktemp("other")) as other:
        original, folder = traces.interpreted("overrun"), unpack(traces.bundle("overrun"), other.home)
        assert original.findings[0] in (folder / "REPORT.md").read_text()
        repeat(other, folder / "repro.py")
        with other.traces() as repeated:
            assert repeated.interpreted("overrun").accesses[0].outside == original.accesses[0].outside == 4


def test_import_gives_the_same_compile_elsewhere(run, job):
    path = job.home / "sent.zip"
    listed = run.job.cli("bundle", "mixed", "--output", path).stdout
    assert all(name.partition("/")[2] in listed for name in files_of(path.read_bytes()) if "manifest" not in name)
    original = run.traces.show("mixed")
    assert "Imported mixed" in job.cli("import", path, "--dir", job.dir).stdout
    assert "no folder that you can write to" in job.cli("import", path, "--dir", path, check=False).stderr
    assert "Already here" in job.cli("import", path).stdout
    assert job.details() == [original]
    with job.traces() as imported:
        assert imported.ir("mixed", stage="cubin") == run.traces.ir("mixed", stage="cubin")
        assert imported.ir("mixed", pass_index=20) == run.traces.ir("mixed", pass_index=20)
    assert not job.cache.exists()
    assert not any(b"a secret" in content for content in files_of(path.read_bytes()).values())


def spelled_out(ptx):
    """The bytes that PTX gives as numbers."""
    numbers = re.findall(rb"\.b8 (\d+)", ptx) + re.findall(rb"\d+", b" ".join(re.findall(rb"\] = \{(.*)\}", ptx)))
    return bytes(int(number) for number in numbers if int(number) < 256)


@pytest.mark.parametrize(("kernel", "binary"), [("mixed", "cubin"), ("on_amd", "hsaco")])
def test_stripping_reaches_every_text(run, tmp_path, kernel, binary):
    def everything(strip):
        path = tmp_path / f"{strip}.zip"
        path.write_bytes(run.traces.bundle(kernel, strip=strip))
        traces = triton_trace_collector.open(path)
        try:
            detail = traces.show(kernel)
            texts = [traces.ir(kernel, pass_index=step.index) for step in detail.passes if step.changed]
            assert [len(text) for text in texts] == [step.size for step in detail.passes if step.changed]
        finally:
            traces.transport.close()
        assert detail.passes_state == "verified"
        texts += files_of(path.read_bytes()).values()
        return b"\n".join(texts + list(map(spelled_out, texts))), detail

    secrets = ["secret plans", run.job.home.name, "site-packages", f"job-on-{socket.gethostname()}", "node-77"]
    plain, stripped = everything(False), everything(True)
    assert [secret for secret in secrets if secret.encode() in plain[0]] == secrets
    assert [secret for secret in secrets if secret.encode() in stripped[0]] == []
    assert b"zo\\C3" not in stripped[0] and "zoë".encode() not in stripped[0]
    assert stripped[1].host == "host"
    assert re.fullmatch(r"/dir\d/train.py", stripped[1].inputs.functions[0].file)
    manifest = json.loads((unpack(run.traces.bundle(kernel, strip=True), tmp_path) / "manifest.json").read_text())
    assert manifest["left_out"] == [f"The {binary}: paths cannot be stripped from it."]


def test_a_bad_bundle_gets_one_line_and_changes_nothing(run, job):
    path = job.home / "cut.zip"
    path.write_bytes(run.traces.bundle("opaque")[:-200])
    refused = job.cli("import", path, check=False)
    assert (refused.returncode, refused.stdout, len(refused.stderr.splitlines())) == (1, "", 1)
    assert "cut.zip is cut short or damaged" in refused.stderr
    assert not job.dir.exists()
