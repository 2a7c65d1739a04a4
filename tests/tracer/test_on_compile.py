import pytest

import triton_trace
from tests.support import examples

PRELUDE = """
import os, pickle, sys, triton, triton_trace
from tests.support import kernels
from triton_trace import nogpu
nogpu.install("cuda:90")
"""


@pytest.mark.versions
def test_callbacks_alone_see_every_compile_and_write_nothing(job):
    program = """
original = triton.compile.__code__
first, second = [], []
remove = triton_trace.on_compile(first.append)

@triton_trace.on_compile
def broken(event):
    event.ir.clear()
    raise KeyError("mine")

with triton_trace.on_compile(second.append):
    kernel = kernels.launch("add", num_warps=2)
    kernels.launch("add", num_warps=2)
    kernels.add.device_caches.clear()
    kernels.launch("add", num_warps=2)
    for meta in ({"BLOCK": 100}, {"num_warps": 3}):
        try:
            kernels.launch("add", **meta)
        except (triton.CompilationError, AssertionError):
            pass
broken()
kernels.launch("softmax", BLOCK=32)
remove()
remove()
kernels.launch("softmax", BLOCK=64)

assert first[:4] == second and [event.kernel for event in first[4:]] == ["softmax"]
miss, hit, in_source, in_options = second
assert [(event.status, event.cache) for event in second] == [("ok", "miss"), ("ok", "hit"), *[("failed", "miss")] * 2]
assert miss.ir == hit.ir == dict(kernel.asm) and list(miss.ir) == list(hit.ir)
assert miss.options["num_warps"] == hit.options["num_warps"] == 2
assert (miss.hash, miss.target, miss.id, miss.error) == (kernel.hash, "cuda:90", None, None)
assert (in_source.error.stage, in_options.error.stage) == ("source", "options")
assert in_source.error.file.endswith("sources.py") and "power of 2" in in_source.error.message
assert pickle.loads(pickle.dumps(second)) == second
assert triton.compile.__code__ is original
"""
    result = job.run(["-W", "error", job.script(PRELUDE + program)], traced=False)
    assert result.stderr.count("the on_compile callback broken raised for add") == 4
    assert result.stderr.count("Traceback") == 1 and "KeyError: 'mine'" in result.stderr
    assert not job.dir.exists()


def test_callbacks_outlast_enable_and_disable_and_follow_a_fork(job):
    program = """
@triton_trace.on_compile
def log(event):
    print(event.kernel, event.options["num_warps"], event.id, flush=True)
    kernels.launch("softmax", BLOCK=32, num_warps=8)

kernels.launch("add", num_warps=1)
triton_trace.enable(passes="off")
kernels.launch("add", num_warps=1)
kernels.launch("add", num_warps=2)
triton_trace.disable()
if os.fork() == 0:
    kernels.launch("add", num_warps=4)
    os._exit(0)
os.wait()
"""
    output = job.run(PRELUDE + program, traced=False).stdout
    (recorded,) = job.compiles(kernel="add", cache="miss")
    assert output.splitlines() == ["add 1 None", f"add 2 {recorded.id}", "add 4 None"]


def test_what_a_signal_handler_raises_inside_a_callback_reaches_the_job(job):
    program = """
import signal

def timed_out(*_):
    raise TimeoutError

signal.signal(signal.SIGALRM, timed_out)
triton_trace.on_compile(lambda event: signal.raise_signal(signal.SIGALRM))
kernels.launch("add")
"""
    result = job.run(PRELUDE + program, traced=False, check=False)
    assert (result.returncode, result.stderr.splitlines()[-1]) == (1, "TimeoutError")


def test_a_callback_must_be_callable():
    with pytest.raises(TypeError, match="takes a function of one event, not list"):
        triton_trace.on_compile([])


def test_the_docs_example(job):
    result = job.run(examples.script("on-compile.md"), traced=False)
    examples.assert_shows(result.stdout, "on-compile.md")
    assert result.stderr == ""
