"""Why did it fail? Each kind of failure is recorded truly, reaches the job unchanged, and travels in a bundle."""

import re
import signal
from types import SimpleNamespace

import pytest

from tests.support import troubles
from tests.support.bundles import unpack

RAISING = (
    *("plain_global", "plain_callee", "odd_range", "failed_pass", "ptxas", "amd_assembler"),
    *("bad_option", "unknown_option", "shared_memory", "amd_shared_memory"),
)
PROGRAM = ["-m", "tests.support.troubles"]
DEATHS = {"abort": signal.SIGABRT, "segfault": signal.SIGSEGV, "kill": signal.SIGKILL}


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job(replay=True, TRITON_TRACE_JOB="troubled")
    traced = job.run(PROGRAM, *RAISING, "printed_error")
    job.run(PROGRAM, "printed_error")
    deaths = {name: job.run(PROGRAM, name, check=False) for name in DEATHS}
    job.flush()
    compiles = dict(zip([*RAISING, "printed_error", "cached_error", *DEATHS], job.details(), strict=True))
    with job.traces() as traces:
        yield SimpleNamespace(job=job, traces=traces, traced=traced, deaths=deaths, compiles=compiles)


def without_chance(text):
    return re.sub(r"tmp\w{8}|(?<= at )0x\w+", "", text)


def test_the_job_gets_the_same_exceptions_and_output_as_untraced(run):
    untraced = run.job.run(PROGRAM, *RAISING, "printed_error", traced=False, TRITON_CACHE_DIR=run.job.home / "other")
    assert all(f"{name}: " in untraced.stdout for name in RAISING)
    assert without_chance(run.traced.stdout) == without_chance(untraced.stdout)
    assert without_chance(run.traced.stderr) == without_chance(untraced.stderr)


@pytest.mark.parametrize(
    ("name", "stage", "kind", "words"),
    [
        ("plain_global", "source", "CompilationError", "Cannot access global variable BIAS"),
        ("plain_callee", "source", "RuntimeError", "Unsupported function referenced"),
        ("odd_range", "source", "CompilationError", "must be a power of 2"),
        ("failed_pass", "ttgir", "RuntimeError", "PassManager::run failed"),
        ("ptxas", "cubin", "PTXASError", "PTXAS error"),
        ("amd_assembler", "hsaco", "RuntimeError", "AMD assembler rejected"),
        ("bad_option", "options", "AssertionError", "num_warps must be a power of 2"),
        ("unknown_option", "options", "KeyError", "num_wraps"),
        ("shared_memory", "load", "OutOfResources", "Required: 131072, Hardware limit: 101376"),
        ("amd_shared_memory", "load", "OutOfResources", "Required: 98304, Hardware limit: 65536"),
    ],
)
def test_a_failure_has_its_stage_and_cause(run, name, stage, kind, words):
    detail = run.compiles[name]
    assert (detail.status, detail.error.stage, detail.error.type) == ("failed", stage, kind)
    assert words in f"{detail.error.message}\n{detail.error.diagnostics}"
    assert detail.launches == 0


@pytest.mark.parametrize(
    ("name", "remark"), [("plain_global", "reads a plain global"), ("odd_range", "no power of two")]
)
def test_a_front_end_error_names_the_innermost_line(run, name, remark):
    error = run.compiles[name].error
    assert (error.file, error.line) == (troubles.__file__, troubles.line_of(remark))


def test_a_failed_pass_is_named_with_its_diagnostic_and_the_ir_before_it(run):
    detail = run.compiles["failed_pass"]
    assert (detail.error.pass_name, detail.passes_state) == ("nvgpu-warp-specialization", "verified")
    assert "error" in detail.error.diagnostics
    assert detail.error.file == troubles.__file__
    assert (detail.passes[-1].name, detail.passes[-1].ir) == ("nvgpu-warp-specialization", None)
    assert detail.error.last_ir == detail.passes[-2].ir
    assert b"@split_warps" in run.traces.attachment(detail.error.last_ir)


@pytest.mark.parametrize(
    ("name", "log", "code"),
    [
        ("ptxas", "Unknown modifier '.nonsense'", b"sqrt.nonsense"),
        ("amd_assembler", "invalid instruction", b"v_nonsense"),
    ],
)
def test_an_assembler_error_has_the_log_and_the_code(run, name, log, code):
    error = run.compiles[name].error
    assert log in error.diagnostics
    assert code in run.traces.attachment(error.last_ir)


@pytest.mark.parametrize(
    ("name", "limit", "size", "copies"), [("shared_memory", 101376, 65536, 4), ("amd_shared_memory", 65536, 49152, 3)]
)
def test_shared_memory_is_given_by_buffer_and_source_line(run, name, limit, size, copies):
    memory = run.traces.shared_memory(run.compiles[name].id)
    assert (memory.total_bytes, memory.limit_bytes) == (2 * size, limit)
    first, second = memory.buffers[:2]
    assert [(buffer.bytes, buffer.copies, buffer.dtype) for buffer in (first, second)] == [(size, copies, "f16")] * 2
    assert {first.offset, second.offset} == {0, size}
    assert {first.source.text[:11], second.source.text[:11]} == {"a = tl.load", "b = tl.load"}


def test_the_advised_number_of_stages_needs_what_was_said(run, monkeypatch, tmp_path):
    advice = run.traces.shared_memory(run.compiles["shared_memory"].id).advice
    assert "num_stages=4 fits: 98,304 of 101,376 bytes" in advice
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    meta = {"BLOCK_M": 128, "BLOCK_N": 128, "BLOCK_K": 64, "num_warps": 8, "num_stages": 4}
    assert troubles.kernels.compile_ahead("gemm", "cuda:86", **meta).metadata.shared == 98304


def test_show_prints_the_buffers(run):
    shown = run.job.cli("show", run.compiles["shared_memory"].id).stdout
    assert "131,072 bytes, against a limit of 101,376" in shown
    assert re.search(r"65,536 +4 copies of 128x64 f16 +sources.py:\d+ +a = tl.load", shown)


def test_an_error_that_llvm_only_prints_is_a_warning_on_the_cache_hit_too(run):
    for name, cache in (("printed_error", "miss"), ("cached_error", "hit")):
        detail = run.compiles[name]
        assert (detail.status, detail.cache) == ("ok", cache)
        assert any("constraint 'v'" in warning for warning in detail.resources.warnings)


def test_an_abort_is_placed_after_the_last_pass_with_llvms_message(run):
    detail = run.compiles["abort"]
    assert (detail.status, detail.error.stage, detail.error.pass_name) == ("crashed", "llir", None)
    assert detail.passes_state == "verified"
    assert [stage.duration_ms is None for stage in detail.stages] == [False, False, False, True]
    assert "number of input constraints" in f"{detail.error.message}\n{detail.error.diagnostics}"
    assert detail.error.last_ir == detail.passes[-1].ir


@pytest.mark.parametrize("name", ["segfault", "kill"])
def test_a_death_that_replay_cannot_repeat_blames_no_pass(run, name):
    detail = run.compiles[name]
    assert (detail.status, detail.error.stage, detail.error.pass_name) == ("crashed", "ttgir", None)
    assert detail.passes_state == "unverified"


def test_a_dying_job_keeps_its_signal(run):
    assert {name: -death.returncode for name, death in run.deaths.items()} == DEATHS


def test_the_report_puts_failures_first_and_keeps_the_warning(run):
    findings = run.traces.report("troubled").findings
    failures = [finding for finding in findings if finding.kind == "failure"]
    assert findings[: len(failures)] == failures
    assert sum(finding.count for finding in failures) == len(RAISING) + len(DEATHS)
    assert any("in the pass nvgpu-warp-specialization" in finding.details for finding in failures)
    assert any("Unknown modifier '.nonsense'" in line for finding in failures for line in finding.details)
    assert any(finding.shared_memory and finding.shared_memory.buffers for finding in failures)
    (warning,) = [finding for finding in findings if finding.kind == "warning"]
    assert (warning.count, "constraint 'v'" in warning.details[0]) == (2, True)


@pytest.mark.parametrize(
    "name",
    [
        "plain_global",
        "failed_pass",
        "abort",
        *(
            pytest.param(each, marks=pytest.mark.long)
            for each in ("plain_callee", "ptxas", "unknown_option", "shared_memory")
        ),
    ],
)
def test_a_bundles_script_repeats_the_failure(run, name, tmp_path):
    detail = run.compiles[name]
    folder = unpack(run.traces.bundle(detail.id, strip=name == "plain_global"), tmp_path)
    repeated = run.job.run(folder / "repro.py", traced=False, check=False, PYTHONPATH=None, TRITON_CACHE_DIR=tmp_path)
    assert repeated.returncode == (-signal.SIGABRT if name == "abort" else 1)
    cause = "number of input constraints" if name == "abort" else detail.error.message.splitlines()[0][:30]
    assert cause in repeated.stderr
    assert cause in (folder / "REPORT.md").read_text()
    assert cause in (folder / "error.txt").read_text()


@pytest.mark.parametrize("name", ["ptxas", "failed_pass", "abort", "amd_assembler"])
def test_a_stripped_failure_names_no_folder(run, name, tmp_path):
    folder = unpack(run.traces.bundle(run.compiles[name].id, strip=True), tmp_path)
    everything = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())
    assert re.findall(rb"[\w/.]*(?:site-packages|/tests/support|/tmp/)[\w/.]*", everything) == []
