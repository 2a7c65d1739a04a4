"""`bisect`, with real compiles and checks that read the generated code."""

import json
import math
import os
import shlex
import signal
import sys

import pytest

import triton_trace_collector
from tests.support import examples
from tests.support.jobs import Job
from triton_trace_collector.actions.bisect.search import search
from triton_trace_collector.actions.bisect.steps import StepSequence

FAULTY = """
    import sys
    from tests.support import faulty_pass, kernels

    pass_name, guilty, *names = sys.argv[1:]
    faulty_pass.inject(pass_name, lambda text: text + "\\n// wrong\\n", None if guilty == "all" else guilty)
    for name in names:
        code = kernels.launch(name).asm
        assert "// wrong" not in code.get("ptx", code.get("amdgcn")), name
"""


def bisect(job, program, *arguments, target="cuda:90", flags=(), **variables):
    command = [sys.executable, job.script(program), *arguments]
    done = job.cli("bisect", "--json", "--target", target, *flags, "--", *command, check=False, **variables)
    return done.returncode, json.loads(done.stdout)


def test_the_manuals_example_names_the_pass_and_spoils_no_cache(job):
    # The check chooses a cache of its own, as a conftest.py or vLLM does.
    check = f"""
        import os
        os.environ["TRITON_CACHE_DIR"] = {str(job.cache)!r}
        from tests.support import kernels
        assert "cp.async" not in kernels.launch("gemm", BLOCK_M=16, BLOCK_N=16).asm["ptx"], "wrong"
    """
    script = job.script(check, "check.py")
    (line,) = examples.blocks("bisect.md", "bash")
    words = [sys.executable if word == "python" else word for word in shlex.split(line)[1:]]

    done = job.cli(*words, TRITON_TRACE_TARGET="cuda:90")

    examples.assert_shows(done.stderr + done.stdout, "bisect.md")
    assert "tritongpu-accelerate-matmul" in done.stdout.partition("Not tested")[2]
    (bundle,) = job.home.glob("gemm-*.zip")
    (compile,) = job.compiles()
    assert job.json("show", "gemm", "--dir", bundle)["hash"] == compile.hash
    assert "async_copy" in job.cli(*shlex.split(done.stdout.rpartition("triton-trace ")[2].splitlines()[0])).stdout
    assert "AssertionError: wrong" in job.run(script, check=False, TRITON_TRACE_TARGET="cuda:90").stderr
    assert [(each.hash, each.cache) for each in job.compiles()] == [(compile.hash, "miss"), (compile.hash, "hit")]


@pytest.mark.long
@pytest.mark.parametrize(
    ("target", "pass_name", "guilty", "names", "version"),
    [
        ("cuda:90", "triton-combine", "gemm", ["gemm"], None),
        ("cuda:90", "tritongpu-coalesce", "softmax", ["add", "softmax", "gemm"], None),
        ("cuda:90", "tritongpu-reorder-instructions", "all", ["add", "attention"], "3.6"),
        ("cuda:100", "tritongpu-hoist-tmem-alloc", "gemm", ["gemm"], None),
        ("cuda:80", "sccp", "add", ["add"], "3.4"),
        ("hip:gfx942", "tritonamdgpu-convert-buffer-ops", "gemm", ["gemm"], None),
    ],
)
def test_a_fault_in_a_pass_is_found_in_few_runs(tmp_path, target, pass_name, guilty, names, version):
    with Job(tmp_path, triton=version) as job:
        code, found = bisect(job, FAULTY, pass_name, guilty, *names, target=target)
        passes = sum(len(each.passes) for each in job.details())

    assert (code, found["pass"], found["kernel"]) == (0, pass_name, names[0] if guilty == "all" else guilty)
    assert found["runs"] == len(found["history"]) <= math.ceil(math.log2(passes)) + 6


@pytest.mark.long
def test_tensor_cores_can_be_left_out_of_an_fp32_dot(job):
    check = """
        from tests.support import kernels
        floats = [kernels.Tensor(256, 256)] * 3
        assert "mma" not in kernels.gemm[(1, 1)](*floats, 256, 256, 256, 16, 16, 16).asm["ptx"]
    """
    code, found = bisect(job, check, flags=["--repeat", "0"])

    assert (code, found["pass"], found["kept"]) == (0, "tritongpu-accelerate-matmul", [])


@pytest.mark.long
def test_a_pass_that_a_kernel_needs_is_kept_and_not_blamed(job):
    needs_coalescing = FAULTY.replace(
        "    for name in names:",
        """    from triton.backends.nvidia.compiler import CUDABackend
    make_llir = CUDABackend.make_llir
    def strict(backend, module, *arguments):
        assert "sizePerThread = [2]" in str(module), "cannot lower this"
        return make_llir(backend, module, *arguments)
    CUDABackend.make_llir = strict
    for name in names:""",
    )
    code, found = bisect(job, needs_coalescing, "triton-combine", "add", "add", flags=["--repeat", "0"])

    assert (code, found["pass"]) == (0, "triton-combine")
    assert [each.split()[0] for each in found["kept"]] == ["tritongpu-coalesce"]
    assert "not_compiled" in [run["result"] for run in found["history"]]


@pytest.mark.long
@pytest.mark.parametrize(
    ("check", "code", "outcome"),
    [
        ("kernels.launch('add'); sys.exit(3)", 1, "no_pass"),
        ("kernels.launch('add', BLOCK=3)", 1, "no_pass"),
        ("kernels.launch('add')", 2, "check_passes"),
        ("kernels.launch('add'); open('runs', 'a').write('x'); sys.exit(len(open('runs').read()) % 2)", 2, "flaky"),
    ],
)
def test_no_pass_is_named_without_evidence(job, check, code, outcome):
    got, found = bisect(job, f"import sys\nfrom tests.support import kernels\n{check}")

    assert (got, found["outcome"], found["pass"], found["bundle"]) == (code, outcome, None, None)


def test_a_command_that_compiles_nothing_cannot_be_bisected(job):
    found = triton_trace_collector.bisect([sys.executable, "-S", "-c", "raise SystemExit('no module')"], where=job.dir)
    missing = job.cli("bisect", "--", "no-such-program", check=False)
    code, hung = bisect(job, "import time; time.sleep(600)", flags=["--timeout", "0.2s"])

    assert (found.outcome, found.runs, found.output) == ("not_examined", 1, "no module\n")
    assert (missing.returncode, "cannot run 'no-such-program'" in missing.stderr) == (2, True)
    assert (code, hung["history"][0]["exit_code"]) == (2, None)


def test_a_hangup_ends_the_command_too(job):
    until_bisect_waits = "until grep -q '^State:.S' /proc/$PPID/status; do sleep 0.01; done"
    script = f"echo $$ > {job.home}/pid; {until_bisect_waits}; kill -HUP $PPID; exec sleep 300"
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    try:
        assert job.cli("bisect", "--", "sh", "-c", script, check=False).returncode == 130
    finally:
        signal.signal(signal.SIGHUP, before)
    assert not os.path.exists(f"/proc/{int((job.home / 'pid').read_text())}")


@pytest.mark.parametrize("needed", [(), (0,), (3, 30), (39,)])
def test_the_search_finds_every_step_whichever_are_needed_to_compile(needed):
    for guilty in range(40):
        sequence = StepSequence(steps=list(range(40)))

        def run(cut, sequence=sequence, guilty=guilty):
            left_out = sequence.steps[cut:]
            return "not_compiled" if set(left_out) & set(needed) else "passed" if guilty in left_out else "failed"

        assert search(sequence, run, 2) == (("no_pass", None) if guilty in needed else ("found", guilty))
