"""A fault anywhere in our work at launch leaves the launch alone, and done exactly once."""

import json

from tests.support import fake_gpu
from tests.support.launching import by_id, program

JOB = """
import importlib, inspect, pkgutil
from triton_trace.base import guard
gpu = fake_gpu.install(sys.argv[1])
Graph, launches = fake_gpu.install_graphs(gpu), triton.runtime.driver.active.launches
configs = [triton.Config({"ID": id}) for id in (1, 2)]

def work():
    before = launches["touch"]
    launch(1, 40)
    graph = Graph()
    graph.capture_begin()
    launch(1, 2)
    graph.capture_end()
    graph.replay()
    times = iter([2.0, 1.0])
    tuned = triton.autotune(configs, key=["n"], do_bench=lambda call, quantiles: [call(), next(times)][1:])(touch)
    tuned[(1,)](x, 5)
    return launches["touch"] - before, tuned.best_config.kwargs, "post_hook" in str(tuned.post_hook)

def places():
    for package in ("triton_trace.hooks.launches", "triton_trace.hooks.autotune"):
        found = pkgutil.iter_modules(importlib.import_module(package).__path__, package + ".")
        for module in map(importlib.import_module, [package, *(each.name for each in found)]):
            classes = [each for each in vars(module).values() if inspect.isclass(each)]
            for owner in [module, *classes]:
                for function in list(vars(owner).values()):
                    function = inspect.unwrap(function) if inspect.isfunction(function) else None
                    if function and function.__code__.co_filename == module.__file__:
                        yield function.__code__

def fail_at(code, error):
    def trace(frame, event, argument):
        if frame.f_code is code:
            hits.append(code)
            raise error
    sys.setprofile(lambda frame, event, argument: trace(frame, event, argument) if event == "call" else None)

guard.report_internal_error = lambda place, error: None
expected, wrong, hits = work(), [], []
for code in dict.fromkeys(places()):
    triton_trace.enable(job=code.co_name)
    fail_at(code, RuntimeError("injected"))
    try:
        if work() != expected:
            wrong.append(code.co_name)
    except RuntimeError:
        wrong.append(code.co_name)
    triton_trace.disable()
    sys.setprofile(None)

triton_trace.enable()
from triton_trace.hooks.launches.recorder import Recorder
fail_at(inspect.unwrap(Recorder.after).__code__, KeyboardInterrupt())
try:
    launch(1)
    wrong.append("Ctrl-C")
except KeyboardInterrupt:
    pass
print(json.dumps({"wrong": wrong, "hits": len(hits), "violations": gpu.variable("violations").value}))
"""


def test_a_fault_in_each_function(job):
    library = fake_gpu.build(job.home, "cuda")
    result = job.run(program(JOB), library, traced=False)
    seen = json.loads(result.stdout)
    assert (seen["wrong"], seen["violations"], result.stderr) == ([], 0, "")
    assert seen["hits"] > 60


def test_a_launch_that_could_not_be_counted_makes_the_count_a_lower_bound(job):
    job.expects_faults = True
    body = """
        from triton_trace.hooks.launches import recorder
        nogpu.install("cuda:90")
        launch(1)
        with mock.patch.object(recorder, "describe_arguments", None):
            launch(1, 3)
        print(triton.runtime.driver.active.launches["touch"])
    """
    result = job.run(program(body))
    assert (result.stdout, len(result.stderr.splitlines())) == ("4\n", 1)
    assert by_id(job)[1].launches_complete is False
