"""The cold first step of a compiled GPT-2, which is nearly all compiling, traced and untraced. Needs a GPU.

    python benchmarks/first_step.py

In each round, several jobs start at once with empty caches, each on cores of its own that its compile workers,
sidecar and replay share. Traced and untraced jobs swap cores from round to round.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from launch_overhead import has_gpu

CORES_PER_JOB = 4


def work(cores):
    os.sched_setaffinity(0, cores)
    import torch

    from tests.support import gpt2

    step = gpt2.training_step()
    torch.cuda.synchronize()
    start = time.perf_counter()
    step().item()
    print(time.perf_counter() - start)


def start(cores, traced, scratch):
    variables = {
        name: f"{scratch}/{name}" for name in ("TRITON_TRACE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR")
    }
    variables |= {"TRITON_TRACE_ENABLE": str(int(traced)), "TORCHINDUCTOR_COMPILE_THREADS": str(len(cores))}
    command = [sys.executable, __file__, "--worker", *map(str, cores)]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--worker", type=int, nargs="+", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return work(arguments.worker)
    if not has_gpu():
        print("This benchmark needs a GPU.")
        return None
    cores = sorted(os.sched_getaffinity(0))
    groups = [cores[i : i + CORES_PER_JOB] for i in range(0, len(cores) - CORES_PER_JOB + 1, CORES_PER_JOB)] or [cores]
    seconds = {False: [], True: []}
    for turn in range(arguments.rounds):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            traced = [(index + turn) % 2 == 1 for index in range(len(groups))]
            jobs = [start(group, traced[index], f"{scratch}/{index}") for index, group in enumerate(groups)]
            for is_traced, job in zip(traced, jobs, strict=True):
                seconds[is_traced].append(float(job.communicate()[0]))
    for is_traced, times in seconds.items():
        name, ratio = (
            "traced" if is_traced else "untraced",
            statistics.median(times) / statistics.median(seconds[False]),
        )
        print(f"{name:10}{statistics.median(times):7.2f} s  ratio {ratio:.3f}  ", *(f"{t:.2f}" for t in sorted(times)))
    return None


if __name__ == "__main__":
    main()
