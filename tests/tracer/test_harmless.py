"""A traced job does what it does untraced."""

import json
import os
import signal

import pytest

PROGRAM = """
import hashlib, json, os, random, sys, traceback
random.seed(42)
import triton
import triton.language as tl
from tests.support import kernels
from triton_trace import nogpu

@triton.jit
def broken(X):
    tl.store(X, undefined)

@triton.jit
def calls_python(X):
    tl.store(X, os.getpid())

nogpu.install("cuda:86")
for target in ("cuda:90", "hip:gfx942", "cuda:90"):
    kernel = kernels.compile_ahead("add", target)
    print(kernel.hash, [hashlib.sha256(str(ir).encode()).hexdigest() for _, ir in sorted(kernel.asm.items())])
    print(random.random())
print(kernels.launch("add").hash, random.random())
kernel = kernels.compile_ahead("add", "cuda:86")
kernel.metadata = kernel.metadata._replace(shared=1 << 20)
for attempt in (
    lambda: broken[(1,)](kernels.Tensor(4)),
    lambda: calls_python[(1,)](kernels.Tensor(4)),
    lambda: kernels.launch("add", num_warps=3),
    lambda: kernels.launch("add", no_such_option=1),
    lambda: triton.compile("missing.ttir"),
    lambda: kernel[(1, 1, 1)],
):
    try:
        attempt()
    except Exception:
        traceback.print_exc()
try:
    print("has a child:", os.waitpid(-1, os.WNOHANG))
except ChildProcessError:
    pass
sockets = [name for name in os.listdir("/proc/self/fd") if "socket" in os.path.realpath(f"/proc/self/fd/{name}")]
print(sockets, sorted(os.listdir(os.environ["TRITON_CACHE_DIR"])))
with open(sys.argv[1], "w") as file:
    json.dump(sorted({name.partition(".")[0] for name in sys.modules} - sys.stdlib_module_names), file)
sys.exit(7)
"""


@pytest.mark.versions
@pytest.mark.replay
def test_same_keys_code_output_errors_exit_code_and_random_sequence(job):
    script = job.script(PROGRAM)
    plain = job.run(script, "plain.json", traced=False, check=False, TRITON_CACHE_DIR=job.home / "plain")
    traced = job.run(script, "traced.json", check=False)
    assert (plain.returncode, plain.stderr.count("Traceback")) == (7, 6), plain.stderr
    assert (traced.returncode, traced.stdout, traced.stderr) == (plain.returncode, plain.stdout, plain.stderr)
    modules = [set(json.loads((job.home / name).read_text())) for name in ("plain.json", "traced.json")]
    assert modules[1] - modules[0] <= {"triton_trace", "triton_trace_proto"}
    assert [(each.status, each.stage) for each in job.compiles() if each.status != "ok"] == [
        ("failed", stage) for stage in ("load", "source", "source", "options", "options", "options")
    ]
    (refused,) = job.details(kernel="calls_python")
    assert script.read_text().splitlines()[refused.error.line - 1].endswith("os.getpid())")


def test_a_process_that_never_imports_triton_is_left_alone(job):
    result = job.run("import sys; print([name for name in ('json', 'triton_trace.runtime') if name in sys.modules])")
    assert (result.stdout, result.stderr, job.dir.exists()) == ("[]\n", "", False)


def test_the_hooks_import_no_module_that_triton_has_not(job):
    # They load on any thread and at any time, when an import may fail, or find a file of the job's with that name.
    program = """
        import ctypes, importlib, pkgutil, sys  # only newer Tritons import ctypes
        import triton, triton_trace
        triton_trace.enable()
        before = set(sys.modules)

        def import_all(package):
            for each in pkgutil.iter_modules(package.__path__, package.__name__ + "."):
                if each.name != "triton_trace.hooks.interpreter":  # Triton's interpreter has imported NumPy by then
                    module = importlib.import_module(each.name)
                    each.ispkg and import_all(module)

        for name in ("hooks", "recording", "spool", "base"):
            import_all(importlib.import_module(f"triton_trace.{name}"))
        assert "triton_trace.hooks.launches.cupti" in sys.modules
        print([name for name in set(sys.modules) - before if not name.startswith("triton_trace")])
    """
    assert job.run(program, traced=False).stdout == "[]\n"


def test_bad_variables_give_one_warning_and_the_job_is_traced(job):
    bad = {"TRITON_TRACE_PASSES": "all", "TRITON_TRACE_EXIT_WAIT": "soon", "TRITON_TRACE_ENDPOINT": "ftp://x"}
    result = job.run("import triton_trace; triton_trace.mark('warm'); print('ran')", TRITON_TRACE_JOB="j", **bad)
    (warning,) = result.stderr.splitlines()
    assert result.stdout == "ran\n"
    assert all(name in warning for name in bad)
    with job.traces() as traces:
        assert [mark.name for mark in traces.marks("j")] == ["warm"]


@pytest.mark.parametrize(
    ("variables", "warning"),
    [
        ({"TRITON_TRACE_ENABLE": "please"}, "TRITON_TRACE_ENABLE is 'please'"),
        ({"TRITON_TRACE_ENABLE": "0"}, ""),
        ({"OTEL_SDK_DISABLED": "true"}, ""),
    ],
)
def test_switched_off(job, variables, warning):
    result = job.run("import triton, triton_trace; triton_trace.mark('x'); assert triton_trace.flush()", **variables)
    assert (warning in result.stderr, len(result.stderr.splitlines())) == (True, 1 if warning else 0)
    assert not job.dir.exists()


def test_enable_without_triton_says_what_to_do(job):
    program = "import sys; sys.modules['triton'] = None; import triton_trace; triton_trace.enable()"
    (line,) = job.run(program, traced=False).stderr.splitlines()
    assert "pip install triton" in line


def test_ctrl_c_stops_a_compile(job):
    result = job.run(
        """
        import os, signal, triton
        from tests.support import kernels
        from triton_trace.journal import format

        def interrupt(*args, encode=format.encode):
            if args[0].get("name") == "ttgir":
                os.kill(os.getpid(), signal.SIGINT)
            return encode(*args)

        format.encode = interrupt
        kernels.compile_ahead("add")
        """,
        check=False,
    )
    assert result.returncode == -signal.SIGINT
    assert result.stderr.endswith("KeyboardInterrupt\n")
    assert [each.error.type for each in job.details()] == ["KeyboardInterrupt"]


def test_the_sidecar_holds_none_of_the_jobs_pipes(job):
    """With a dead collector the sidecar outlives the job, yet every pipe ends when the job does."""
    program = """
        import os, sys, triton_trace
        extra = os.dup(1)
        os.set_inheritable(extra, True)
        triton_trace.mark("x")
        print(os.getpgrp())
    """
    result = job.run(program, TRITON_TRACE_ENDPOINT="127.0.0.1:1")
    (sidecar,) = job.sidecars()
    assert os.getpgid(sidecar.pid) != int(result.stdout)
    assert sidecar.environ()["CUDA_VISIBLE_DEVICES"] == ""


def test_a_closed_standard_stream_stays_closed(job):
    program = """
        import os, triton_trace
        os.closerange(0, 3)
        triton_trace.mark("here")
        os._exit(sum(os.path.exists(f"/proc/self/fd/{fd}") for fd in range(3)))
    """
    job.run(program, TRITON_TRACE_JOB="quiet")
    with job.traces() as traces:
        assert [mark.name for mark in traces.marks("quiet")] == ["here"]


def test_the_jobs_cache_manager_is_given_what_it_is_untraced(job):
    program = """
        import triton
        from triton.runtime.cache import FileCacheManager
        from tests.support import kernels

        class Manager(FileCacheManager):
            def put(self, data, filename, binary=True):
                print(filename, type(data).__name__)
                return super().put(data, filename, binary)

        triton.knobs.cache.manager_class, triton.knobs.compilation.always_compile = Manager, True
        kernels.compile_ahead("add")
    """
    assert job.run(program).stdout == job.run(program, traced=False).stdout != ""


def test_a_string_that_a_constexpr_hides_from_its_repr_is_not_recorded(job):
    program = """
    import dataclasses, triton, triton.language as tl
    from tests.support.kernels import Tensor

    @dataclasses.dataclass(frozen=True)
    class Settings:
        size: int
        token: str = dataclasses.field(repr=False)

    @triton.jit
    def fill(x, SETTINGS: tl.constexpr):
        tl.store(x, SETTINGS.size)

    fill[(1,)](Tensor(), Settings(4, "s3c" + "ret"))
    """
    job.run(program, TRITON_TRACE_TARGET="cuda:90")
    job.flush()
    recorded = repr(job.outbox_spans())
    assert "Settings(size=4)" in recorded and "s3cret" not in recorded


@pytest.mark.long
def test_describing_a_tensor_leaves_the_use_count_of_its_storage_which_autograd_reads(make_job):
    program = """
    import torch
    from triton_trace.hooks.launches.arguments import describe_arguments

    small, large = torch.ones(8), torch.empty(1 << 29, device="meta")
    described = describe_arguments([], [small, large, large[:4], torch.empty((1 << 29) - 1, device="meta")])
    assert [each.get("over_2gb", False) for each in described] == [False, True, True, False]
    assert torch._C._storage_Use_Count(torch._C._storage_address(small)) == 1
    """
    make_job(triton=None).run(program)


@pytest.mark.long
def test_an_interpreted_autotuning_needs_no_driver(make_job):
    program = """
    import torch, triton, triton.language as tl

    @triton.autotune([triton.Config({"B": 4}), triton.Config({"B": 8})], [], do_bench=lambda *_, **__: [1, 1, 1])
    @triton.jit
    def fill(x, B: tl.constexpr):
        tl.store(x + tl.arange(0, B), 1.0)

    fill[(1,)](torch.zeros(8))
    """
    assert make_job(triton=None).run(program, TRITON_INTERPRET=1).stderr == ""
