"""How much longer a job that keeps every core busy takes with the sidecar and replay beside it.

    python benchmarks/busy_job.py

The job compiles the corpus's 12 kernels from an empty cache, then does a fixed amount of arithmetic on every core.
Traced and untraced runs alternate. A machine's speed drifts more than the effect, so the last column gives the share
of the cores' time during the arithmetic that went to anything else, which does not depend on that speed.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

CHUNK = 1_000_000


def arithmetic(_=None):
    start = time.process_time()
    total = 0
    for number in range(CHUNK):
        total += number * number
    return time.process_time() - start


def work(chunks):
    from tests.support import kernels

    for target in kernels.TARGETS:
        for name in kernels.NAMES:
            kernels.compile_ahead(name, target)
    cores, start = len(os.sched_getaffinity(0)), time.perf_counter()
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        used = sum(pool.imap_unordered(arithmetic, range(chunks)))
    print(1 - used / (cores * (time.perf_counter() - start)))


def run(chunks, traced):
    with tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {
            "TRITON_TRACE_ENABLE": str(int(traced)),
            "TRITON_TRACE_DIR": f"{scratch}/trace",
            "TRITON_CACHE_DIR": f"{scratch}/cache",
            "TRITON_DEFAULT_FP_FUSION": "1",
        }
        start = time.perf_counter()
        lost = subprocess.check_output([sys.executable, __file__, "--work", str(chunks)], env=environment)
        seconds = time.perf_counter() - start
        if traced:  # what is left must not run into the next measurement
            subprocess.run(
                [sys.executable, "-m", "triton_trace_collector", "flush"], env=environment, capture_output=True
            )
    return seconds, float(lost)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=50, help="of arithmetic in each run")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--work", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.work:
        work(arguments.work)
        return
    chunks = int(arguments.seconds / min(arithmetic() for _ in range(5)) * len(os.sched_getaffinity(0)))
    results = {False: [], True: []}
    for round in range(arguments.rounds):
        for traced in (round % 2 == 1, round % 2 == 0):
            results[traced].append(run(chunks, traced))
    for traced, runs in results.items():
        times = "  ".join(f"{seconds:6.2f} s" for seconds, _ in runs)
        print(f"{'traced' if traced else 'untraced':10}{times}   {statistics.mean(lost for _, lost in runs):6.2%}")
    means = {traced: statistics.mean(seconds for seconds, _ in runs) for traced, runs in results.items()}
    print(f"ratio {means[True] / means[False]:.3f}")


if __name__ == "__main__":
    main()
