"""triton.autotune, with scripted times on the no-GPU driver."""

import json

import pytest

from tests.support import fake_gpu
from tests.support.launching import program

pytestmark = pytest.mark.versions

JOB = """
gpu = fake_gpu.install(sys.argv[1])
from triton.runtime.autotuner import Autotuner
original = dict(vars(Autotuner))
triton_trace.enable()

@triton.jit
def tuned(out, n, ID: tl.constexpr):
    tl.static_assert(ID != 3, "three is too many")
    tl.store(out, n + ID)

import triton.compiler.compiler as compiler
compiler.max_shared_mem = lambda device: -1 if sys._getframe(1).f_locals["self"].metadata.num_warps == 8 else 1 << 16
times, seen = iter([2.0, 1.0, 1.0, 4.0, 3.0, 2.0, 1.0, 2.0, 1.0, 2.0]), {}

def bench(call, quantiles):
    for _ in range(10):
        call()
    return [next(times)] * 3

def autotuner(ids, **options):
    configs = [triton.Config({"ID": id}, num_warps=8 if id == 4 else 4) for id in ids]
    return triton.autotune(configs, key=["n"], **options)(tuned)

first = autotuner([1, 2, 3, 4], do_bench=bench)
for n in (5, 5, 5, 7):
    first[(1,)](x, n)
seen["winners"] = [config.kwargs["ID"] for config in first.cache.values()]
seen["events"] = gpu.variable("events_recorded").value

autotuner([5, 6])[(1,)](x, 9)

nogpu.driver.is_active = lambda: False  # or it would keep the disk cache off
for _ in range(2):
    autotuner([7, 8], do_bench=bench, cache_results=True)[(1,)](x, 11)

own = autotuner([7, 8], do_bench=bench)  # as a library's subclass with a `run` of its own
for n in (13, 15):
    own.nargs = {}
    timings = [own._bench(x, n, config=config, grid=(1,), warmup=False) for config in own.configs]
    own.cache[n,] = own.configs[1]

triton_trace.disable()
seen["restored"] = original == dict(vars(Autotuner))
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job()
    seen = json.loads(job.run(program(JOB), fake_gpu.build(job.home, "cuda"), traced=False).stdout)
    with job.traces() as traces:
        tunings = sorted(traces.autotunes(), key=lambda tuning: tuning.start_us)
        compiles = {detail.id: detail for detail in job.details()}
    return tunings, compiles, seen


def test_each_key_has_a_span_with_its_configs_winner_and_margin(run):
    (five, seven, *_), _, seen = run
    assert (five.kernel, five.tuner, five.key, seven.key) == ("tuned", "triton", "n=5, float32", "n=7, float32")
    assert [config.time_ms for config in five.configs] == [2.0, 1.0, None, None]
    assert five.configs[3].config["kwargs"] == {"ID": 4}
    assert five.configs[3].config["num_warps"] == 8
    assert [(five.winner, five.margin), (seven.winner, seven.margin)] == [(1, 1.0), (0, 3.0)]
    assert seen["winners"] == [2, 1]


def test_a_failed_config_has_its_reason_and_compile_and_is_no_alarm(run):
    (five, seven, *_), compiles, _ = run
    for tuning in (five, seven):
        assert "three is too many" in tuning.configs[2].failure
        assert tuning.configs[3].failure.startswith("OutOfResources")
        assert [compiles[config.compile_id].rejected for config in tuning.configs] == [False, False, True, True]
    assert {compiles[config.compile_id].autotune for config in five.configs} == {five.id}


def test_benchmark_launches_are_counted_apart_and_never_timed(run):
    (five, *_), compiles, seen = run
    loser, winner = (compiles[config.compile_id] for config in five.configs[:2])
    assert [(each.launches, each.benchmark_launches) for each in (loser, winner)] == [(1, 20), (3, 20)]
    assert seen["events"] == 3 * 4
    assert [launch.gpu_time_us for launch in winner.first_launches if launch.benchmark] == [None]


def test_a_benchmark_that_ran_nothing_has_no_time(run):
    tuning = run[0][2]
    assert [(config.time_ms, config.failure) for config in tuning.configs] == [(None, None)] * 2
    assert (tuning.winner, tuning.margin) == (0, None)


def test_a_choice_from_tritons_cache_says_so(run):
    measured, cached = run[0][3:5]
    assert [(each.cached, each.winner, each.margin) for each in (measured, cached)] == [(False, 1, 0.5), (True, 1, 0.5)]
    assert cached.configs[1].compile_id == measured.configs[1].compile_id


def test_the_winner_is_the_one_that_a_subclass_chose(run):
    assert [(each.key, each.winner, each.margin) for each in run[0][5:]] == [("n=13", 1, -0.5), ("n=15", 1, -0.5)]


def test_disable_restores_the_autotuner(run):
    assert run[2]["restored"]
