"""Each kernel's GPU time against torch.profiler's, on real jobs. Needs an NVIDIA GPU.

    python benchmarks/launch_accuracy.py [--jobs liger gpt2] [--steps 3 300] [--timing exact] [--verbose]

A job is traced from its start for the given number of steps. Tracing then stops, and torch.profiler measures ten more.
`python benchmarks/launch_overhead.py --step JOB` measures what tracing costs the same jobs.
"""

import argparse
import collections
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

JOBS = ("liger", "flex", "generate", "gpt2")


def work(job, steps):
    """Prints the profiler's times for each kernel name."""
    import launch_jobs

    import triton_trace
    from tests.gpu.programs.shared import profiled

    step = launch_jobs.JOBS[job]()
    for _ in range(steps):
        step().item()
    triton_trace.disable()
    with profiled() as times:
        for _ in range(10):
            step().item()
    print(json.dumps(times))


def measure(job, steps, timing, folder):
    """For each kernel name: its traced time or None, and the profiler's."""
    import triton_trace_collector

    settings = {"ENABLE": "1", "DIR": folder, "TIMING": timing, "PASSES": "off"}
    environment = os.environ | {f"TRITON_TRACE_{name}": value for name, value in settings.items()}
    command = [sys.executable, __file__, "--worker", job, "--steps", str(steps)]
    truth = json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
    compiles = collections.defaultdict(list)
    for compile in triton_trace_collector.open(folder).compiles():
        if compile.launches and compile.kernel in truth:
            compiles[compile.kernel].append(compile)
    return {name: (pooled_median(group), statistics.median(truth[name])) for name, group in compiles.items()}


def pooled_median(compiles):
    """The profiler knows kernels only by name, so compiles of one name are weighted by their launches."""
    times = [each.gpu_median_us for each in compiles if each.gpu_median_us for _ in range(each.launches)]
    return statistics.median(times) if times else None


def is_within(ours, truth, share, microseconds):
    return abs(ours - truth) <= max(share * truth, microseconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--steps", nargs="+", type=int, default=[3, 300])
    parser.add_argument("--timing", choices=["sampled", "exact"], default="sampled")
    parser.add_argument("--verbose", action="store_true", help="print every kernel")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        return work(arguments.worker, arguments.steps[0])
    print("job       steps  kernels  timed  within 10% or 1 µs  off by 25% and 3 µs  median error")
    for job in arguments.jobs:
        for steps in arguments.steps:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                kernels = measure(job, steps, arguments.timing, folder)
            timed = [(ours, truth) for ours, truth in kernels.values() if ours]
            near = sum(is_within(*pair, 0.10, 1) for pair in timed)
            far = sum(not is_within(*pair, 0.25, 3) for pair in timed)
            error = statistics.median(ours - truth for ours, truth in timed)
            print(f"{job:10}{steps:5}{len(kernels):9}{len(timed):7}{near:20}{far:21}{error:+11.2f} µs")
            for name, (ours, truth) in kernels.items():
                if arguments.verbose or not (ours and is_within(ours, truth, 0.10, 1)):
                    print(f"    {name[:70]}: {f'{ours:.1f} µs' if ours else 'no time'}, profiler {truth:.1f} µs")
    return None


if __name__ == "__main__":
    main()
