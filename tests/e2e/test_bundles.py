"""Can you share your code and your command? A bundle opens elsewhere, and its script makes the same code."""

import json
import re
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

import triton_trace_collector
from tests.support.bundles import files_of, unpack
from tests.support.collector import Collector
from tests.support.jobs import Job
from triton_trace_collector.bundle import archive
from triton_trace_collector.bundle.spans import kind_of, remove_where
from triton_trace_proto.attachments.pack import MAGIC, Pack

FOLDER = "home/annika/secret plans/zoë"
HOST = "gpu-77.corp.example"
# As torchrun names a job: after the master, which is another host.
IDENTITY = {
    "TRITON_TRACE_JOB": "torchrun-master-3-29500",
    "OTEL_RESOURCE_ATTRIBUTES": f"host.name={HOST},k8s.node.name=node-77,triton.team=skunkworks",
    "OTEL_SERVICE_NAME": "moonshot",
}
SECRETS = ["annika", "gpu-77", "corp.example", "master-3", "node-77", "skunkworks", "moonshot"]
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


class Mode(enum.IntFlag):
    TWICE = 2


@triton.jit
def opaque(data, MODE: tl.constexpr):
    tl.store(data, tl.load(data) * MODE)


@triton.jit
def on_amd(data):
    tl.store(data, squash(tl.load(data)))


@triton.autotune([triton.Config({"BLOCK": size}) for size in (32, 64)], key=[])
@triton.jit
def tuned(data, WEIGHTS: tl.constexpr, BLOCK: tl.constexpr):
    tl.device_print("on gpu-77", tl.load(data + tl.arange(0, BLOCK)))  # see /home/annika/notes/todo.txt


@triton.jit
def refused(data, NOTE: tl.constexpr):
    tl.static_assert(False, NOTE)


nogpu.install("cuda:90")
view = torch.zeros(8, 70)[:, 1::2]
note = "'\\"\\nraise SystemExit(9) # " + chr(34) * 3
mixed[(2, 3)](view, (torch.zeros(32), 2), 32, tl.bfloat16, negate, note, float("-inf"), debug=True, num_warps=2)
laid_out[(1,)](view, gl.BlockedLayout([1], [32], [4], [0]))
opaque[(1,)](view, Mode.TWICE)
tuned[(1,)](view, "/data/annika (old)/w.bin")
try:
    refused[(1,)](view, f"\\x1b[1m{__file__}\\x1b[0m is not for gpu-77.corp.example\\x1b]0;title\\x07")
except triton.CompilationError:
    pass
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
PENDING = """
import triton
import triton.language as tl


@triton.jit
def fill(data):
    tl.store(data, 1.0)


fill[(1,)](triton.runtime.jit.MockTensor(tl.float32))
"""
COMPILED = ("mixed", "laid_out", "opaque", "on_amd")


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job(replay=True, **IDENTITY)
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
    script = unpack(run.traces.bundle("mixed"), job.home) / "repro.py"
    (repeated,) = repeat(job, script, arguments=["--launch"], TRITON_TRACE_TARGET="cuda:90")
    original, launch = run.traces.show("mixed").first_launches[0], repeated.first_launches[0]
    assert launch.grid == original.grid == [2, 3, 1]
    assert launch.arguments[:4] == original.arguments[:4]
    assert (launch.arguments[0].shape, launch.arguments[0].strides, launch.arguments[0].alignment) == (
        [8, 35],
        [70, 2],
        4,
    )


@pytest.mark.long
def test_an_inductor_kernel(job, tmp_path_factory):
    inductor = {"TORCHINDUCTOR_CACHE_DIR": job.home / "torchinductor_annika", "TORCHINDUCTOR_COMPILE_THREADS": 1}
    model = job.script(MODEL, f"{FOLDER}/model.py")
    job.run(model, TRITON_TRACE_TARGET="cuda:90", TRITON_TRACE_PASSES="off", **inductor, **IDENTITY)
    with job.traces() as traces, Job(tmp_path_factory.mktemp("other")) as other:
        original = traces.show(traces.compiles()[0].id)
        script = unpack(traces.bundle(original.id), other.home) / "repro.py"
        assert original.frontend == "inductor" and len(original.inputs.functions) > 1
        assert_only_the_unstripped_bundle_has_secrets(traces, original.id, job)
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
    listed = run.job.cli("bundle", "mixed", "--no-strip", "--output", path).stdout
    assert all(name.partition("/")[2] in listed for name in files_of(path.read_bytes()) if "manifest" not in name)
    original = run.traces.show("mixed")
    assert "Imported mixed" in job.cli("import", path, "--dir", job.dir).stdout
    assert "not a folder that you can write to" in job.cli("import", path, "--dir", path, check=False).stderr
    assert "Already here" in job.cli("import", path).stdout
    (detail,) = job.details()
    own_job = f"{original.job}@{original.id[:12]}"
    assert detail == replace(original, imported=True, job=own_job, recipe=detail.recipe, reasons=[])
    with job.traces() as imported:
        assert imported.ir("mixed", stage="cubin") == run.traces.ir("mixed", stage="cubin")
        assert imported.ir("mixed", pass_index=20) == run.traces.ir("mixed", pass_index=20)
        assert imported.lines("mixed") == run.traces.lines("mixed")
    assert not job.cache.exists()
    assert not any(b"a secret" in content for content in files_of(path.read_bytes()).values())


def test_every_way_to_ask_strips_by_default_and_a_collector_imports_the_result(run, job):
    stripped, path = run.traces.bundle("tuned", strip=True), job.home / "sent.zip"
    assert run.traces.bundle("tuned") == stripped
    for flags in ([], ["--strip"], ["--strip-paths"]):
        run.job.cli("bundle", "tuned", *flags, "--output", path)
        assert path.read_bytes() == stripped
    path.write_bytes(run.traces.bundle("tuned", strip=False))
    with Collector(job.home / "collector", token="secret") as collector, collector.traces() as remote:
        detail = remote.import_bundle(path).compile
        assert detail.imported and detail.host == HOST and len(remote.autotunes(id=detail.id)[0].configs) == 2
        assert remote.report().job == detail.job
        served = collector.http.get("/api/v1/bundle", params={"id": "tuned"}).content
        assert served == remote.bundle("tuned", strip=True) and b"annika" not in every_byte(served)


@pytest.mark.replay
def test_a_stripped_bundle_can_be_replayed_by_its_receiver(job, tmp_path_factory):
    job.run(PENDING, TRITON_TRACE_TARGET="cuda:90")
    job.stop_sidecars()
    with job.traces() as traces, Job(tmp_path_factory.mktemp("receiver")) as receiver:
        contents = archive.parse(traces.bundle("fill"))
        for scope in (scope for group in contents.spans[0].resource_spans for scope in group.scope_spans):
            remove_where(scope.spans, lambda span: kind_of(span) == "replay")  # in case the sidecar was quick
        with triton_trace_collector.open(receiver.home) as received:
            assert received.import_bundle(contents).compile.passes_state == "pending"
            receiver.cli("replay", "--dir", receiver.home)
            assert received.show("fill").passes_state == "verified"


def spelled_out(ptx):
    """The bytes that PTX gives as numbers."""
    numbers = re.findall(rb"\.b8 (\d+)", ptx) + re.findall(rb"\d+", b" ".join(re.findall(rb"\] = \{(.*)\}", ptx)))
    return bytes(int(number) for number in numbers if int(number) < 256)


def every_byte(bundle):
    """The names and contents of a bundle's files, with its pack decompressed and PTX's numbers read as text."""
    files = files_of(bundle)
    texts = [*(name.encode() for name in files), *files.values()]
    texts += [text for content in files.values() if content.startswith(MAGIC) for _, text in Pack(content)]
    return b"\n".join(texts + list(map(spelled_out, texts)))


def assert_only_the_unstripped_bundle_has_secrets(traces, kernel, job):
    secrets = [*SECRETS, "secret plans", "zoë", job.home.name, str(job.home.parent)]
    plain, stripped = (every_byte(traces.bundle(kernel, strip)) for strip in (False, True))
    assert [secret for secret in secrets if secret.encode() not in plain] == []
    secrets += ["zo\\C3", "zo\\303", "site-packages", "/home/", "/tmp/", "(old)"]
    assert [
        found for secret in secrets for found in re.findall(b".{0,60}" + re.escape(secret.encode()), stripped)
    ] == []


@pytest.mark.parametrize("kernel", [*COMPILED, "tuned", "refused"])
def test_stripping_reaches_every_byte(run, kernel):
    assert_only_the_unstripped_bundle_has_secrets(run.traces, kernel, run.job)


@pytest.mark.parametrize(("kernel", "binary"), [("mixed", "cubin"), ("on_amd", "hsaco")])
def test_a_stripped_bundle_lacks_only_the_binary(run, tmp_path, kernel, binary):
    path = tmp_path / "stripped.zip"
    path.write_bytes(run.traces.bundle(kernel))
    with triton_trace_collector.open(path) as traces:
        detail = traces.show(kernel)
        changed = [step for step in detail.passes if step.changed]
        assert [len(traces.ir(kernel, pass_index=step.index)) for step in changed] == [step.size for step in changed]
        assert len(traces.lines(kernel)) == len(run.traces.lines(kernel))
    assert (detail.passes_state, detail.host, detail.job) == ("verified", "host", "bundle")
    assert re.fullmatch(r"/dir\d/train.py", detail.inputs.functions[0].file)
    manifest = json.loads((unpack(path.read_bytes(), tmp_path) / "manifest.json").read_text())
    assert manifest["left_out"] == [f"The {binary}: paths cannot be stripped from it."]


def test_the_documents_hold_no_terminal_escapes(run, tmp_path):
    assert "\x1b]0;title" in run.traces.show("refused").error.message
    folder = unpack(run.traces.bundle("refused"), tmp_path)
    for name in ("REPORT.md", "repro.py", "error.txt", "compile.json"):
        assert (folder / name).read_text().replace("\n", "").isprintable()
    assert "/dir1/train.py is not for host" in (folder / "REPORT.md").read_text()


def test_a_bad_bundle_gets_one_line_and_changes_nothing(run, job):
    path = job.home / "cut.zip"
    path.write_bytes(run.traces.bundle("opaque")[:-200])
    refused = job.cli("import", path, check=False)
    assert (refused.returncode, refused.stdout, len(refused.stderr.splitlines())) == (1, "", 1)
    assert "cut.zip is cut short or damaged" in refused.stderr
    assert not job.dir.exists()
