"""Sampled timing and graphs, on a fake GPU that holds us to the rules of the real ones."""

import json

import pytest

from tests.support import fake_gpu
from tests.support.launching import by_id, program

JOB = """
gpu = fake_gpu.install(sys.argv[1])
Graph = fake_gpu.install_graphs(gpu)
recorded, seen = gpu.variable("events_recorded"), {}
for id in range(1, 10):
    launch(id)
triton_trace.enable()

def behind_backlog(id, times):
    launch(id)
    gpu.occupy(3600e9)
    launch(id, times - 1)

gpu.stream = 1
behind_backlog(1, 30)

gpu.stream, gpu.kernel_ns = 2, 1000
for _ in range(3):
    gpu.skip(1e6)
    launch(2)

gpu.stream, gpu.kernel_ns, before = 3, 0, recorded.value
launch(3, 50_000)
seen["samples"] = (recorded.value - before) // 2

def beside():
    gpu.stream = 5
    launch(6, 20)
    triton_trace.flush(timeout=0)  # reads events while the capture is open

gpu.stream, graph, unused = 4, Graph(), Graph()
launch(4, 100)
graph.capture_begin()
launch(4, 30)
launch(5)
thread = threading.Thread(target=beside)
thread.start()
thread.join()
graph.capture_end()
for _ in range(7):
    graph.replay()
del graph
unused.capture_begin()
launch(4, 3)
unused.capture_end()

gpu.library.fake_begin_capture(4)
launch(7, 3)
gpu.library.fake_end_capture(4)

gpu.variable("failing").value = 700
launch(8, 20)
gpu.variable("failing").value = 0

gpu.skip(7200e9)
gpu.stream, gpu.kernel_ns = 6, 3600 * 10**9
launch(9)
triton_trace.disable()

triton_trace.enable(timing="count", job="counting")
before = recorded.value
launch(1, 40)
unused.replay()
seen["events when counting"] = recorded.value - before
seen |= {name: gpu.variable(name).value for name in ("violations", "events_alive")}
print(json.dumps(seen | {"thread state": gpu.library.fake_thread_state()}))
"""


@pytest.fixture(scope="module", params=["cuda", "hip"])
def run(make_job, request):
    job = make_job(TRITON_TRACE_PASSES="off", TRITON_TRACE_JOB="sampling")
    seen = json.loads(job.run(program(JOB), fake_gpu.build(job.home, request.param), traced=False).stdout)
    return by_id(job, job="sampling"), seen, by_id(job, job="counting")


def test_a_busy_stream_gives_the_kernels_time_and_idle_readings_stay_out(run):
    compile = run[0][1]
    assert [launch.reading for launch in compile.first_launches] == ["idle"] + ["busy"] * 15
    assert [launch.gpu_time_us for launch in compile.first_launches[1:]] == pytest.approx([100] * 15, rel=1e-4)
    assert (compile.launch_times.reading, compile.launch_times.idle_samples) == ("busy", 1)
    assert compile.launch_times.p99_us == pytest.approx(100, rel=0.025)


def test_an_idle_stream_is_marked(run):
    assert (run[0][2].launch_times.reading, run[0][2].launch_times.samples) == ("idle", 3)


def test_later_launches_are_sampled_sparsely(run):
    assert run[0][3].launches == 50_000
    assert 18 < run[1]["samples"] < 1000
    assert run[0][3].launch_times.samples == run[1]["samples"]


def test_no_call_harms_a_capture_or_leaves_anything_behind(run):
    assert [run[1][name] for name in ("violations", "events_alive", "thread state")] == [0, 0, 0]


def test_replays_count_and_captures_do_not(run):
    assert [run[0][id].launches for id in (4, 5, 6)] == [100 + 7 * 30, 7, 20]
    assert all(run[0][id].launches_complete for id in (4, 5, 6))
    assert [(launch.index, launch.gpu_time_us) for launch in run[0][5].first_launches] == [(0, None)]
    assert run[0][6].launch_times is not None


def test_a_capture_by_another_library_makes_the_count_a_lower_bound(run):
    assert (run[0][7].launches, run[0][7].launches_complete) == (0, False)


def test_a_driver_that_refuses_events_costs_only_the_times(run):
    assert (run[0][8].launches, run[0][8].launch_times, len(run[0][8].first_launches)) == (20, None, 16)


def test_exit_does_not_wait_for_a_kernel(run):
    assert [launch.gpu_time_us for launch in run[0][9].first_launches] == [None]


def test_count_mode_records_no_event(run):
    assert (run[1]["events when counting"], run[2][1].launches) == (0, 40)


def test_a_graph_older_than_tracing_makes_counts_lower_bounds(run):
    assert run[2][1].launches_complete is False
