"""What tracing costs a launch and a real job's step, beside other tools.

    python benchmarks/launch_overhead.py               # one launch; with no GPU, on the no-GPU driver
    python benchmarks/launch_overhead.py --new-sizes   # the same, with an integer argument that never repeats
    python benchmarks/launch_overhead.py --step JOB    # a step of one of launch_jobs.py's jobs; needs a GPU

Each tool has a process of its own, since profilers leave the driver slower for good. The processes take turns, and
in its turn one times blocks with its tool off and on. The ratios of those pairs are what is shown.

triton_trace is enabled once, as in a job, since each enable() starts a sidecar. Its "off" blocks run through
Triton's and Inductor's own launchers, with none of its code on the way.
"""

import argparse
import contextlib
import gc
import importlib.util
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from launch_accuracy import JOBS

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))


def has_gpu():
    import ctypes

    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


@contextlib.contextmanager
def swapped(setters):
    """Each entry is a setter, the value for inside and the value for afterwards."""
    for setter, inside, _ in setters:
        setter(inside)
    yield
    for setter, _, afterwards in setters:
        setter(afterwards)


def start_tracing(timing, job):
    """Returns the work, its wait, and a context in which it does not pass through triton_trace."""
    from triton.compiler import CompiledKernel
    from triton.runtime.jit import JITFunction

    import triton_trace
    from triton_trace.hooks.inductor.launchers import Launchers

    hooked = {name: vars(CompiledKernel)[name] for name in ("run", "_init_handles")}
    untouched = type("Untouched", (CompiledKernel,), hooked)
    triton_trace.enable(timing=timing, passes="off")  # replay is a cost of compiling, and has its own benchmark
    work, wait = workload(job)
    for _ in range(5000 if job in LAUNCHES else 100):  # past the first launches, which are all timed
        work()
    setters = []
    for each in gc.get_objects():
        if type(each) is Launchers:
            setters += [(partial(setattr, launcher, "__code__"), *codes) for launcher, codes in each._codes.items()]
        elif type(each) is JITFunction:
            for cache, *_ in getattr(each, "device_caches", {}).values():
                for key, kernel in cache.items():
                    plain = untouched(kernel.src, kernel.metadata_group, kernel.hash)
                    setters.append((partial(cache.__setitem__, key), plain, kernel))
    assert setters
    if job not in LAUNCHES:
        graph = sys.modules["torch.cuda"].CUDAGraph
        setters.append((partial(setattr, graph, "replay"), graph.replay.__wrapped__, graph.replay))
    return work, wait, partial(swapped, setters)


@contextlib.contextmanager
def tritonparse():
    from triton import knobs
    from tritonparse import structured_logging

    hook = knobs.runtime.launch_enter_hook
    structured_logging.init("tritonparse", enable_trace_launch=True)
    yield
    structured_logging.clear_logging_config()
    knobs.runtime.launch_enter_hook = hook


@contextlib.contextmanager
def proton():
    from triton import profiler

    profiler.start("proton", hook="triton")
    yield
    profiler.finalize()


def torch_profiler():
    import torch

    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


TOOLS = {
    "untraced": contextlib.nullcontext,
    "triton_trace": contextlib.nullcontext,
    "triton_trace, count": contextlib.nullcontext,
    "torch.profiler": torch_profiler,
    "Proton": proton,
    "tritonparse": tritonparse,
}
TIMING = {"triton_trace": "sampled", "triton_trace, count": "count"}
LAUNCHES = ("launch", "new-sizes")
CHEAP = ("untraced", *TIMING)


def workload(job):
    """Returns the work, and a function that waits for it."""
    if job not in LAUNCHES:
        import launch_jobs
        import torch

        return launch_jobs.JOBS[job](), torch.cuda.synchronize

    from tests.support import kernels

    if has_gpu():
        import torch

        x, wait = torch.zeros(1024, device="cuda"), torch.cuda.synchronize
    else:
        from triton_trace import nogpu

        nogpu.install("cuda:90")
        x, wait = kernels.Tensor(1024), lambda: None
    if job == "launch":
        return lambda: kernels.add[(1,)](x, x, x, 1024, BLOCK=1024), wait
    sizes = itertools.count(1024, 16)
    return lambda: kernels.add[(1,)](x, x, x, next(sizes), BLOCK=1024), wait


def serve(tool, job):
    """A worker: one pair of blocks for each line that it is sent."""
    if tool in TIMING:
        work, wait, off = start_tracing(TIMING[tool], job)
    else:
        # tritonparse hooks a kernel when it is compiled, so it must be on by then.
        with TOOLS[tool]() if tool == "tritonparse" else contextlib.nullcontext():
            work, wait, off = *workload(job), contextlib.nullcontext
            work()
    step = job not in LAUNCHES
    warm_up, calls = (0, 3) if step else (20, 250)
    repeats = 1 if tool not in CHEAP else 2 if step else 8

    def block(context):
        with context:
            for _ in range(warm_up):
                work()
            wait()
            start = time.perf_counter()
            for _ in range(calls):
                work()
            wait()
            return (time.perf_counter() - start) / calls * 1e6

    print("ready", flush=True)
    for _ in sys.stdin:
        block(off())  # the core and the GPU have been idle
        times = {"off": [], "on": []}
        for name in ("off", "on", "on", "off") * repeats:  # short blocks in this order cancel the machine's drift
            times[name].append(block(TOOLS[tool]() if name == "on" else off()))
        print(json.dumps({name: statistics.mean(each) for name, each in times.items()}), flush=True)


def available(step):
    tools = [tool for tool in TOOLS if has_gpu() or tool not in ("torch.profiler", "Proton")]
    if step or importlib.util.find_spec("tritonparse") is None:
        tools.remove("tritonparse")  # under torch.compile it cannot be switched off again
    return [tool for tool in tools if not (step and tool.endswith("count"))]


def measure(tools, job, rounds, scratch):
    environment = {"TRITON_TRACE_DIR": f"{scratch}/trace", "TRITON_DEFAULT_FP_FUSION": "1", **os.environ}
    environment.setdefault("TRITON_CACHE_DIR", f"{scratch}/cache")
    environment.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{scratch}/inductor")
    command = [sys.executable, str(Path(__file__).resolve()), "--step", job, "--worker"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    pairs = {tool: [] for tool in tools}
    with contextlib.ExitStack() as stack:
        workers = {
            tool: stack.enter_context(subprocess.Popen([*command, tool], env=environment, cwd=scratch, **pipes))
            for tool in tools
        }
        workers = {tool: worker for tool, worker in workers.items() if "ready\n" in iter(worker.stdout.readline, "")}
        for turn in range(rounds):
            for tool, worker in workers.items():
                if worker.poll() is None and (tool in CHEAP or turn % 8 == 0):
                    print(file=worker.stdin, flush=True)
                    pairs[tool] += [json.loads(line)] if (line := worker.stdout.readline()) else []
    for tool, worker in workers.items():
        if worker.returncode:
            print(f"the process of {tool} ended with code {worker.returncode}")
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", nargs="?", const="gpt2", default="launch", choices=[*LAUNCHES, *JOBS])
    parser.add_argument("--new-sizes", dest="step", action="store_const", const="new-sizes")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--tools", nargs="+", choices=list(TOOLS))
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return serve(arguments.worker, arguments.step)
    step = arguments.step not in LAUNCHES
    if step and not has_gpu():
        sys.exit("--step needs a GPU")
    tools, rounds = arguments.tools or available(step), arguments.rounds or (64 if step else 80)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        pairs = measure(tools, arguments.step, rounds, scratch)
    print("on a GPU" if has_gpu() else "on the no-GPU driver, whose bare launch lacks the driver's share")
    print(f"{'':22}{'off, µs':>10}{'on, µs':>10}{'ratio':>8}  quartiles      pairs  on / first off")
    bare = statistics.median(pair["off"] for pair in next(iter(pairs.values())))
    for tool, measured in pairs.items():
        if len(measured) < 2:
            print(f"{tool:22}failed")
            continue
        low, median, high = statistics.quantiles([pair["on"] / pair["off"] for pair in measured], method="inclusive")
        off, on = (statistics.median(pair[name] for pair in measured) for name in ("off", "on"))
        print(f"{tool:22}{off:10.2f}{on:10.2f}{median:8.3f}  {low:.3f}-{high:.3f}{len(measured):9}{on / bare:15.2f}")
    return None


if __name__ == "__main__":
    main()
