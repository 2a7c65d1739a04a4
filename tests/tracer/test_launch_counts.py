"""Launch counts, on the no-GPU driver."""

import json
import time

import pytest

from tests.support.jobs import wait_until
from tests.support.launching import by_id, program

pytestmark = pytest.mark.versions

BUSY_JOB = """
import traceback
from triton_trace.hooks.launches import launch_spans
override(launch_spans, WITHIN_NS=10**18)  # however slow the machine is
driver = nogpu.install("cuda:90")

class Launcher(driver.launcher_cls):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.note = "mine"

    def __call__(self, *launch):
        if launch[0] == 13:
            raise ValueError("unlucky")
        super().__call__(*launch)

driver.launcher_cls = Launcher
seen = {}
old = launch(1, 5)
before = dict(vars(type(old))), dict(vars(old))
triton_trace.enable()
launch(1, 3)

sys.setswitchinterval(1e-5)
launch(2)
threads = [threading.Thread(target=launch, args=(2, 5000)) for _ in range(4)]
for thread in threads:
    thread.start()
while any(thread.is_alive() for thread in threads):
    triton_trace.flush(timeout=0)  # takes the threads' permits away under their hands
    time.sleep(0.02)

for _ in range(100):
    kernel = launch(3, grid=(2, 3))
    launch(3, grid=(0,))
    try:
        launch(3, grid=(13,))
    except ValueError as error:
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        assert not any("triton_trace" in file for file in files), files
kernel[(1, 1, 1)](x, 5, 3)
kernel[(1, 1, 1)](x, 5)  # what the launcher accepts is the launcher's business
kernel[(1, 1, 1)](x, 5, 3, 0)
seen["note"] = kernel.run.note

touch.warmup(triton.runtime.jit.MockTensor(tl.float32), 5, 4, grid=(1,))

launch(5, 50)
if os.fork() == 0:
    launch(5, 7)
    triton_trace.disable()
    os._exit(0)
os.wait()

@triton.jit
def shapes(view, pair, nothing, ratio, flag, KIND: tl.constexpr, ID: tl.constexpr):
    pass

shapes[(1,)](Tensor(3, 5, dtype="float16", offset=2), (x, 7), None, float("inf"), True, tl.int8, 6)

triton_trace.disable()
launch(1, 9)
seen["restored"] = before == (dict(vars(type(old))), dict(vars(old)))
while len(sys._current_frames()) > 1:  # our thread must end
    time.sleep(0.01)
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def busy(make_job):
    job = make_job()
    seen = json.loads(job.run(program(BUSY_JOB), traced=False).stdout)
    return by_id(job), seen


def test_a_kernel_older_than_tracing_counts_until_disable_restores_it(busy):
    compiles, seen = busy
    assert (compiles[1].launches, compiles[1].cache) == (3, "hit")
    assert seen["restored"]


def test_counts_are_exact_under_threads(busy):
    assert busy[0][2].launches == 20_001


def test_empty_grids_and_launches_that_raise_do_not_count(busy):
    assert busy[0][3].launches == 103


def test_the_launcher_keeps_its_attributes(busy):
    assert busy[1]["note"] == "mine"


def test_a_clean_end_completes_every_compile_launched_or_not(busy):
    assert busy[0][4].launches == 0
    assert all(compile.launches_complete for compile in busy[0].values())


def test_a_forked_child_adds_only_its_own_launches(busy):
    assert busy[0][5].launches == 57


def test_the_first_launches_are_children_without_an_invented_time(busy):
    first = busy[0][3].first_launches
    assert [launch.index for launch in first] == list(range(16))
    assert {(tuple(launch.grid), launch.gpu_time_us, launch.reading) for launch in first} == {((2, 3, 1), None, None)}
    assert busy[0][3].launch_times is None


def test_arguments_are_described(busy):
    arguments = {argument.name: argument for argument in busy[0][6].first_launches[0].arguments}
    view = arguments["view"]
    assert (view.dtype, view.shape, view.strides, view.alignment) == ("float16", [3, 5], [5, 1], 2)
    assert arguments["pair[0]"].shape == [4, 8]
    values = [arguments[name].value for name in ("pair[1]", "nothing", "ratio", "flag", "KIND")]
    assert values == [7, None, "inf", True, "int8"]


def test_an_idle_job_reports_and_a_killed_one_leaves_a_lower_bound(job):
    process = job.start(
        program("""
        from triton_trace.hooks.launches import launch_spans, log, schedule, ticker
        override(ticker, _SECONDS=0.02)
        override(schedule.Schedule, is_due=False)
        override(launch_spans, WITHIN_NS=0)
        nogpu.install("cuda:90")
        launch(1, 100)
        begin_window = schedule.Schedule.begin_window
        schedule.Schedule.begin_window = lambda self: [begin_window(self), setattr(schedule.Schedule, "is_due", False)]
        schedule.Schedule.is_due = True
        input()
        launch(1, 50)
        written, checkpoint = threading.Event(), log.LaunchLog.checkpoint
        log.LaunchLog.checkpoint = lambda self: [checkpoint(self), written.set()]
        written.wait()
        launch(2)
        os.kill(os.getpid(), 9)
        """),
    )
    wait_until(lambda: job.dir.exists() and [c.launches for c in job.compiles()] == [100], "a window to close")
    process.communicate("\n")
    compiles = by_id(job)
    assert [(compiles[id].launches, compiles[id].launches_complete) for id in (1, 2)] == [(150, False), (1, False)]
    assert [len(compiles[id].first_launches) for id in (1, 2)] == [1, 1]
    with job.traces() as traces:
        assert sum(window.count for window in traces.launch_windows(compiles[1].id)) == 150


def test_timing_off_and_excluded_kernels(job):
    job.run(
        program("""
        driver = nogpu.install("cuda:90")
        run = vars(triton.compiler.CompiledKernel).get("run")
        triton_trace.enable(timing="off")
        launch(1, 3)
        assert vars(triton.compiler.CompiledKernel).get("run") is run
        triton_trace.enable(timing="count", kernels="!touch")
        launch(2, 30)[(1, 1, 1)](x, 5)
        assert driver.launches["touch"] == 34
        """),
        traced=False,
    )
    assert [(id, c.launches, c.launches_complete) for id, c in by_id(job).items()] == [(1, None, None)]


def test_a_launcher_that_the_job_wraps_is_counted_once_and_left_in_place(job):
    body = """
        nogpu.install("cuda:90")
        kernel = launch(1)
        inner, slot = kernel.run, "_run" if hasattr(kernel, "_run") else "run"
        setattr(kernel, slot, mine := lambda *arguments: inner(*arguments))
        launch(1, 100)
        assert kernel.run is mine
    """
    job.run(program(body))
    assert [(row.launches, row.launches_complete) for row in job.compiles()] == [(101, False)]


def test_a_launched_kernel_pickles_without_the_tracer(job):
    body = """
        import dill
        nogpu.install("cuda:90")
        launch(1)
        assert b"triton_trace.hooks" not in dill.dumps(touch)
        launch(1)
    """
    job.run(program(body))
    assert [(row.launches, row.launches_complete) for row in job.compiles()] == [(2, True)]


def test_gevent_does_not_wait_for_the_tracer(job):
    patch = "from gevent import monkey, wait; monkey.patch_all()"
    job.run(patch + program("nogpu.install('cuda:90'); launch(1, 3); wait()"))
    assert [(row.launches, row.launches_complete) for row in job.compiles()] == [(3, True)]


def test_launches_while_the_interpreter_ends_make_the_count_a_lower_bound(job):
    body = """
        import os
        from tests.support import kernels
        from triton_trace import nogpu

        class Late:
            def __del__(self, launch=kernels.launch, write=os.write):
                launch("add")
                write(1, b"launched")

        nogpu.install("cuda:90")
        kernels.launch("add")
        late = Late()
    """
    result = job.run(body)
    assert (result.stdout, result.stderr) == ("launched", "")
    assert [row.launches_complete for row in job.compiles()] == [False]


def test_a_frozen_clock_does_not_date_a_compile(job):
    body = """
        nogpu.install("cuda:90")
        with mock.patch.multiple(time, monotonic_ns=lambda: 10**18, time_ns=lambda: 10**18):
            launch(1)
    """
    began = time.time()
    job.run(program(body))
    [row] = job.compiles()
    assert began - 60 < row.start_us / 1e6 < time.time() + 60 and row.duration_ms > 0
