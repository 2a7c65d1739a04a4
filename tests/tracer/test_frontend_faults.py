"""A fault at each guarded place in the hooks for torch.compile, the interpreter and inline passes."""

import json

import pytest

HEAD = """
import functools, json, sys
from triton_trace.base import guard

real_guarded, reached, broken, hit = guard.guarded, {}, [], set()

def guarded(function):
    place = guard.place_of(function)

    @functools.wraps(function)
    def breakable(*args, **kwargs):
        # One guarded function advances every watcher, so each watcher is a place of its own.
        here = f"{args[0].gi_code.co_filename}:{args[0].__qualname__}" if place.endswith("._advance") else place
        reached[here] = None
        if here in broken:
            hit.add(here)
            raise RuntimeError("injected")
        return function(*args, **kwargs)

    return real_guarded(breakable)

guard.guarded = guarded
import torch, triton, triton.language as tl
import triton_trace
"""
TAIL = """
expected, wrong = work(), []
triton_trace.enable(passes=PASSES)
assert work() == work() == expected
for place in [place for place in reached if AREA in place]:
    broken[:] = [place]
    if work() != expected:
        wrong.append(place)
print(json.dumps({"wrong": wrong, "hit": len(hit)}))
"""
WORK = {
    "inductor": """
from torch._inductor.codecache import PyCodeCache
from triton_trace import nogpu
from triton_trace.nogpu.driver import launches
nogpu.activate("cuda:90")
PASSES, runs = "off", 0

def work():
    global runs
    runs += 1
    launches.clear()
    for _ in range(2):  # the second comes from the FX graph cache
        torch._dynamo.reset()
        PyCodeCache.cache_clear()
        with torch.compiler.config.patch(cache_key_tag=str(runs)):
            compiled = torch.compile(lambda x: x.sin())
            shapes = [compiled(torch.ones(8)).shape for _ in range(3)]
    return shapes, dict(launches)
""",
    "interpreter": """
PASSES = "off"

@triton.jit
def invert(X):
    at = tl.program_id(0) * 4 + tl.arange(0, 4)
    tl.store(X + at, 1 / tl.load(X + at, mask=at < 7, other=1.0), mask=at < 7)

def work():
    x = torch.arange(1.0, 8.0)
    invert[(2,)](x)
    return x.tolist()
""",
    "inline": """
from tests.support import kernels
triton.knobs.compilation.always_compile = True
PASSES = "inline"

def work():
    return kernels.compile_ahead("add").asm["ptx"]
""",
}


@pytest.mark.parametrize(
    ("area", "places"), [pytest.param("inductor", 5, marks=pytest.mark.long), ("interpreter", 3), ("inline", 3)]
)
def test_the_job_goes_on_as_untraced(job, area, places):
    job.expects_faults = True
    variables = {"TRITON_INTERPRET": int(area == "interpreter"), "TORCHINDUCTOR_COMPILE_THREADS": 1}
    result = job.run(f"{HEAD}{WORK[area]}AREA = {area!r}{TAIL}", traced=False, **variables)
    seen = json.loads(result.stdout)
    assert (seen["wrong"], result.stderr.count("triton_trace:")) == ([], 1)
    assert seen["hit"] >= places
