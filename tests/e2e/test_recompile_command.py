"""Will my kernels compile and fit on that GPU, or after that upgrade? `recompile` answers from the record alone."""

import contextlib
import json
import os
import re
import shutil
import signal
import sys
import tarfile

import psutil
import pytest

import triton_trace_collector
from tests.support import recompiling
from tests.support.collector import Collector
from tests.support.environments import bare_python, lend_triton
from tests.support.jobs import wait_until
from tests.support.programs import ROOT, TRITON_VERSIONS, triton_path
from tests.support.terminal import Cli
from triton_trace_collector.actions.recompile.changes import parse_changes

TUNED = """
import triton
from tests.support.kernels import Tensor, gemm
from triton_trace import nogpu

nogpu.install("cuda:80")
x = Tensor(256, 256, dtype="float16")


def tune(*stages, size):
    times = iter([1.0, 2.0])
    configs = [triton.Config(dict(BLOCK_M=32, BLOCK_N=32, BLOCK_K=128), num_stages=count) for count in stages]
    bench = lambda call, quantiles: [call() and next(times)] * 3
    triton.autotune(configs, key=[], do_bench=bench)(gemm)[(1,)](x, x, x, size, 256, 256)
"""
TROUBLE = """
import triton
import triton.language as tl
from tests.support.kernels import Tensor
from triton_trace import nogpu


@triton.constexpr_function
def misbehave(how):
    import os, time

    if how == 1:
        os.abort()
    if how == 2:
        time.sleep(600)
    if how == 3:
        sum(range(10**12))  # in native code, which no signal handler interrupts


@triton.jit
def moody(data, HOW: tl.constexpr):
    misbehave(HOW)
    tl.store(data, 1.0)


@triton.jit
def calm(data):
    tl.store(data, 2.0)


nogpu.install("cuda:90")
moody[(1,)](Tensor(), 0)
calm[(1,)](Tensor())
"""


def record(job, runs, *arguments, **variables):
    """Runs the program for each job name and target, and then deletes its files and Triton's cache."""
    job.script(recompiling.HELPERS, "project/helpers.py")
    script = job.script(recompiling.PROGRAM, "project/train.py")
    for name, target in runs.items():
        job.run(script, target, *arguments, TRITON_TRACE_JOB=name, **variables)
    shutil.rmtree(script.parent)
    shutil.rmtree(job.cache)
    return job


def recompiled(job, original, name, *flags, code=0, **variables):
    result = Cli(job)("recompile", original, "--job", name, "--json", *flags, code=code, **variables)
    return json.loads(result.stdout)


def statuses(result):
    return sorted((each["kernel"], each["status"]) for each in result["kernels"])


def code_of(job, name, *, without=()):
    return {(row.kernel, row.instructions, row.hash) for row in job.compiles(job=name) if row.kernel not in without}


def python_with(home, version):
    """An environment that has this Triton, and nothing else."""
    python = bare_python(home)
    if folder := triton_path(version):
        [site] = home.glob("lib/*/site-packages")
        for name in os.listdir(folder):
            if name.startswith("triton"):
                (site / name).symlink_to(os.path.join(folder, name))
    else:
        lend_triton(python)
    return python


@pytest.fixture(scope="module")
def job(make_job):
    return record(make_job(), {"train": "cuda:90", "real": "hip:gfx942"})


@pytest.fixture(scope="module")
def moody(make_job):
    job = make_job()
    job.run(TROUBLE, TRITON_TRACE_JOB="train")
    return job


def test_another_target_gets_the_code_of_a_real_run_in_an_environment_with_only_triton(job, tmp_path):
    result = recompiled(
        job, "train", "amd", "--target", "gfx942", "--python", python_with(tmp_path, "3.9"), "--workers", 1
    )
    assert statuses(result) == [("mixed", "ok"), ("staged", "ok")]
    assert code_of(job, "amd") == code_of(job, "real")
    by_kernel = {each.kernel: each for each in job.details(job="train")}
    for new in job.details(job="amd"):
        old = by_kernel[new.kernel]
        assert (new.inputs.functions, new.call_site) == (old.inputs.functions, old.call_site)
        assert (new.recompiled_from, new.cache, new.launches, new.gpu_median_us) == (old.id, "miss", None, None)
    small, large = job.details(job="amd", kernel="mixed")[0].inputs.arguments[:2]
    assert ("tt.pointer_range" in small.attributes, "tt.pointer_range" in large.attributes) == (True, False)
    assert not job.cache.exists()
    report = job.json("report", "amd")
    assert not [each for each in report["findings"] if each["kind"] in ("cache", "recompile", "duplicate")]
    assert any("nothing was launched" in note for note in report["notes"])
    comparison = job.json("compare", "train", "amd")
    assert (len(comparison["kernels"]), comparison["added"], comparison["removed"]) == (2, [], [])


def test_a_failure_is_a_result_at_the_users_line(job):
    result = triton_trace_collector.recompile(
        "staged", "small", set={"BLOCK": 16, "num_warps": 8}, where=job.dir, replay=False
    )
    [kernel] = result.kernels
    assert (result.ok, kernel.status, kernel.error.message) == (False, "failed", "BLOCK is too small")
    assert kernel.error.file == str(job.home / "project/train.py")
    assert "static_assert" in recompiling.PROGRAM.lstrip().splitlines()[kernel.error.line - 1]
    assert job.details(job="small")[0].inputs.options["num_warps"] == 8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--job", "real"], "a job named 'real' already"),
        (["nothing"], "no job, compile or kernel 'nothing'"),
        (["train", "--target", "h100"], "unknown target 'h100'"),
        (["train", "--set", "BLOCK"], "must be NAME=VALUE"),
        (["train", "--set", "BLOCK=1+"], "is not a number"),
        (["train", "--set", "SCALE=0,5"], "has a comma"),
        (["train", "--set", "BLOCK=64", "--set", "BLOCK=256"], "two values"),
        pytest.param(["train", "--set", "SCALE=no"], "has 5.0 there", marks=pytest.mark.long),
        (["train", "--set", "arch=sm80"], "use --target"),
        (["train", "--python", "/nowhere/python"], "is not a program"),
        (["train", "--python", "/bin/true"], "does not answer as a Python"),
        (["train", "--workers", "0"], "at least 1"),
        (["staged", "--ir", "missing.ttgir"], "cannot be read"),
        (["staged", "--ir", sys.executable], "is not text"),
        (["staged", "--ir", __file__], "must be named after its stage"),
        (["train", "--set", "block=64"], "did you mean BLOCK"),
        pytest.param(["train", "--set", "n=64"], "no option, and no constexpr", marks=pytest.mark.long),
        pytest.param(["train", "--set", "BLOCK=big"], "staged has 128 there", marks=pytest.mark.long),
        pytest.param(["train", "--set", "num_warps=3"], "must be a power of 2", marks=pytest.mark.long),
        pytest.param(["train", "--set", "num_stages=many"], "must be a count", marks=pytest.mark.long),
        pytest.param(["train", "--skip-pass", "tritongpu-coalese"], "mean tritongpu-coalesce", marks=pytest.mark.long),
    ],
)
def test_bad_input_is_refused_before_anything_is_recorded(job, arguments, message):
    name = [] if "--job" in arguments else ["--job", "refused"]
    assert message in Cli(job).refusal("recompile", *arguments, *name, code=2)
    assert not job.compiles(job="refused")


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        ("(tl.float16, true)", "(triton.language.float16, True)"),
        ("'true, tl.x'", "'true, tl.x'"),
        ("non-true", "'non-true'"),
        (" 1e-5\r", "1e-05"),
    ],
)
def test_values_as_they_are_typed(typed, code):
    changes = parse_changes(target=None, python=None, values=[f"A ={typed}"], ir=None, skipped_passes=[])
    assert changes.values["A"].code == code


def test_an_ir_file_that_windows_saved(tmp_path):
    (file := tmp_path / "K.PTX").write_bytes(b"\xef\xbb\xbf.version 8.7\r\n")
    assert parse_changes(target=None, python=None, values=[], ir=file, skipped_passes=[]).ir.text == ".version 8.7\n"


@pytest.mark.parametrize("is_remote", [False, pytest.param(True, marks=pytest.mark.long)])
def test_of_two_commands_that_make_one_job_only_one_records(job, make_job, tmp_path, is_remote):
    with contextlib.ExitStack() as stack:
        if is_remote:
            job = make_job(TRITON_TRACE_ENDPOINT=stack.enter_context(Collector(tmp_path)).url)
            record(job, {"train": "cuda:90"}).flush()
        original = job.json("ls", "--job", "train", "--kernel", "staged")[0]["id"]
        command = ["-m", "triton_trace_collector", "recompile", original, "--job", "same", "--set"]
        processes = {count: job.start([*command, f"num_warps={count}"], traced=False) for count in (1, 8)}
        errors = {count: process.communicate()[1] for count, process in processes.items()}
        [compile] = job.json("ls", "--job", "same")
    assert processes.pop(compile["options"]["num_warps"]).returncode == 0
    [(count, refused)] = processes.items()
    assert refused.returncode == 2 and "a job named 'same' already" in errors[count]


def test_an_imported_compile_needs_trust(job, make_job):
    other, bundle = make_job(), job.home / "staged.zip"
    with job.traces() as traces:
        bundle.write_bytes(traces.bundle(job.compiles(job="train", kernel="staged")[0].id))
    other.cli("import", bundle)
    assert re.search("came from a bundle.*--trust", Cli(other).refusal("recompile", "staged", "--job", "new", code=2))
    assert statuses(recompiled(other, "staged", "new", "--trust")) == [("staged", "ok")]


@pytest.mark.long
def test_a_python_without_triton_is_refused(job, tmp_path):
    refusal = Cli(job).refusal("recompile", "train", "--job", "refused", "--python", bare_python(tmp_path), code=2)
    assert "Triton cannot be imported" in refusal


@pytest.mark.long
@pytest.mark.parametrize(("recorded", "wanted"), [("cuda:90", "cuda:100"), ("hip:gfx942", "cuda:80")])
def test_descriptors_gluon_and_given_options_on_other_targets(make_job, recorded, wanted):
    job = record(make_job(), {"train": recorded, "real": wanted}, "all")
    result = recompiled(job, "train", "new", "--target", wanted, code=1)
    [left] = [each for each in result["kernels"] if each["status"] != "ok"]
    assert (left["kernel"], left["status"]) == ("opaque", "not_rebuilt") and "Computed" in left["reason"]
    assert code_of(job, "new") == code_of(job, "real", without=["opaque", *["laid_out"] * recorded.startswith("hip")])


@pytest.mark.long
@pytest.mark.parametrize("version", TRITON_VERSIONS[:-1])
def test_to_and_from_each_triton(make_job, tmp_path, version):
    job = record(make_job(), {"newest": "cuda:90"})
    record(job, {"older": "cuda:90"}, PYTHONPATH=os.pathsep.join([triton_path(version), job.variables["PYTHONPATH"]]))
    down = recompiled(job, "newest", "down", "--python", python_with(tmp_path, version), TRITON_TRACE_PASSES="replay")
    recompiled(job, "older", "up")
    assert down["triton_version"].startswith(version)
    assert {row.passes_state for row in job.compiles(job="down")} == {"verified"}
    for new, real in (("down", "older"), ("up", "newest")):
        assert {each[:2] for each in code_of(job, new)} == {each[:2] for each in code_of(job, real)}


@pytest.mark.long
@pytest.mark.parametrize(("stages", "status"), [((2, 9), "rejected"), ((9, 2), "failed")])
def test_only_the_chosen_config_must_fit(make_job, stages, status):
    job = make_job(replay=True)
    job.run(TUNED + f"tune(*{stages}, size=256)", TRITON_TRACE_JOB="a100")
    result = recompiled(job, "a100", "l40", "--target", "cuda:89", code=int(status == "failed"))
    assert statuses(result) == sorted([("gemm", "ok"), ("gemm", status)])
    [error] = [each["error"] for each in result["kernels"] if each["error"]]
    assert (error["resource"], error["limit"]) == ("shared memory", 99 << 10)
    errors = [each for each in job.json("report", "l40")["findings"] if each["severity"] == "error"]
    assert len(errors) == (status == "failed")
    assert job.cli("compare", "a100", "l40", "--fail-on", "failures", check=False).returncode == (status == "failed")


@pytest.mark.long
@pytest.mark.replay
def test_an_edited_ir_and_a_skipped_pass(job):
    [original] = job.compiles(job="train", kernel="staged")
    with job.traces() as traces:
        text = traces.ir(original.id, stage="ttgir").decode()
        edited = job.script(text.replace("2.000000e+00", "7.000000e+00"), "edited.ttgir")
        recompiled(job, original.id, "edited", "--ir", edited, TRITON_TRACE_PASSES="replay")
        recompiled(job, original.id, "skipped", "--skip-pass", "tritongpu-coalesce", TRITON_TRACE_PASSES="replay")
        [new], [skipped] = job.details(job="edited"), job.details(job="skipped")
        assert b"0f40E00000" in traces.ir(new.id, stage="ptx") and new.overridden == ["ttgir"]
    assert (new.passes_state, skipped.passes_state) == ("verified", "verified")
    assert "tritongpu-coalesce" not in [each.name for each in skipped.passes]
    assert skipped.instructions != original.instructions
    for arguments, message in [
        ([original.id, "--ir", job.script(text.replace("tt.load", "tt.lode"), "bad.ttgir")], "--ir: line "),
        ([job.compiles(job="train", kernel="mixed")[0].id, "--ir", edited], "does not define the kernel mixed"),
        ([original.id, "--ir", edited, "--target", "cuda:80"], "is for cuda:90"),
        (["train", "--ir", edited], "give an id"),
    ]:
        assert message in Cli(job).refusal("recompile", *arguments, "--job", "refused", code=2)


@pytest.mark.long
@pytest.mark.parametrize(("how", "status"), [(1, "crashed"), (2, "failed"), (3, "crashed")])
def test_a_crash_or_a_hang_is_a_result(moody, how, status):
    result = recompiled(moody, "train", f"how-{how}", "--set", f"HOW={how}", "--workers", 1, "--timeout", "15s", code=1)
    assert statuses(result) == [("calm", "ok"), ("moody", status)]
    assert any("--timeout" in note for each in result["kernels"] for note in each["notes"]) == (how > 1)


@pytest.mark.long
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_worker_outlives_the_command(moody, number):
    name = f"stopped-{number}"
    command = ["-m", "triton_trace_collector", "recompile", "moody", "--job", name, "--set", "HOW=2"]
    process = moody.start(command, traced=False, TMPDIR=moody.home)
    wait_until(lambda: moody.compiles(job=name), "the compile to hang")
    [worker] = psutil.Process(process.pid).children()
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    wait_until(lambda: not worker.is_running() or worker.status() == "zombie", "the worker to end", seconds=10)
    assert number == signal.SIGKILL or not list(moody.home.glob("triton-trace-*"))


@pytest.mark.long
def test_from_a_collector_and_back_into_it(make_job, tmp_path):
    with Collector(tmp_path, token="secret") as collector:
        job = make_job(TRITON_TRACE_ENDPOINT=collector.url, TRITON_TRACE_TOKEN="secret")
        record(job, {"train": "cuda:90"}).flush()
        assert statuses(recompiled(job, "train", "again")) == [("mixed", "ok"), ("staged", "ok")]
        assert [each["identical_code"] for each in job.json("compare", "train", "again")["kernels"]] == [True, True]


@pytest.mark.long
def test_inductors_kernels_also_from_a_warm_graph_cache(make_job, tmp_path):
    job = make_job(TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS=1)
    script = job.script("""
        import torch

        import triton
        import triton.language as tl

        SCALE = tl.constexpr(3.0)


        @triton.jit
        def scaled(x):
            return x * SCALE


        @triton.jit
        def own(data, BLOCK: tl.constexpr):
            tl.store(data + tl.arange(0, BLOCK), scaled(tl.load(data + tl.arange(0, BLOCK))))


        @torch.compile
        def model(x):
            sums = x.cumsum(1)
            own[(1,)](sums, BLOCK=64)
            return sums, x.amax(1)


        model(torch.ones(8, 64, device="cuda"))
    """)
    for name in ("cold", "warm"):
        job.run(script, TRITON_TRACE_JOB=name)
    shutil.rmtree(job.home / "inductor")
    assert {row.cache for row in job.compiles(job="warm")} == {"hit"}
    recompiled(job, "warm", "again", "--python", python_with(tmp_path, "3.9"))
    assert {each[:2] for each in code_of(job, "again")} == {each[:2] for each in code_of(job, "warm")}
    for new in job.details(job="again", kernel="triton_*"):
        assert (new.frontend, new.torch.model_lines[0].file) == ("inductor", str(script))
    assert [each.name for each in job.details(job="again", kernel="own*")[0].inputs.functions] == ["own", "scaled"]


@pytest.mark.long
def test_a_record_of_the_first_release_needs_trust(make_job):
    job = make_job()
    with tarfile.open(ROOT / "tests/data/format-1.folder.tar.xz") as archive:
        archive.extractall(job.home, filter="data")
    for name in ("stored", "journal"):
        assert "--trust" in Cli(job).refusal("recompile", name, "--job", "new", code=2)
    [kernel] = recompiled(job, "stored", "new", "--trust")["kernels"]
    assert "were not recorded" in kernel["notes"][0]
    assert job.compiles(job="new")[0].instructions == job.compiles(job="stored")[0].instructions
