"""enable() only patches. What records is imported at the first compile, launch or record, wherever that happens."""

import json

import pytest

pytestmark = pytest.mark.versions

# Each adds about 3% to the time of enable(): see docs/benchmarks/tracer.md.
IMPORTED_BY_ENABLE = {
    "triton_trace": "runtime",
    "triton_trace.base": "clock guard imports settings values",
    "triton_trace.hooks": "autotune driver inductor loads",
    "triton_trace.hooks.compat": "compiler launches",
    "triton_trace.hooks.compiles": "async_compile refused_options triton_compile",
    "triton_trace.hooks.launches": "counting kernels",
    "triton_trace.recording": "context identity patches tracer",
    "triton_trace_proto": "endpoints folder quantities",
}

JOB = """
import atexit, json, os, sys, threading, traceback
from unittest import mock
import triton, triton.language as tl
from triton.backends.compiler import GPUTarget

@triton.jit
def touch(X):
    tl.store(X, 1.0)

def compile():
    triton.compile(triton.compiler.ASTSource(touch, {"X": "*fp32"}), target=GPUTarget("cuda", 90, 32))

def threads():
    sys.setswitchinterval(1e-5)
    together = threading.Barrier(4)
    workers = [threading.Thread(target=lambda: (together.wait(), compile())) for _ in range(4)]
    [worker.start() for worker in workers]
    [worker.join() for worker in workers]

def elsewhere():
    os.chdir("/")
    with mock.patch.object(sys, "path", []):
        compile()

def restored_modules():
    with mock.patch.dict(sys.modules):  # which takes out all that was imported inside
        compile()
    compile()

compile()
before = set(sys.modules)
import triton_trace
triton_trace.enable()
assert triton_trace.flush()
print(json.dumps(sorted(set(sys.modules) - before)), flush=True)

for rank, case in enumerate([threads, elsewhere, restored_modules], 1):
    if os.fork() == 0:
        os.environ["RANK"] = str(rank)
        try:
            case()
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
os.environ["RANK"] = "0"
atexit.register(compile)
"""


@pytest.fixture(scope="module")
def job(make_job):
    return make_job()


@pytest.fixture(scope="module")
def imported(job):
    result = job.run(JOB, traced=False)
    assert result.stderr == ""
    return set(json.loads(result.stdout))


def test_enable_imports_only_the_hooks_that_patch(imported):
    modules = {f"{package}.{name}" for package, names in IMPORTED_BY_ENABLE.items() for name in names.split()}
    assert imported - {"mmap"} == {*IMPORTED_BY_ENABLE, *modules}


@pytest.mark.parametrize(
    ("rank", "count"),
    [
        pytest.param(0, 1, id="at exit"),
        pytest.param(1, 4, id="on several threads at once"),
        pytest.param(2, 1, id="after a change of folder and import path"),
        pytest.param(3, 2, id="while a test patches sys.modules"),
    ],
)
def test_the_first_compile_is_recorded_whole(job, imported, rank, count):
    compiles = [each for each in job.compiles() if each.rank == rank]
    assert [(each.status, each.cache, bool(each.hash)) for each in compiles] == [("ok", "hit", True)] * count
