"""TRITON_TRACE_AFTER_WARM: what a compile, a load from disk or an autotuning does after mark("warm")."""

import json

import pytest

from tests.support.programs import ROOT, TOOLS

pytestmark = pytest.mark.versions

HEAD = """
import json, os, pickle, sys, threading
from concurrent.futures import ThreadPoolExecutor
import triton, triton_trace
from triton.runtime.autotuner import Autotuner
from triton_trace.nogpu.driver import launches
from tests.support.kernels import Tensor, add, softmax

CONFIGS = [triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})]
tuned = triton.autotune(CONFIGS, key=["n"])(add)
x = Tensor()

def plain(n=1024, x=x, BLOCK=64, **options):
    add[(1,)](x, Tensor(), Tensor(), n, BLOCK=BLOCK, **options)

def tune(n, kernel=tuned):
    kernel[(1,)](x, x, Tensor(offset=4096), n)

def in_child(function):
    sys.stdout.flush()
    if (pid := os.fork()) == 0:
        function()
        sys.stdout.flush()
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

plain()
tune(1024)
"""

RAISE = """
class Forgiving(Autotuner):
    def _bench(self, *args, **kwargs):
        try:
            return super()._bench(*args, **kwargs)
        except Exception:
            return [float("inf")] * 3

forgiving = Forgiving(add, add.arg_names, CONFIGS, ["n"], None, None)
from_disk = triton.autotune(CONFIGS, key=["n"], cache_results=True)(add)
one_config = triton.autotune(CONFIGS, ["n"], {"early_config_prune": lambda configs, *_, **__: configs[:1]})(add)
tune(1024, one_config)
plain(BLOCK=32)
next(iter(add.device_caches.values()))[0].popitem()  # now only Triton's cache on disk has it

def attempt(name, function):
    try:
        function()
    except triton_trace.AfterWarmError as error:
        copy = pickle.loads(pickle.dumps(error))
        assert type(copy) is type(error) and vars(copy) == vars(error) and str(copy) == str(error)
        print(json.dumps([name, {**vars(error), "text": str(error)}]))

def asynchronously():
    with ThreadPoolExecutor(1) as pool, triton.AsyncCompileMode(pool):
        attempt("async", lambda: add.warmup(x, x, x, 1024, BLOCK=512, grid=(1,)))

add.warmup(x, x, x, 1024, BLOCK=16, grid=(1,))  # compiled, but not on the GPU yet
files = sum(len(names) for _, _, names in os.walk(os.environ["TRITON_CACHE_DIR"]))
triton_trace.mark("warm")
before = launches["add"]
with triton_trace.label(request="r1"):
    attempt("divisibility", lambda: plain(1023))
attempt("one", lambda: plain(1))
attempt("alignment", lambda: plain(x=Tensor(offset=4)))
attempt("dtype", lambda: plain(x=Tensor(dtype="float16")))
attempt("option", lambda: plain(num_warps=8))
attempt("disk", lambda: plain(BLOCK=32))
attempt("kernel", lambda: softmax[(1,)](x, x, 64, BLOCK=64))
attempt("key", lambda: tune(2048))
attempt("forgiving", lambda: tune(2048, forgiving))
attempt("tuning cache", lambda: tune(2048, from_disk))
attempt("one config", lambda: tune(1023, one_config))
attempt("thread", lambda: ThreadPoolExecutor(1).submit(plain, BLOCK=256).result())
in_child(lambda: attempt("fork", lambda: plain(BLOCK=1024)))
if hasattr(triton, "AsyncCompileMode"):
    asynchronously()
for _ in range(100):
    attempt("flood", lambda: softmax[(1,)](x, x, 64, BLOCK=64))
assert launches["add"] == before and not forgiving.cache and len(tuned.cache) == 1
assert files == sum(len(names) for _, _, names in os.walk(os.environ["TRITON_CACHE_DIR"]))
plain(4096), tune(1024), plain(BLOCK=16)
assert launches["add"] == before + 3
triton_trace.enable(after_warm="record")
tune(2048), add.run(x, x, x, 1024, BLOCK=512, grid=(1,), warmup=False)  # what was refused left nothing behind
assert len(tuned.cache) == 2
"""


@pytest.fixture(scope="module")
def refused(make_job):
    job = make_job(TRITON_TRACE_TARGET="cuda:90", TRITON_TRACE_AFTER_WARM="raise")
    result = job.run(job.script(HEAD + RAISE, "server.py"))
    assert result.stderr == ""
    job.errors = dict(map(json.loads, result.stdout.splitlines()))
    return job


@pytest.mark.parametrize(
    ("case", "name", "cause"),
    [
        ("divisibility", "n", "n is not divisible by 16"),
        ("one", "n", "n is equal to 1"),
        ("alignment", "x_ptr", "x_ptr is not aligned to 16 bytes"),
        ("dtype", "x_ptr", "x_ptr changed from *fp32 to *fp16"),
        ("option", "num_warps", "num_warps changed from 4 to 8"),
        ("disk", "BLOCK", "to 32"),
        ("kernel", None, "this process has no variant of it yet"),
        ("key", "n", "is new: n changed from 1024 to 2048"),
        ("forgiving", None, "its tuning key (n=2048, float32, float32, float32) is new"),
        ("tuning cache", None, "its tuning key (n=2048, float32, float32, float32) is new"),
        ("thread", "BLOCK", "to 256"),
        ("fork", "BLOCK", "to 1024"),
    ],
)
def test_the_error_names_the_cause_and_the_call_site(refused, case, name, cause):
    error = refused.errors[case]
    assert (error["name"], error["file"]) == (name, str(refused.home / "server.py"))
    assert error["cause"].endswith(cause)
    assert f"because {error['cause']} (at {error['file']}:{error['line']})" in error["text"]
    assert "[(1,)](" in (refused.home / "server.py").read_text().splitlines()[error["line"] - 1]


def test_a_refusal_is_neither_a_failed_compile_nor_a_failed_autotuning(refused):
    assert {row.status for row in refused.compiles()} == {"ok"}
    with refused.traces() as traces:
        tunings = traces.autotunes()
    assert not any(each.error_type or any(config.failure for config in each.configs) for each in tunings)


def test_warnings_are_few_and_the_job_goes_on(job):
    program = """
for index in range(30):
    exec(compile("plain()", f"site{index}.py", "exec"))  # it has these
triton_trace.mark("warm")
plain(4096), tune(1024)
print("served", file=sys.stderr)
tune(1023)
plain(1)
for n in range(16, 16 * 30, 16):
    tune(n)
for index in range(30):
    exec(compile("tuned[(1,)](x, x, x, 4096 + 16 * index)", f"site{index}.py", "exec"))
"""
    result = job.run(HEAD + program, TRITON_TRACE_TARGET="cuda:90", TRITON_TRACE_AFTER_WARM="warn")
    served, tuning, compile, *others = result.stderr.splitlines()
    assert served == "served"
    assert "an autotuning of add" in tuning and "(n=1023, " in tuning
    assert "a compile or load of add" in compile and "n is equal to 1" in compile
    assert len(others) == 18 and all("site" in line for line in others)


def test_the_setting_says_so_when_tracing_is_off(job):
    result = job.run("import triton_trace; triton_trace.mark('warm')", traced=False, TRITON_TRACE_AFTER_WARM="raise")
    assert "AFTER_WARM=raise does nothing, since tracing is off" in result.stderr


TORCH = """
import json, torch, triton, triton_trace
from triton_trace.nogpu.driver import launches

def model(x):
    return torch.softmax(x * 2, -1)

def attempt(function):
    try:
        function()
    except triton_trace.AfterWarmError as error:
        return [error.work, error.kernel, error.name, error.cause]

torch._dynamo.config.suppress_errors = True
torch._dynamo.config.accumulated_recompile_limit = 4
compiled, eager = torch.compile(model, dynamic=False), torch.compile(lambda x: x + 1, backend="eager", dynamic=False)
trained = torch.compile(lambda x: (x * x).sin())
compiled(torch.randn(8, 64)), eager(torch.randn(8))
loss = trained(torch.randn(8, requires_grad=True)).sum()
triton_trace.mark("warm")
seen = {"shape": [attempt(lambda: compiled(torch.randn(16, 64))) for _ in range(6)]}
seen["first"] = attempt(lambda: torch.compile(lambda x: x.cos())(torch.randn(8)))
seen["backward"] = attempt(loss.backward)
seen["eager"] = attempt(lambda: eager(torch.randn(9)))
before = sum(launches.values())
compiled(torch.randn(8, 64))
assert sum(launches.values()) == before + 1
triton_trace.enable(after_warm="warn")
with triton_trace.label(request="r2"):
    compiled(torch.randn(16, 64))
assert sum(launches.values()) > before + 1
print(json.dumps(seen))
"""


@pytest.mark.long
def test_torch_compile_is_refused_before_it_traces_and_goes_on_serving(make_job):
    job = make_job(triton=None, TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS=1)
    result = job.run(TORCH, TRITON_TRACE_AFTER_WARM="raise")
    seen = json.loads(result.stdout)
    assert seen["shape"] == [["graph", "model", "x", seen["shape"][0][3]]] * 6
    assert "expected 8, actual 16" in seen["shape"][0][3]
    assert seen["first"] == ["graph", "<lambda>", None, "this process has no graph for it yet"]
    assert seen["backward"][:2] == ["graph", "a backward pass"]
    assert seen["eager"] is None
    (warning,) = [line for line in result.stderr.splitlines() if line.startswith("triton_trace:")]
    assert "graph of model" in warning and "actual 16" in warning


TUNING = """
import torch, triton, triton_trace
from torch._inductor.runtime.triton_heuristics import CachingAutotuner

def model(x):
    return (x * 2).sum(-1).cos()

tuning = CachingAutotuner.autotune_to_one_config
def marked_just_before(*args, **kwargs):  # as when a graph was compiled in warm-up, and not run
    triton_trace.mark("warm")
    return tuning(*args, **kwargs)

CachingAutotuner.autotune_to_one_config = marked_just_before
compiled = torch.compile(model, options={"max_autotune_pointwise": True})
for _ in range(2):
    try:
        compiled(torch.randn(64, 4096))
    except triton_trace.AfterWarmError as error:
        print(error.work)
"""


@pytest.mark.long
@pytest.mark.parametrize("mode", ["record", "raise"])
def test_inductors_autotuning_after_the_mark(make_job, mode):
    job = make_job(triton=None, TRITON_TRACE_TARGET="cuda:90", TORCHINDUCTOR_COMPILE_THREADS=1)
    refused = job.run(TUNING, TRITON_TRACE_AFTER_WARM=mode).stdout.split()
    assert refused == (["autotuning"] * 2 if mode == "raise" else [])
    (finding,) = [each for each in job.json("report")["findings"] if each["kind"] == "after_warm"]
    assert ("Refused an autotuning of triton_" if refused else "1 autotuning of triton_") in finding["title"]


def test_report_shows_each_refusal_with_its_cause(refused):
    findings = [each for each in refused.json("report")["findings"] if each["severity"] == "error"]
    assert {each["kind"] for each in findings} == {"after_warm"}
    assert sum(each["count"] for each in findings if each["kernel"] == "softmax") == 101
    (finding,) = [each for each in findings if each["labels"]]
    assert (finding["name"], finding["labels"]) == ("n", [{"request": "r1"}])
    assert finding["line"] == refused.errors["divisibility"]["line"]
    assert "AfterWarmError, because n is not divisible by 16" in finding["details"]


def test_a_forked_worker_keeps_the_mark_and_a_job_of_refusals_has_a_report(job):
    job.variables["TRITON_TRACE_TARGET"] = "cuda:90"
    program = """
in_child(lambda: plain(1))
triton_trace.mark("warm")
in_child(lambda: (plain(1023), tune(2048)))
"""
    assert job.run(HEAD + program).stderr == ""
    titles = [each["title"] for each in job.json("report")["findings"] if each["kind"] == "after_warm"]
    assert sorted(titles) == ["1 autotuning of add after warm-up", "1 compile of add after warm-up"]
    program = HEAD.replace("\nplain()", "\ntriton_trace.mark('warm')\nplain()")
    assert job.run(program, check=False, TRITON_TRACE_JOB="cold", TRITON_TRACE_AFTER_WARM="raise").returncode == 1
    assert "this process has no variant of it yet" in job.cli("report", "cold").stdout


# Helion's own searches need times, which the no-GPU driver does not have. This one launches each config.
HELION = """
import json, helion, helion.language as hl, torch, triton_trace
from helion.autotuner import LocalAutotuneCache
from helion.autotuner.base_cache import BoundKernelInMemoryCacheKey
from helion.autotuner.base_search import BaseSearch
from triton_trace.nogpu.driver import launches

class Cache(LocalAutotuneCache):
    def _generate_key(self):  # Helion's own asks for the GPU's name
        return BoundKernelInMemoryCacheKey((self.args[0].numel(),), ())

class Search(BaseSearch):
    def _autotune(self):
        for size in (16, 64):
            self.kernel.compile_config(config := helion.Config(block_sizes=[size]))(*self.args)
        return config

def double(x):
    out = torch.empty_like(x)
    for tile in hl.tile(x.size(0)):
        out[tile] = x[tile] * 2
    return out

searching, cached, cached_too = (
    helion.kernel(double, autotuner_fn=each) for each in (Search, *[Cache[Search]] * 2)
)
small, large = torch.ones(4096, device="cuda"), torch.ones(8192, device="cuda")
cached(small)
triton_trace.mark("warm")
before = launches["_helion_double"]
for kernel, x in ((searching, large), (cached, large), (cached_too, small)):
    try:
        kernel(x)
    except triton_trace.AfterWarmError as error:
        print(json.dumps([error.work, error.kernel, error.file == __file__]))
cached(small)
assert launches["_helion_double"] == before + 1
triton_trace.enable(after_warm="warn")
cached(large)
assert launches["_helion_double"] > before + 1
"""


@pytest.mark.long
def test_helions_search_and_its_choice_from_disk_are_refused(make_job):
    if not (TOOLS / "helion").is_dir():
        pytest.skip("Helion is not installed; tests/install-long.sh installs it")
    job = make_job(triton=None, PYTHONPATH=f"{TOOLS / 'helion'}:{ROOT}", TRITON_TRACE_TARGET="cuda:90")
    result = job.run(HELION, TRITON_TRACE_AFTER_WARM="raise", HELION_CACHE_DIR=job.home / "helion")
    assert list(map(json.loads, result.stdout.splitlines())) == [["autotuning", "_helion_double", True]] * 3
    tuning, compile = [line for line in result.stderr.splitlines() if line.startswith("triton_trace:")]
    assert "waiting for an autotuning of _helion_double" in tuning
    assert "Helion asked for it" in compile  # it compiles its choice once more
    assert {row.status for row in job.compiles()} == {"ok"}
