"""Triton's real CUDA driver cannot start, or its ptxas is too old: `report` and `doctor` name the cause."""

import shutil
import sysconfig
from pathlib import Path

import pytest

from tests.support import fake_gpu
from tests.support.launching import program
from tests.support.programs import ROOT
from tests.support.replays import PTXAS
from triton_trace_collector.errors import NotFoundError

# Each step is a job of its own, in a fork, since Triton remembers the tools that it has found.
DRIVER = """
import shutil, sysconfig, traceback
from triton.backends.nvidia import driver as cuda

def start_the_driver(name, **variables):
    if pid := os.fork():
        return os.waitpid(pid, 0)
    os.environ.update(variables)
    triton_trace.enable(job=name)
    try:
        cuda.CudaUtils()  # the driver starts
        nogpu.install("cuda:90")
        launch(1)
    except Exception as error:
        print(name, type(error).__name__, [frame.name for frame in traceback.extract_tb(error.__traceback__)])
    triton_trace.disable()
    sys.stdout.flush()
    os._exit(0)

sys.setdlopenflags(os.RTLD_LAZY)  # the fake library lacks most of CUDA's functions
home, headers, paths = os.getcwd(), sysconfig.get_path("include"), sysconfig.get_paths
sysconfig.get_paths = lambda **scheme: {**paths(**scheme), "include": f"{home}/include"}
compiler = f"{home}/quick-cc"

start_the_driver("no_compiler", PATH=home)
start_the_driver("missing_compiler", CC="/missing/cc")
start_the_driver("broken_compiler", CC=shutil.which("false"))
start_the_driver("no_headers", CC=compiler)
os.symlink(headers, "include")
start_the_driver("no_library", CC=compiler, TRITON_LIBCUDA_PATH=f"{home}/include")
start_the_driver("no_cache", CC=compiler, TRITON_CACHE_DIR=f"{compiler}/cache")
start_the_driver("fixed", CC=compiler)
"""


@pytest.fixture(scope="module")
def job(make_job):
    job = make_job()
    fake_gpu.build(job.home, "cuda")
    job.script(f'#!/bin/sh\nexec {shutil.which("cc")} "$@" -O0\n', "quick-cc").chmod(0o755)
    job.program = job.script(program(DRIVER))
    variables = {"CC": None, "TRITON_LIBCUDA_PATH": job.home, "LD_LIBRARY_PATH": job.home}
    job.result = job.run(job.program, traced=False, **variables)
    return job


def errors(job, name):
    with job.traces() as traces:
        return [finding for finding in traces.report(name).findings if finding.severity == "error"]


@pytest.mark.versions
@pytest.mark.remedy("set_compiler", "install_headers", "set_library_path", "set_cache_dir")
@pytest.mark.parametrize(
    ("name", "remedy", "variable", "words"),
    [
        ("no_compiler", "set_compiler", "CC", "Failed to find C compiler"),
        ("missing_compiler", "set_compiler", "CC", "/missing/cc"),
        ("broken_compiler", "set_compiler", "CC", "non-zero exit status 1"),
        ("no_headers", "install_headers", None, "Python.h: No such file"),
        ("no_library", "set_library_path", "TRITON_LIBCUDA_PATH", "cannot find -l"),
        ("no_cache", "set_cache_dir", "TRITON_CACHE_DIR", "quick-cc/cache"),
    ],
)
def test_a_helper_that_cannot_be_built(job, name, remedy, variable, words):
    (finding,) = errors(job, name)
    assert (finding.kind, finding.remedy, finding.name, finding.count) == ("setup_error", remedy, variable, 1)
    assert Path(finding.file).read_text().splitlines()[finding.line - 1].endswith("# the driver starts")
    assert words in "\n".join(finding.details)
    assert errors(job, "fixed") == []
    assert [row.launches for row in job.compiles(job="fixed")] == [1]


def test_the_job_sees_the_compilers_messages_once_and_no_frame_of_the_tracer(job):
    assert job.result.stderr.count("Python.h: No such file") == 1
    assert "'start'" not in job.result.stdout and "'_build'" in job.result.stdout


def test_a_job_without_a_compile_is_listed_and_cannot_pass_a_comparison(job):
    with job.traces() as traces:
        assert {each.name: each.compiles for each in traces.jobs()}["no_headers"] == 0
        assert traces.job_overview("no_headers").kernels == []
        with pytest.raises(NotFoundError, match="has no compile"):
            traces.compare("fixed", "no_headers")
    assert "Triton's driver could not build its helper" in job.cli("report", "no_compiler").stdout


def test_a_launcher_that_cannot_be_built_is_one_finding(job):
    body = """
        from triton.runtime.build import compile_module_from_src
        nogpu.install("cuda:90").launcher_cls = lambda *kernel: compile_module_from_src("", "launcher")
        launch(1)
    """
    job.run(program(body), check=False, TRITON_TRACE_JOB="launcher", CC="/missing/cc")
    assert [(row.status, row.stage) for row in job.compiles(job="launcher")] == [("failed", "load")]
    assert [finding.kind for finding in errors(job, "launcher")] == ["setup_error"]


def test_no_gpu_is_an_error_only_if_the_job_launches(make_job):
    job = make_job(CUDA_VISIBLE_DEVICES="", PYTHONPATH=f"{ROOT}/tests/support/without_torch:{ROOT}")
    body = """
        try:
            triton.runtime.driver.active.get_current_target()
        except RuntimeError:
            launch(1)
    """
    job.run(program(body), check=False)
    (finding,) = errors(job, None)
    assert (finding.kind, "0 active drivers" in finding.details[0]) == ("setup_error", True)
    assert Path(finding.file).read_text().splitlines()[finding.line - 1].strip().startswith("kernel = touch[")
    assert "driver could not start" in job.cli("ls").stderr


OLD_PTXAS = {"TRITON_PTXAS_BLACKWELL_PATH": PTXAS, "TRITON_PTXAS_PATH": f"{PTXAS}-blackwell"}


@pytest.mark.remedy("newer_ptxas")
def test_a_ptxas_that_is_too_old(job):
    script = job.script(program('nogpu.install("cuda:110"); launch(1)'))
    job.run(script, check=False, TRITON_TRACE_JOB="old", **OLD_PTXAS)
    (finding,) = errors(job, "old")
    assert (finding.remedy, finding.name, finding.file) == ("newer_ptxas", "TRITON_PTXAS_BLACKWELL_PATH", str(script))
    assert f"{PTXAS} is ptxas 12.9, which is too old for sm_110" in finding.advice
    assert "TRITON_PTXAS_PATH is set, but" in finding.advice
    assert job.details(job="old")[0].error.advice == finding.advice
    job.run(script, TRITON_TRACE_JOB="new", **{finding.name: f"{PTXAS}-blackwell"})
    assert errors(job, "new") == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("version", "variable"),
    [("3.4", "TRITON_PTXAS_PATH"), ("3.6", "TRITON_PTXAS_BLACKWELL_PATH"), ("3.8", "TRITON_PTXAS_BLACKWELL_PATH")],
)
def test_each_version_names_the_variable_that_it_reads(make_job, version, variable):
    job = make_job(triton=version)
    job.run(program('nogpu.install("cuda:100"); launch(1)'), **{variable: PTXAS})
    ptxas = job.details()[0].ptxas
    assert (ptxas.variable, ptxas.path) == (variable, str(PTXAS))


def test_doctor_finds_the_same_causes(make_job):
    job = make_job()
    path = sysconfig.get_path("scripts")  # it has no C compiler
    checks = {check["link"]: check for check in job.json("doctor", "--target", "cuda:80", PATH=path, CC=None)["checks"]}
    assert checks["c compiler"]["status"] == "warning"
    assert "Failed to find C compiler" in checks["c compiler"]["detail"]
    assert "set CC" in checks["c compiler"]["detail"]
    result = job.cli("doctor", "--target", "cuda:110", check=False, **OLD_PTXAS)
    assert result.returncode == 1
    assert "too old for sm_110. Set TRITON_PTXAS_BLACKWELL_PATH" in " ".join(result.stderr.split())
