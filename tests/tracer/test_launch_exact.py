"""TIMING=exact, against a stand-in for CUPTI. tests/gpu runs it against the real one."""

import json

import pytest

from tests.support import fake_gpu
from tests.support.launching import by_id, program

JOB = """
import types
gpu = fake_gpu.install(sys.argv[1])
Graph, seen = fake_gpu.install_graphs(gpu), {}
profiler = sys.modules["torch.autograd.profiler"] = types.ModuleType("torch.autograd.profiler")
monitor = sys.modules["torch.profiler._cupti_monitor"] = types.ModuleType("torch.profiler._cupti_monitor")

def start_profiling(*_):
    seen["in use at the start"].append(cupti.variable("enabled").value or cupti.variable("holds_buffer").value)

seen["in use at the start"], profiler._prepare_profiler = [], start_profiling
monitor.CuptiMonitor = type("CuptiMonitor", (), {"start": start_profiling})
for id in range(1, 7):
    launch(id)

def lasting(microseconds, id, times=1):
    gpu.kernel_ns = microseconds * 1000
    launch(id, times)
    gpu.finish()

triton_trace.enable(timing="exact", job="without")
lasting(0, 1, 3)

cupti = fake_gpu.install_cupti(gpu, sys.argv[2])
triton_trace.enable(job="with")
from triton_trace.hooks.launches import cupti as timer
override(timer, _BURST_SECONDS=3600, _PAUSE_SECONDS=3600)
for _ in range(10):
    lasting(10, 1)
    lasting(20, 2)
graph = Graph()
graph.capture_begin()
lasting(30, 3, 2)
graph.capture_end()
for _ in range(5):
    graph.replay()
lasting(0, 4, 5000)
seen["bursts"], seen["on at the end"] = cupti.variable("bursts").value, cupti.variable("enabled").value

lasting(50, 5, 2)
profiler._prepare_profiler()
lasting(0, 6, 5)
seen["bursts at last"] = cupti.variable("bursts").value

triton_trace.enable(job="monitor")
lasting(50, 5, 2)
monitor.CuptiMonitor().start()
cupti.variable("enabled").value = 1  # by the monitor
lasting(60, 6, 5)
triton_trace.enable(job="monitor first")
cupti.variable("has_foreign_clock").value = 1
lasting(60, 6, 5)
triton_trace.disable()
seen["left on for the monitor"] = cupti.variable("enabled").value
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def run(make_job):
    job = make_job()
    result = job.run(program(JOB), fake_gpu.build(job.home, "cuda"), fake_gpu.build(job.home, "cupti"), traced=False)
    return by_id(job, job="with"), json.loads(result.stdout), by_id(job, job="without"), result.stderr


def test_compiles_of_one_name_get_their_own_times_in_graphs_too(run):
    for id, microseconds in {1: 10, 2: 20, 3: 30}.items():
        times = run[0][id].launch_times
        assert (times.reading, times.samples, run[0][id].launches) == ("exact", 10, 10)
        assert times.p50_us == pytest.approx(microseconds, rel=0.025)
    assert [launch.gpu_time_us for launch in run[0][2].first_launches] == [20] * 10


def test_a_burst_is_short(run):
    assert (run[1]["bursts"], run[1]["on at the end"], run[0][4].launches) == (1, False, 5000)


def test_it_hands_over_to_a_profiler_and_events_take_over(run):
    assert (run[1]["in use at the start"], run[1]["bursts at last"]) == ([0, 0], 2)
    assert run[0][5].gpu_reading == "exact"
    assert (run[0][6].gpu_reading, run[0][6].launches) == ("held", 5)


def test_it_never_switches_off_the_records_of_torchs_monitor(run):
    assert run[1]["left on for the monitor"]


def test_without_cupti_one_line_says_so_and_events_take_over(run):
    (line,) = run[3].splitlines()
    assert "comes with a CUDA build of torch" in line
    assert run[2][1].gpu_reading == "held"
