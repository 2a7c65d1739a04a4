"""A fault at any guarded place leaves the job as it is untraced, with one warning at most."""

import json

import pytest

# One import of Triton serves every run: each is a fork, with a cache of its own.
PROGRAM = """
import functools, hashlib, json, os, random, sys, traceback
import triton
import triton.language as tl
from concurrent.futures import ThreadPoolExecutor
from tests.support.kernels import Tensor
from triton.runtime.cache import triton_key
from triton_trace.base import guard

real_guarded, reached, broken = guard.guarded, set(), {}

def guarded(function):
    place = guard.place_of(function)

    @functools.wraps(function)
    def breakable(*args, **kwargs):
        reached.add(place)
        if place in broken:
            raise broken[place]
        return function(*args, **kwargs)

    return real_guarded(breakable)

guard.guarded = guarded
import triton_trace
from tests.support.constants import override
from triton_trace import nogpu, runtime
from triton_trace.hooks.launches.ticker import Ticker

override(Ticker, start=lambda ticker: ticker._tick())  # on its thread, only the slower runs would have a tick

@triton.jit
def fill(X, VALUE: tl.constexpr):
    tl.store(X, VALUE)

@triton.jit
def wrong(X):
    tl.store(X, undefined)

def workload(traced):
    driver = nogpu.install("cuda:90")
    random.seed(1)
    if traced:
        triton_trace.enable(passes="off")
        triton_trace.on_compile(lambda event: None)
        triton_trace.mark("start")
    tuned = triton.autotune([triton.Config({"VALUE": 1}), triton.Config({"VALUE": 1}, num_stages=3)], key=[])(fill)
    kernels = [tuned[(1,)](Tensor(4)), fill[(2,)](Tensor(4), 1)]
    fill.device_caches.clear()
    with ThreadPoolExecutor(1) as pool, triton.AsyncCompileMode(pool):
        fill.warmup(Tensor(4), 1, grid=(1,))
    kernels.append(fill[(2,)](Tensor(4), 1))
    for attempt in (lambda: wrong[(1,)](Tensor(4)), lambda: fill[(1,)](Tensor(4), 1, num_warps=3)):
        try:
            attempt()
        except Exception:
            traceback.print_exc(file=sys.stdout)
    if (child := os.fork()) == 0:
        os._exit(3)
    print(os.waitpid(child, 0)[1], [(k.hash, hashlib.sha256(k.asm["ptx"].encode()).hexdigest()) for k in kernels])
    print(dict(driver.launches), random.random(), sorted(os.listdir(os.environ["TRITON_CACHE_DIR"])))
    if traced:
        triton_trace.flush(0)
        runtime.at_exit()
        triton_trace.disable()

def run(name, traced=True, **fault):
    if (child := os.fork()) == 0:
        broken.update(fault)
        guard._State.warned[0] = 0
        os.environ["TRITON_CACHE_DIR"] += name
        for fd, suffix in ((1, "out"), (2, "err")):
            os.dup2(os.open(f"{name}.{suffix}", os.O_WRONLY | os.O_CREAT), fd)
        try:
            workload(traced)
        except KeyboardInterrupt:
            os._exit(130)
        json.dump(sorted(reached), open(f"{name}.places", "w"))
        sys.stdout.flush()
        os._exit(0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return {"code": code, "stdout": open(f"{name}.out").read(), "stderr": open(f"{name}.err").read()}

triton_key()
results = {"untraced": run("untraced", traced=False), "traced": run("traced")}
places = json.load(open("traced.places"))
results["faults"] = {place: run(place, **{place: RuntimeError("injected")}) for place in places}
results["interrupts"] = {
    place: run(place + "!", **{place: KeyboardInterrupt()})["code"]
    for place in (places if sys.argv[1] == "all" else places[::8])
    if "fork" not in place  # Python itself ignores what a fork handler raises
}
print(json.dumps(results))
"""


@pytest.mark.parametrize("interrupts", ["some", pytest.param("all", marks=pytest.mark.long)])
def test_a_fault_at_every_guarded_place(job, interrupts):
    job.expects_faults = True
    results = json.loads(job.run(PROGRAM, interrupts, traced=False).stdout)
    untraced = results["untraced"]
    assert (untraced["code"], untraced["stderr"], untraced["stdout"].count("Traceback")) == (0, "", 2)
    assert results["traced"] == untraced
    assert len(results["faults"]) > 30
    for place, result in results["faults"].items():
        assert (result["code"], result["stdout"]) == (0, untraced["stdout"]), place
        assert len(result["stderr"].splitlines()) <= 1, place
        assert f"{place}: RuntimeError: injected" in job.faults()
    assert set(results["interrupts"].values()) == {130}, results["interrupts"]
