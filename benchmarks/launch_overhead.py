"""What tracing costs a launch and a compiled GPT-2 training step, beside other tools.

    python benchmarks/launch_overhead.py            # one launch; with no GPU, on the no-GPU driver
    python benchmarks/launch_overhead.py --step     # the training step; needs a GPU

Each tool has a process of its own, since profilers leave the driver slower for good. The processes take turns, and
in its turn one times a block with its tool off and a block with it on. The ratios of those pairs are what is shown.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))


def has_gpu():
    import ctypes

    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


@contextlib.contextmanager
def ours(timing):
    import triton_trace

    triton_trace.enable(timing=timing)
    yield
    triton_trace.disable()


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
    "triton_trace": lambda: ours("sampled"),
    "triton_trace, count": lambda: ours("count"),
    "torch.profiler": torch_profiler,
    "Proton": proton,
    "tritonparse": tritonparse,
}
CHEAP = ("untraced", "triton_trace", "triton_trace, count")


def launch_function():
    from tests.support import kernels

    if has_gpu():
        import torch

        x, wait = torch.zeros(1024, device="cuda"), torch.cuda.synchronize
    else:
        from triton_trace import nogpu

        nogpu.install("cuda:90")
        x, wait = kernels.Tensor(1024), lambda: None
    return lambda: kernels.add[(1,)](x, x, x, 1024, BLOCK=1024), wait


def step_function():
    import torch

    from tests.support import gpt2

    return gpt2.training_step(), torch.cuda.synchronize


def serve(tool, step):
    """A worker: one pair of blocks for each line that it is sent."""
    # tritonparse hooks a kernel when it is compiled, so it must be on by then.
    with TOOLS[tool]() if tool == "tritonparse" else contextlib.nullcontext():
        work, wait = step_function() if step else launch_function()
        work()
        wait()
    warm_up, calls = (40, 60) if step else (500, 5000)
    if tool not in CHEAP:
        warm_up, calls = (5, 30) if step else (50, 1000)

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
    for turn, _ in enumerate(sys.stdin):
        order = [("off", contextlib.nullcontext), ("on", TOOLS[tool])][:: -1 if turn % 2 else 1]
        print(json.dumps({name: block(context()) for name, context in order}), flush=True)


def available(step):
    tools = [tool for tool in TOOLS if has_gpu() or tool not in ("torch.profiler", "Proton")]
    if step or importlib.util.find_spec("tritonparse") is None:
        tools.remove("tritonparse")  # under torch.compile it cannot be switched off again
    return tools


def measure(tools, step, rounds, scratch):
    environment = {"TRITON_TRACE_DIR": f"{scratch}/trace", "TRITON_DEFAULT_FP_FUSION": "1", **os.environ}
    environment.setdefault("TRITON_CACHE_DIR", f"{scratch}/cache")
    environment.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{scratch}/inductor")
    command = [sys.executable, str(Path(__file__).resolve()), *["--step"] * step, "--worker"]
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
                if worker.poll() is None and (tool in CHEAP or turn % 4 == 0):
                    print(file=worker.stdin, flush=True)
                    pairs[tool] += [json.loads(line)] if (line := worker.stdout.readline()) else []
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--step", action="store_true")
    parser.add_argument("--rounds", type=int)
    parser.add_argument("--tools", nargs="+", choices=list(TOOLS))
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return serve(arguments.worker, arguments.step)
    if arguments.step and not has_gpu():
        sys.exit("--step needs a GPU")
    tools, rounds = arguments.tools or available(arguments.step), arguments.rounds or (16 if arguments.step else 60)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        pairs = measure(tools, arguments.step, rounds, scratch)
    print("on a GPU" if has_gpu() else "on the no-GPU driver, whose bare launch lacks the driver's share")
    print(f"{'':22}{'off, µs':>10}{'on, µs':>10}{'ratio':>8}  quartiles      pairs")
    for tool, measured in pairs.items():
        if len(measured) < 2:
            print(f"{tool:22}failed")
            continue
        low, median, high = statistics.quantiles([pair["on"] / pair["off"] for pair in measured], method="inclusive")
        off, on = (statistics.median(pair[name] for pair in measured) for name in ("off", "on"))
        print(f"{tool:22}{off:10.2f}{on:10.2f}{median:8.3f}  {low:.3f}-{high:.3f}{len(measured):9}")
    return None


if __name__ == "__main__":
    main()
