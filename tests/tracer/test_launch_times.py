"""Held events and graphs, on a fake GPU that holds us to the rules of the real ones."""

import json

import pytest

from tests.support import fake_gpu
from tests.support.launching import by_id, program

JOB = """
gpu = fake_gpu.install(sys.argv[1])
Graph = fake_gpu.install_graphs(gpu)
holds, seen = gpu.variable("holds"), {}
for id in range(1, 15):
    launch(id)
from triton_trace.hooks.launches import events, recorder
override(events, _MAX_SAVED_US=10**12)
triton_trace.enable()

def on_idle_stream(id, times):
    for _ in range(times):
        gpu.finish()
        launch(id)

gpu.stream = 1
gpu.occupy(3600e9)
launch(1, 30)
seen["first hold"], gpu.variable("longest_hold_us").value = gpu.variable("longest_hold_us").value, 0

gpu.stream, gpu.kernel_ns = 2, 3000
on_idle_stream(2, 3)
gpu.variable("device").value, gpu.variable("event_ns").value = 1, 4000
on_idle_stream(10, 3)
gpu.finish()
triton_trace.flush(timeout=0)
gpu.variable("device").value, gpu.variable("event_ns").value = 0, 1280

gpu.variable("engine_switch_ns").value = 6000 if "cuda" in os.path.basename(sys.argv[1]) else 0
on_idle_stream(14, 1)
gpu.variable("buffer_id").value = 2  # the device was reset, and the tracer's address is now the job's

gpu.host_ns = 300_000
on_idle_stream(11, 6)
gpu.host_ns = 10**9
on_idle_stream(12, 16)
gpu.host_ns = 20_000

gpu.stream, before = 3, holds.value
launch(3, 50_000)
seen["samples"] = holds.value - before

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
    if _ == 3:
        triton_trace.flush(timeout=0)  # takes back the graph's permits
del graph
unused.capture_begin()
launch(4, 3)
unused.capture_end()

gpu.library.fake_begin_capture(4)
launch(7, 3)
gpu.library.fake_end_capture(4)

gpu.variable("refusing").value = 801
launch(8, 20)
gpu.variable("refusing").value = 0

gpu.finish()
gpu.stream, gpu.kernel_ns = 6, 3600 * 10**9
launch(9)
triton_trace.disable()
seen["longest_hold_us"] = gpu.variable("longest_hold_us").value

triton_trace.enable(timing="count", job="counting")
before = holds.value + gpu.variable("events_recorded").value
launch(1, 40)
unused.replay()
seen["events when counting"] = holds.value + gpu.variable("events_recorded").value - before

override(events, _MAX_SAVED_US=1000, _BUDGET_SHARE=0)
override(recorder, _SECONDS_PER_SAMPLE=0)
triton_trace.enable(timing="sampled", job="budget")
before = holds.value
launch(1, 200)
launch(13, 200)
seen["holds on a budget"] = holds.value - before
triton_trace.disable()
seen |= {name: gpu.variable(name).value for name in ("violations", "events_alive")}
print(json.dumps(seen | {"thread state": gpu.library.fake_thread_state()}))
"""


@pytest.fixture(scope="module", params=["cuda", "hip"])
def run(make_job, request):
    job = make_job(TRITON_TRACE_PASSES="off", TRITON_TRACE_JOB="sampling")
    seen = json.loads(job.run(program(JOB), fake_gpu.build(job.home, request.param), traced=False).stdout)
    return by_id(job, job="sampling"), seen, by_id(job, job="counting")


def times_of(compile):
    return [launch.gpu_time_us for launch in compile.first_launches]


def test_a_kernels_time_is_its_own_on_a_busy_stream_and_on_an_idle_one(run):
    busy, idle = run[0][1], run[0][2]
    assert times_of(busy) == pytest.approx([100] * 16, abs=0.01)
    assert times_of(idle) == pytest.approx([3] * 3, abs=0.01)
    assert {busy.gpu_reading, idle.gpu_reading, idle.first_launches[0].reading} == {"held"}
    assert busy.launch_times.p99_us == pytest.approx(100, rel=0.025)


def test_each_device_has_its_own_calibration(run):
    assert times_of(run[0][10]) == pytest.approx([3] * 3, abs=0.01)


def test_a_kernel_that_follows_a_copy_to_the_host_is_not_charged_for_it(run):
    assert times_of(run[0][14]) == pytest.approx([3], abs=0.01)


def test_a_hold_that_ends_too_early_gives_no_time_and_the_next_is_longer(run):
    assert times_of(run[0][11]) == pytest.approx([3, None, None, 3, 3, 3], abs=0.01)


def test_holds_are_bounded_and_a_kernel_with_no_good_reading_has_no_time(run):
    compile = run[0][12]
    assert (compile.launches, compile.gpu_median_us, compile.gpu_reading, compile.launch_times) == (16, *[None] * 3)
    assert (run[1]["first hold"], run[1]["longest_hold_us"]) == (20_000, 1600)


def test_only_a_kernels_first_launches_are_timed_once_the_budget_is_spent(run):
    assert run[1]["holds on a budget"] == 2 * 8 + 3


def test_later_launches_are_sampled_sparsely(run):
    assert run[0][3].launches == 50_000
    assert 16 < run[1]["samples"] < 1000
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


def test_the_total_time_weighs_each_reading_by_the_launches_it_stands_for(job):
    job.run(
        program("""
gpu = fake_gpu.install(sys.argv[1])
launch(1)
triton_trace.enable()
for times, gpu.kernel_ns in ((20, 900_000), (20_000, 10_000)):
    launch(1, times)
    gpu.finish()
    triton_trace.flush(timeout=0)
"""),
        fake_gpu.build(job.home, "cuda"),
        traced=False,
    )
    (compile,) = job.compiles()
    assert compile.gpu_total_ms == pytest.approx(20 * 0.9 + 20_000 * 0.01, rel=0.15)
